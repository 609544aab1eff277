//! The report for programs. Its keys are a contract.

use json_patch::Patch;
use serde::Serialize;

use super::results::{Outcome, QuotaChange, Report, Summary};
use crate::manifest::{Fault, Place};

#[derive(Serialize)]
pub(super) struct Document<'a> {
    summary: Summary,
    results: Vec<ObjectResult<'a>>,
    errors: Vec<Error<'a>>,
    /// About the input as a whole.
    warnings: Vec<Error<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    quotas: &'a [QuotaChange],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ObjectResult<'a> {
    api_version: String,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    operation: &'static str,
    allowed: bool,
    findings: Vec<Finding<'a>>,
    patched_by: Vec<&'a str>,
    patch: Option<Patch>,
}

#[derive(Serialize)]
struct Finding<'a> {
    policy: &'a str,
    effect: &'static str,
    reason: &'static str,
    path: &'a str,
    message: &'a str,
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exception: Option<&'a str>,
}

#[derive(Serialize)]
struct Error<'a> {
    file: &'a str,
    line: Option<u32>,
    message: &'a str,
}

fn line(place: Option<&Place>) -> Option<u32> {
    place.map(|place| place.line).filter(|&line| line > 0)
}

fn object_result(outcome: &Outcome) -> ObjectResult<'_> {
    let identity = &outcome.subject.identity;
    let mut findings = Vec::new();
    for note in outcome.notes() {
        findings.push(Finding {
            policy: note.policy,
            effect: note.effect,
            reason: note.reason,
            path: note.path,
            message: note.message,
            line: line(note.place.as_ref()),
            exception: note.exception,
        });
    }
    let patched_by = match &outcome.verdict.mutation {
        Some(mutation) => mutation.policies.iter().map(|id| &**id).collect(),
        None => Vec::new(),
    };
    ObjectResult {
        api_version: identity.api_version(),
        kind: &identity.kind,
        namespace: &identity.key.namespace,
        name: &identity.key.name,
        file: outcome.file(),
        line: line(outcome.subject.place("").as_ref()),
        operation: outcome.operation.as_str(),
        allowed: outcome.verdict.allowed(),
        findings,
        patched_by,
        patch: outcome.shown_patch(),
    }
}

fn error(fault: &Fault) -> Error<'_> {
    Error {
        file: &fault.place.file,
        line: line(Some(&fault.place)),
        message: &fault.cause,
    }
}

pub(super) fn of(report: &Report) -> Document<'_> {
    Document {
        summary: report.summary(),
        results: report.outcomes.iter().map(object_result).collect(),
        errors: report.input.faults.iter().map(error).collect(),
        warnings: report.input.warnings.iter().map(error).collect(),
        quotas: &report.quotas,
    }
}
