//! The `hardware-profile` policy.

mod profile;
mod read_back;
mod resources;
mod scheduling;
mod written;

use admitd_core::apis::platform::Platform;
use admitd_core::k8s::json::child_path;
use admitd_core::k8s::resource::Key;
use admitd_core::k8s::text::Quoted;
use admitd_core::store::Undecided;
use schemars::JsonSchema;
use serde::Deserialize;

use self::profile::Profile;
use self::written::Written;
use super::injection::note::{self, Note};
use super::injection::{self, Part, Problem, Service};
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report, Revision};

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

/// The profile `key`, unless there is a problem. The outer error is a lookup that is still to be made.
fn look_up<'a>(cx: &Context<'a>, key: &Key) -> Result<Result<&'a Profile, Problem>, Undecided> {
    match lack_of_right(cx, key)? {
        Some(problem) => Ok(Err(problem)),
        None => Ok(usable(cx.read.get(&key.namespace, &key.name)?, key)),
    }
}

/// A dry run would show the profile's scheduling to someone who may not read it.
fn lack_of_right(cx: &Context, key: &Key) -> Result<Option<Problem>, Undecided> {
    let is_open_to_all =
        key.namespace == cx.namespace || Platform::namespaces(cx.read)?.any(|own| own == key.namespace);
    if is_open_to_all || cx.read.user_may_get::<Profile>(key)? {
        return Ok(None);
    }
    let message = format!(
        "you may not get HardwareProfile {} in namespace {}; ask for that right, or name another profile",
        Quoted(&key.name),
        Quoted(&key.namespace)
    );
    let reason = "forbidden";
    Ok(Some(Problem { reason, message }))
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
        Declaration::new(injection::hooks(NAME))
            .reading::<Profile>()
            .reading::<Platform>()
    }

    fn mutate(&self, cx: &Context, report: &mut Report) -> Result<Option<Revision>, Undecided> {
        let new = Written::reference_in(cx.object, cx.namespace);
        let old = cx.old.and_then(|old| Written::reference_in(old, cx.namespace));
        if cx.object.meta.terminating() || (new.is_none() && old.is_none()) {
            return Ok(None);
        }
        let mut service = Service::written(cx)?;
        match new {
            Some(new) => apply(cx, &mut service, new, old, report)?,
            None => withdraw(cx, &mut service, report)?,
        }
        Ok(Some(Revision::Object(service.finish(report))))
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        note::require_patch::<Written>(cx, report)?;
        // A tenant can make the mutating call fail, and forge its note. The next write by an admin would then copy
        // the profile in.
        let old = cx.old.and_then(|old| Written::reference_in(old, cx.namespace));
        if let Some(new) = Written::reference_in(cx.object, cx.namespace).filter(|new| Some(new) != old.as_ref())
            && let Some(problem) = lack_of_right(cx, &new)?
        {
            report.require_patch(child_path("metadata.annotations", NAME), problem.message);
        }
        Ok(())
    }
}

/// Gives `service` the profile `key`. `old_key` is the one that it named before.
fn apply(
    cx: &Context,
    service: &mut Service,
    key: Key,
    old_key: Option<Key>,
    report: &mut Report,
) -> Result<(), Undecided> {
    let stays = old_key.as_ref() == Some(&key);
    let carried = Written::carried_over(cx, &key);
    let profile = match look_up(cx, &key)? {
        Ok(profile) => profile,
        Err(problem) => {
            problem.report(NAME, stays, report);
            return Ok(carried.map_or(Ok(()), |note| note.write_to(service))?);
        }
    };
    service.set(Part::Root, NAMESPACE_ANNOTATION, key.namespace.as_str())?;
    let needs_note = carried.is_some() || !stays;
    let earlier = match carried {
        Some(carried) => Some(carried),
        None => written_before(cx, report)?,
    };
    let mut written = earlier.unwrap_or_else(|| Written::new(key.clone())).still_in(service);
    written.profile = key;
    let before = written.clone();

    if resources::lacks_main(service)? {
        let message = "none is named \"main\", so the profile is not applied";
        report.warn("spec.template.containers", message);
    } else {
        let old_key = old_key.filter(|_| !stays);
        let old_profile = old_key.map(|old| cx.read.get(&old.namespace, &old.name)).transpose()?;
        scheduling::take_out(service, &mut written, Some(profile));
        resources::apply(service, profile, old_profile.flatten(), &mut written, report)?;
        scheduling::apply(service, profile, &mut written, report)?;
    }
    // A note alone would make KServe restart the Pods of a service that has not changed.
    if needs_note || written != before {
        written.write_to(service)?;
    }
    Ok(())
}

/// Takes out the scheduling of the profile that `service` no longer names. Its resources stay.
fn withdraw(cx: &Context, service: &mut Service, report: &mut Report) -> Result<(), Undecided> {
    if let Some(written) = written_before(cx, report)? {
        let mut written = written.still_in(service);
        scheduling::take_out(service, &mut written, None);
    }
    service.remove(Part::Root, NAMESPACE_ANNOTATION);
    Written::remove_from(service);
    Ok(())
}

/// What the profile of the stored service put in: by its note, or else by what equals the profile's.
fn written_before(cx: &Context, report: &mut Report) -> Result<Option<Written>, Undecided> {
    let (Some(old), Some(stored)) = (cx.old, Service::stored(cx)) else {
        return Ok(None);
    };
    let Some(key) = Written::reference_in(old, cx.namespace) else {
        return Ok(None);
    };
    if let Some(note) = Written::of(old).filter(|note| note.profile == key) {
        return Ok(Some(note));
    }
    if let Some(profile) = cx.read.get::<Profile>(&key.namespace, &key.name)? {
        return Ok(Some(Written::inferred(&stored, key, profile)));
    }
    let message = format!(
        "HardwareProfile {} is gone, so its scheduling cannot be told from yours, and stays",
        Quoted(&key.name)
    );
    report.warn(child_path("metadata.annotations", NAME), message);
    Ok(None)
}
