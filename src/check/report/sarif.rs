//! The report as SARIF 2.1.0.

use std::collections::BTreeSet;

use admitd_core::k8s::text::one_line;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::results::{Note, Report};
use crate::manifest::identity::Identity;
use crate::manifest::subject::Subject;
use crate::manifest::{Fault, Place};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'/');

fn physical_location(place: &Place) -> Value {
    let path = utf8_percent_encode(place.file.trim_start_matches("./"), RESERVED).to_string();
    let uri = if path.starts_with('/') {
        format!("file://{path}")
    } else {
        path
    };
    json!({"artifactLocation": {"uri": uri}, "region": {"startLine": place.line.max(1)}})
}

/// In a message, `[text](target)` would be a link, and `{0}` a placeholder.
fn message(text: &str) -> Value {
    json!({"text": one_line(text).replace("](", "\\](").replace('{', "{{").replace('}', "}}")})
}

/// GitHub refuses a result without a file, so an object of a cluster gets a path such as `cluster/team/pods/train`.
fn place_in_cluster(identity: &Identity) -> Place {
    let parts = ["cluster", &identity.key.namespace, &identity.plural, &identity.key.name];
    Place::whole(
        parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("/"),
    )
}

fn result(subject: &Subject, note: &Note) -> Value {
    let object = subject.identity.to_string();
    let in_file = subject
        .origin
        .as_ref()
        .zip(note.place.as_ref())
        .map(|(origin, place)| origin.in_source(place));
    let location = json!({
        "physicalLocation": physical_location(&in_file.unwrap_or_else(|| place_in_cluster(&subject.identity))),
        "logicalLocations": [{"fullyQualifiedName": object, "kind": "resource"}],
    });
    let level = match note.effect {
        "denied" => "error",
        "audited" | "advised" => "note",
        _ => "warning",
    };
    let message = message(&format!("{object}: {}", note.line));
    json!({"ruleId": note.policy, "level": level, "message": message, "locations": [location]})
}

fn notification(level: &str, fault: &Fault) -> Value {
    let location = json!({"physicalLocation": physical_location(&fault.place)});
    json!({"level": level, "message": message(&fault.cause), "locations": [location]})
}

pub fn of(report: &Report) -> Value {
    let mut results = Vec::new();
    let mut policies = BTreeSet::new();
    for outcome in &report.outcomes {
        for note in outcome.notes() {
            policies.insert(note.policy);
            results.push(result(&outcome.subject, &note));
        }
    }
    let errors = report.input.faults.iter().map(|fault| notification("error", fault));
    let errors: Value = errors
        .chain(report.input.warnings.iter().map(|fault| notification("warning", fault)))
        .collect();
    let rules: Value = policies.into_iter().map(|id| json!({"id": id})).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "admitd", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": report.input.faults.is_empty(), "toolExecutionNotifications": errors}],
            "results": results,
        }],
    })
}
