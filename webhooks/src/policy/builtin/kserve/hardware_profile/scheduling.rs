//! A service's queue label, node selector and tolerations.

use serde_json::Value;

use super::profile::{Profile, has_toleration};
use super::switch::Switch;
use crate::apis::kserve::QUEUE_LABEL;
use crate::k8s::object::DecodeError;
use crate::k8s::text::Quoted;
use crate::policy::Report;
use crate::policy::builtin::kserve::injection::{Part, Service};

const QUEUE: &[&str] = &["metadata", "labels", QUEUE_LABEL];
const NODE_SELECTOR: &str = "nodeSelector";
const TOLERATIONS: &str = "tolerations";

/// Sets the profile's queue, or else its node selector and tolerations.
pub(super) fn apply(service: &mut Service, profile: &Profile, report: &mut Report) -> Result<(), DecodeError> {
    if let Some(queue) = profile.queue() {
        return overwrite(service, Part::Root, QUEUE, queue, report);
    }
    let node = &profile.scheduling.node;
    for (key, value) in &node.node_selector {
        overwrite(service, Part::Pod, &[NODE_SELECTOR, key], value, report)?;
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
    service.set(Part::Pod, &[TOLERATIONS], [missing, given].concat())
}

fn overwrite(
    service: &mut Service,
    part: Part,
    field: &[&str],
    value: &str,
    report: &mut Report,
) -> Result<(), DecodeError> {
    if service.get(part, field).is_some_and(|given| given != value) {
        report.warn(
            service.field(part, field),
            format!("the profile overwrites it with {}", Quoted(value)),
        );
    }
    service.set(part, field, value)
}

/// Takes out the scheduling of a profile that is no longer named.
pub(super) fn withdraw(service: &mut Service, stored: &Service, profile: &Profile) {
    let node = &profile.scheduling.node;
    service.prune(NODE_SELECTOR, |key, value| node.selects(key, value));
    service.prune(TOLERATIONS, |_, toleration| node.tolerates(toleration));
    if profile.queue().is_some() && service.is_untouched(stored, Part::Root, QUEUE) {
        service.remove(Part::Root, QUEUE);
    }
}

/// Drops the old profile's scheduling, unless the new one has it too. If the old profile is gone,
/// nothing tells its entries from the user's, so all that were stored count as its own.
pub(super) fn drop_old(service: &mut Service, switch: &Switch, profile: &Profile) -> Result<(), DecodeError> {
    let stored = &switch.stored;
    let old_node = switch.old_profile.map(|old| &old.scheduling.node);
    let new_node = profile.node();

    service.prune(NODE_SELECTOR, |key, value| {
        let untouched = stored.get(Part::Pod, &[NODE_SELECTOR, key]) == Some(value);
        let from_old = old_node.is_none_or(|node| node.selects(key, value));
        let in_new = new_node.is_some_and(|node| node.selects(key, value));
        untouched && from_old && !in_new
    });

    let stored_tolerations: Vec<Value> = stored.typed(Part::Pod, &[TOLERATIONS])?;
    service.prune(TOLERATIONS, |_, toleration| {
        let untouched = has_toleration(&stored_tolerations, toleration);
        let from_old = old_node.is_none_or(|node| node.tolerates(toleration));
        let in_new = new_node.is_some_and(|node| node.tolerates(toleration));
        untouched && from_old && !in_new
    });

    let queue = service.text(Part::Root, QUEUE);
    let untouched = service.is_untouched(stored, Part::Root, QUEUE);
    let from_old = switch.old_profile.is_none_or(|old| old.queue() == queue);
    if untouched && from_old && profile.queue() != queue {
        service.remove(Part::Root, QUEUE);
    }
    Ok(())
}
