//! The report for programs. Its keys are a contract.

use json_patch::Patch;
use serde::Serialize;

use super::{Outcome, Report, Summary};
use crate::check::manifest::Place;

#[derive(Serialize)]
pub(super) struct Document<'a> {
    summary: Summary,
    results: Vec<Judged<'a>>,
    errors: Vec<Error<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Judged<'a> {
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
    patch: Option<&'a Patch>,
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

fn judged(outcome: &Outcome) -> Judged<'_> {
    let Outcome {
        subject,
        operation,
        verdict,
    } = outcome;
    let findings = outcome.notes().map(|note| Finding {
        policy: note.policy,
        effect: note.effect,
        reason: note.reason,
        path: note.path,
        message: note.message,
        line: line(note.place.as_ref()),
        exception: note.excuse,
    });
    Judged {
        api_version: subject.identity.api_version(),
        kind: &subject.identity.kind,
        namespace: &subject.identity.key.namespace,
        name: &subject.identity.key.name,
        file: subject.origin.as_ref().map(|(file, _)| &**file),
        line: line(subject.place("").as_ref()),
        operation: operation.as_str(),
        allowed: verdict.allowed(),
        findings: findings.collect(),
        patched_by: verdict
            .mutation
            .iter()
            .flat_map(|mutation| &mutation.policies)
            .map(|id| &**id)
            .collect(),
        patch: verdict.patch(),
    }
}

pub(super) fn of(report: &Report) -> Document<'_> {
    let errors = report.faults.iter().map(|f| Error {
        file: &f.place.file,
        line: line(Some(&f.place)),
        message: &f.cause,
    });
    Document {
        summary: report.summary(),
        results: report.outcomes.iter().map(judged).collect(),
        errors: errors.collect(),
    }
}
