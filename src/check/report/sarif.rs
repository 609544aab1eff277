//! The report as SARIF 2.1.0.

use std::collections::BTreeSet;

use admitd_core::k8s::text::one_line;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::results::{Note, Report};
use crate::manifest::{Fault, Origin, Place};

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

/// In a message, `[text](target)` would be a link.
fn message(text: &str) -> Value {
    json!({"text": one_line(text).replace("](", "\\](")})
}

fn result(object: &str, note: &Note, origin: Option<&Origin>) -> Value {
    let mut location = json!({"logicalLocations": [{"fullyQualifiedName": object, "kind": "resource"}]});
    if let Some((origin, place)) = origin.zip(note.place.as_ref()) {
        location["physicalLocation"] = physical_location(&origin.in_source(place));
    }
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
        let object = outcome.subject.identity.to_string();
        for note in outcome.notes() {
            policies.insert(note.policy);
            results.push(result(&object, &note, outcome.subject.origin.as_ref()));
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
