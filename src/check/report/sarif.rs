//! The report as SARIF 2.1.0.

use std::collections::BTreeSet;

use admitd_webhooks::k8s::text::one_line;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Report;
use crate::check::manifest::Place;

fn physical(Place { file, line }: &Place) -> Value {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~')
        .remove(b'/');
    let path = utf8_percent_encode(file.trim_start_matches("./"), RESERVED).to_string();
    let uri = if path.starts_with('/') {
        format!("file://{path}")
    } else {
        path
    };
    json!({"artifactLocation": {"uri": uri}, "region": {"startLine": line.max(&1)}})
}

/// In a message, `[text](target)` would be a link.
fn message(text: &str) -> Value {
    json!({"text": one_line(text).replace("](", "\\](")})
}

pub fn of(report: &Report) -> Value {
    let (mut results, mut policies) = (Vec::new(), BTreeSet::new());
    for outcome in &report.outcomes {
        let object = outcome.subject.identity.to_string();
        for note in outcome.notes() {
            policies.insert(note.policy);
            let mut location = json!({"logicalLocations": [{"fullyQualifiedName": object, "kind": "resource"}]});
            if let Some(place) = &note.place {
                location["physicalLocation"] = physical(place);
            }
            let level = match note.effect {
                _ if note.denies() => "error",
                "audited" | "advised" => "note",
                _ => "warning",
            };
            let message = message(&format!("{object}: {}", note.line));
            results.push(json!({"ruleId": note.policy, "level": level, "message": message, "locations": [location]}));
        }
    }
    let errors = report.faults.iter().map(|fault| {
        json!({"level": "error", "message": message(&fault.cause), "locations": [{"physicalLocation": physical(&fault.place)}]})
    });
    let rules: Value = policies.into_iter().map(|id| json!({"id": id})).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "admitd", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": report.faults.is_empty(), "toolExecutionNotifications": errors.collect::<Value>()}],
            "results": results,
        }],
    })
}
