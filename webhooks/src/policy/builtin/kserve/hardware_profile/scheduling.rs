//! A service's queue label, node selector and tolerations.

use admitd_core::apis::kserve::QUEUE_LABEL;
use admitd_core::k8s::object::{DecodeError, Labels};
use admitd_core::k8s::text::Quoted;
use serde_json::Value;

use super::profile::{Profile, has_toleration};
use super::written::Written;
use crate::policy::Report;
use crate::policy::builtin::kserve::injection::{Part, Service};

pub(super) const QUEUE: &[&str] = &["metadata", "labels", QUEUE_LABEL];
pub(super) const NODE_SELECTOR: &str = "nodeSelector";
pub(super) const TOLERATIONS: &str = "tolerations";

/// Sets the profile's queue, or else its node selector and tolerations, and lists in `written` what was not there.
pub(super) fn apply(
    service: &mut Service,
    profile: &Profile,
    written: &mut Written,
    report: &mut Report,
) -> Result<(), DecodeError> {
    if let Some(queue) = profile.queue() {
        if overwrite(service, Part::Root, QUEUE, queue, report)? {
            written.queue = Some(queue.into());
        }
        return Ok(());
    }
    let node = &profile.scheduling.node;
    for (key, value) in &node.node_selector {
        if overwrite(service, Part::Pod, &[NODE_SELECTOR, key], value, report)? {
            written.node_selector.insert(key.clone(), value.clone());
        }
    }
    let given: Vec<Value> = service.typed(Part::Pod, &[TOLERATIONS])?;
    let mut missing = Vec::new();
    for toleration in &node.tolerations {
        if !has_toleration(&given, toleration) && !has_toleration(&missing, toleration) {
            missing.push(toleration.clone());
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    written.tolerations.extend(missing.iter().cloned());
    service.set(Part::Pod, &[TOLERATIONS], [missing, given].concat())
}

/// Returns whether the field had to be written.
fn overwrite(
    service: &mut Service,
    part: Part,
    field: &[&str],
    value: &str,
    report: &mut Report,
) -> Result<bool, DecodeError> {
    match service.get(part, field) {
        Some(given) if given == value => return Ok(false),
        Some(_) => report.warn(
            service.field(part, field),
            format!("the profile overwrites it with {}", Quoted(value)),
        ),
        None => {}
    }
    service.set(part, field, value)?;
    Ok(true)
}

/// Takes the scheduling that `written` lists out of it and out of `service`, but for what `profile` has too.
pub(super) fn take_out(service: &mut Service, written: &mut Written, profile: Option<&Profile>) {
    let node = profile.and_then(Profile::node);

    let is_wanted = |key: &String, value: &String| node.is_some_and(|node| node.node_selector.get(key) == Some(value));
    let unwanted = written
        .node_selector
        .extract_if(.., |key, value| !is_wanted(key, value));
    let is_the_users = |key: &str| service.is_in_applied_manifest(Part::Pod, &[NODE_SELECTOR, key]);
    let unwanted: Labels = unwanted.filter(|(key, _)| !is_the_users(key)).collect();
    service.prune(NODE_SELECTOR, |key, _| unwanted.contains_key(key));

    let is_wanted = |toleration: &Value| node.is_some_and(|node| has_toleration(&node.tolerations, toleration));
    let unwanted: Vec<Value> = written.tolerations.extract_if(.., |own| !is_wanted(own)).collect();
    service.prune(TOLERATIONS, |_, toleration| has_toleration(&unwanted, toleration));

    let wanted = profile.and_then(Profile::queue);
    if written.queue.take_if(|queue| wanted != Some(queue)).is_some()
        && !service.is_in_applied_manifest(Part::Root, QUEUE)
    {
        service.remove(Part::Root, QUEUE);
    }
}
