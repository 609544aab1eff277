//! The `connections` policy.

mod fields;
mod secret;
mod secret_values;

use admitd_core::store::Undecided;
use schemars::JsonSchema;
use serde::Deserialize;

use self::fields::Written;
pub use self::secret::{ANNOTATION, Protocol, account_name};
use self::secret::{Connection, Reference, Secret};
pub use self::secret_values::SecretValues;
use super::injection::note::{self, Note};
use super::injection::{self, Problem, Service};
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report, Revision};

/// Wires a KServe service to the S3, URI or OCI connection Secret that its annotation names.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Connections {}

impl Builtin for Connections {
    const ID: &str = "connections";
}

impl Policy for Connections {
    fn declare(&self) -> Declaration {
        Declaration::new(injection::hooks(ANNOTATION)).reading::<Secret>()
    }

    fn mutate(&self, cx: &Context, report: &mut Report) -> Result<Option<Revision>, Undecided> {
        let new = Reference::of(cx.object);
        let old = cx.old.and_then(Reference::of);
        if cx.object.meta.terminating() || (new.is_none() && old.is_none()) {
            return Ok(None);
        }
        let mut service = Service::written(cx)?;
        match new {
            Some(new) => connect(cx, &mut service, new, old, report)?,
            None => {
                disconnect(cx, &mut service, false, report)?;
                Written::remove_from(&mut service);
            }
        }
        Ok(Some(Revision::Object(service.finish(report))))
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        Ok(note::require_patch::<Written>(cx, report)?)
    }
}

/// Writes the connection `new` into `service`, in the place of `old`.
fn connect(
    cx: &Context,
    service: &mut Service,
    new: Reference,
    old: Option<Reference>,
    report: &mut Report,
) -> Result<(), Undecided> {
    let old = old.filter(|old| old.secret == new.secret);
    let connection = match new.resolve(cx, service.is_llm)? {
        Ok(connection) => connection,
        Err(problem) => {
            let as_before = problem_of(old.as_ref(), cx, service.is_llm)?.as_ref() == Some(&problem);
            problem.report(ANNOTATION, as_before, report);
            return keep_note(cx, service, new, old);
        }
    };
    // Only S3 has a path.
    let is_s3 = matches!(connection, Connection::S3 { .. });
    let stays = old.as_ref().is_some_and(|old| !is_s3 || old.path == new.path);
    let earlier = if stays {
        written_before(cx)?
    } else {
        disconnect(cx, service, is_s3, report)?;
        None
    };
    let carried = Written::carried_over(cx, &new);
    let needs_note = carried.is_some() || old.as_ref() != Some(&new);
    let mut written = carried.or(earlier).unwrap_or_else(|| Written::new(new.clone()));
    written.reference = new;
    let has_written = written.inject(service, Service::stored(cx).as_ref(), connection, !stays, report)?;
    // A note alone would make KServe restart the Pods of a service that has not changed.
    if needs_note || has_written {
        written.write_to(service)?;
    }
    Ok(())
}

fn problem_of(reference: Option<&Reference>, cx: &Context, is_llm: bool) -> Result<Option<Problem>, Undecided> {
    let Some(reference) = reference else { return Ok(None) };
    Ok(reference.resolve(cx, is_llm)?.err())
}

/// Carries the note forward while the Secret cannot be used, so that the service can still be changed.
fn keep_note(cx: &Context, service: &mut Service, new: Reference, old: Option<Reference>) -> Result<(), Undecided> {
    let Some(old) = old else { return Ok(()) };
    let stored = Written::carried_over(cx, &old);
    if stored.is_some() || old != new {
        let mut written = stored.unwrap_or_else(|| Written::new(old));
        written.reference = new;
        written.write_to(service)?;
    }
    Ok(())
}

/// What the connection of the stored service put in: by its note, or else by what equals the Secret's.
fn written_before(cx: &Context) -> Result<Option<Written>, Undecided> {
    let (Some(old), Some(stored)) = (cx.old, Service::stored(cx)) else {
        return Ok(None);
    };
    let Some(reference) = Reference::of(old) else {
        return Ok(None);
    };
    if let Some(note) = Written::of(old).filter(|note| note.reference == reference) {
        return Ok(Some(note));
    }
    let secret = cx.read.get::<Secret>(cx.namespace, &reference.secret)?;
    Ok(Some(Written::inferred(&stored, reference, secret)))
}

/// Takes out what the connection of the stored service put in. `to_s3` says that an S3 connection takes its place.
fn disconnect(cx: &Context, service: &mut Service, to_s3: bool, report: &mut Report) -> Result<(), Undecided> {
    if let Some(written) = written_before(cx)? {
        written.undo(service, to_s3, report)?;
    }
    Ok(())
}
