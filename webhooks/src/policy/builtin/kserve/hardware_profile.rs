//! The `hardware-profile` policy.

mod profile;
mod resources;
mod scheduling;
mod switch;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::profile::Profile;
use self::switch::Switch;
use super::injection::{self, Part, Problem, Service};
use crate::k8s::json::child_path;
use crate::k8s::object::Object;
use crate::k8s::resource::Key;
use crate::k8s::text::Quoted;
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::view::Undecided;

const NAME: &str = "opendatahub.io/hardware-profile-name";
const NAMESPACE: &str = "opendatahub.io/hardware-profile-namespace";
const NAMESPACE_ANNOTATION: &[&str] = &["metadata", "annotations", NAMESPACE];

/// Gives a KServe service the resources and the scheduling of the HardwareProfile that its
/// annotation names.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HardwareProfile {}

impl Builtin for HardwareProfile {
    const ID: &str = "hardware-profile";
}

fn reference(object: &Object, namespace: &str) -> Option<Key> {
    let name = object.meta.annotation(NAME)?;
    let namespace = object.meta.annotation(NAMESPACE).unwrap_or(namespace);
    Some(Key::new(namespace, name))
}

fn usable<'a>(profile: Option<&'a Profile>, key: &Key) -> Result<&'a Profile, Problem> {
    let problem = |reason, fault| Problem {
        reason,
        message: format!("HardwareProfile {} {fault}", Quoted(&key.name)),
    };
    let Some(profile) = profile else {
        let fault = format!(
            "is not in namespace {}; create it, or name another",
            Quoted(&key.namespace)
        );
        return Err(problem("missing", fault));
    };
    for identifier in &profile.identifiers {
        if identifier.count().is_none() {
            let name = Quoted(&identifier.name);
            let fault = format!("has no quantity as defaultCount of {name}; correct it");
            return Err(problem("quantity", fault));
        }
    }
    Ok(profile)
}

impl Policy for HardwareProfile {
    fn declare(&self) -> Declaration {
        Declaration::new(injection::hooks(NAME)).reading::<Profile>()
    }

    fn mutate(&self, cx: &Context, report: &mut Report) -> Result<Option<Value>, Undecided> {
        if cx.object.meta.terminating() {
            return Ok(None);
        }
        let old = cx.old.and_then(|old| reference(old, cx.namespace));
        if let Some(new) = reference(cx.object, cx.namespace) {
            return apply(cx, &new, old.as_ref(), report);
        }
        match old {
            Some(old) => withdraw(cx, &old, report).map(Some),
            None => Ok(None),
        }
    }
}

/// The service with the profile `key`. `old_key` is the one that it named before.
fn apply(cx: &Context, key: &Key, old_key: Option<&Key>, report: &mut Report) -> Result<Option<Value>, Undecided> {
    let mut service = Service::written(cx)?;
    let found = cx.read.get::<Profile>(&key.namespace, &key.name)?;
    let profile = match usable(found, key) {
        Ok(profile) => profile,
        Err(problem) => {
            problem.report(NAME, old_key == Some(key), report);
            return Ok(None);
        }
    };
    service.set(Part::Root, NAMESPACE_ANNOTATION, key.namespace.as_str())?;
    if resources::lacks_main(&service)? {
        let message = "none is named \"main\", so the profile is not applied";
        report.warn("spec.template.containers", message);
        return Ok(Some(service.finish(report)));
    }
    let switch = Switch::between(cx, old_key, key)?;
    if let Some(switch) = &switch {
        scheduling::drop_old(&mut service, switch, profile)?;
    }
    resources::apply(&mut service, profile, switch.as_ref(), report)?;
    scheduling::apply(&mut service, profile, report)?;
    Ok(Some(service.finish(report)))
}

/// The service without the scheduling of the profile `key`, which it no longer names.
fn withdraw(cx: &Context, key: &Key, report: &mut Report) -> Result<Value, Undecided> {
    let mut service = Service::written(cx)?;
    service.remove(Part::Root, NAMESPACE_ANNOTATION);
    if let Some(profile) = cx.read.get::<Profile>(&key.namespace, &key.name)?
        && let Some(stored) = Service::stored(cx)
    {
        scheduling::withdraw(&mut service, &stored, profile);
    } else {
        let message = format!("HardwareProfile {} is gone, so its scheduling stays", Quoted(&key.name));
        report.warn(child_path("metadata.annotations", NAME), message);
    }
    Ok(service.finish(report))
}
