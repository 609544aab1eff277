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
    Some(Key::new(
        object.meta.annotation(NAMESPACE).unwrap_or(namespace),
        object.meta.annotation(NAME)?,
    ))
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
    if let Some(bad) = profile
        .identifiers
        .iter()
        .find(|identifier| identifier.count().is_none())
    {
        let fault = format!("has no quantity as defaultCount of {}; correct it", Quoted(&bad.name));
        return Err(problem("quantity", fault));
    }
    Ok(profile)
}

impl Policy for HardwareProfile {
    fn declare(&self) -> Declaration {
        Declaration::new(injection::hooks(NAME)).reading::<Profile>()
    }

    fn mutate(&self, cx: &Context, report: &mut Report) -> Result<Option<Value>, Undecided> {
        let new = reference(cx.object, cx.namespace);
        let old = cx.old.and_then(|old| reference(old, cx.namespace));
        let Some(key) = new.as_ref().or(old.as_ref()) else {
            return Ok(None);
        };
        let Some((mut service, stored)) = Service::pair(cx)? else {
            return Ok(None);
        };
        let profile = cx.read.get::<Profile>(&key.namespace, &key.name)?;
        if new.is_none() {
            service.remove(Part::Root, NAMESPACE_ANNOTATION);
            match profile.zip(stored) {
                Some((profile, stored)) => scheduling::withdraw(&mut service, &stored, profile),
                None => report.warn(
                    child_path("metadata.annotations", NAME),
                    format!("HardwareProfile {} is gone, so its scheduling stays", Quoted(&key.name)),
                ),
            }
            return Ok(service.finish(report));
        }
        let profile = match usable(profile, key) {
            Ok(profile) => profile,
            Err(problem) => {
                problem.report(NAME, old == new, report);
                return Ok(None);
            }
        };
        service.set(Part::Root, NAMESPACE_ANNOTATION, key.namespace.as_str())?;
        if resources::lacks_main(&service)? {
            report.warn(
                "spec.template.containers",
                "none is named \"main\", so the profile is not applied",
            );
            return Ok(service.finish(report));
        }
        let switch = match (&old, &stored) {
            (Some(old), Some(stored)) if old != key => {
                let old_profile = cx.read.get::<Profile>(&old.namespace, &old.name)?;
                Some(Switch { stored, old_profile })
            }
            _ => None,
        };
        if let Some(switch) = &switch {
            scheduling::drop_old(&mut service, switch, profile)?;
        }
        resources::apply(&mut service, profile, switch.as_ref(), report)?;
        scheduling::apply(&mut service, profile, report)?;
        Ok(service.finish(report))
    }
}
