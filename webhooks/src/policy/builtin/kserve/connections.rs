//! The `connections` policy.

mod fields;
mod secret;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use self::secret::{ANNOTATION, Protocol, account_name};
use self::secret::{Connection, Reference, Secret};
use super::injection::{self, Problem, Service};
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::view::Undecided;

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

    fn mutate(&self, cx: &Context, report: &mut Report) -> Result<Option<Value>, Undecided> {
        let new = Reference::of(cx.object);
        let old = cx.old.and_then(Reference::of);
        if cx.object.meta.terminating() || (new.is_none() && old.is_none()) {
            return Ok(None);
        }
        let mut service = Service::written(cx)?;
        let stored = Service::stored(cx);
        let Some(new) = new else {
            undo_old(cx, &mut service, stored.as_ref(), false)?;
            return Ok(Some(service.finish(report)));
        };

        let old_with_same_secret = old.filter(|old| old.secret == new.secret);
        let connection = match new.resolve(cx, service.is_llm)? {
            Ok(connection) => connection,
            Err(problem) => {
                let old_problem = problem_of(old_with_same_secret, cx, service.is_llm)?;
                let as_before = old_problem.as_ref() == Some(&problem);
                problem.report(ANNOTATION, as_before, report);
                return Ok(None);
            }
        };
        // Only S3 has a path.
        let is_s3 = matches!(connection, Connection::S3 { .. });
        let changes = old_with_same_secret.is_none_or(|old| is_s3 && old.path != new.path);
        if changes {
            undo_old(cx, &mut service, stored.as_ref(), is_s3)?;
        }
        fields::inject(&mut service, stored.as_ref(), new, connection, changes)?;
        Ok(Some(service.finish(report)))
    }
}

fn problem_of(reference: Option<Reference>, cx: &Context, is_llm: bool) -> Result<Option<Problem>, Undecided> {
    let Some(reference) = reference else { return Ok(None) };
    Ok(reference.resolve(cx, is_llm)?.err())
}

/// Takes out what the connection of the stored service put in, if it has one.
fn undo_old(cx: &Context, service: &mut Service, stored: Option<&Service>, to_s3: bool) -> Result<(), Undecided> {
    let Some(stored) = stored else { return Ok(()) };
    let Some(old) = cx.old.and_then(Reference::of) else {
        return Ok(());
    };
    let protocol = match cx.read.get::<Secret>(cx.namespace, old.secret)? {
        Some(secret) => secret.protocol.clone().ok(),
        None => Some(fields::protocol_by_its_traces(stored, old.secret)),
    };
    if let Some(protocol) = protocol {
        fields::undo(service, stored, old.secret, protocol, to_s3)?;
    }
    Ok(())
}
