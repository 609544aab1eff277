//! The commands that need no server.

mod admission_policies;
mod audit;
mod cases;
mod check;
mod ci;
mod defaults;
mod files;
mod mutating_policies;
mod outputs;
mod proposal;
mod quota_files;
mod undecided;
mod usage;
mod yaml;

use admitd_testkit::ControlPlane;
use serde_json::Value;

use crate::{admitd, json};

/// The exit code and the JSON report of a check.
fn check(arguments: &[&str], input: impl AsRef<[u8]>) -> (i32, Value) {
    let output = admitd(&[&["check", "-o", "json"], arguments].concat(), input);
    (output.code.unwrap(), json(&output.stdout))
}

/// The results of a report as `name: policy policy`, for those that have findings.
fn findings(report: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for result in report["results"].as_array().unwrap() {
        let findings = result["findings"].as_array().unwrap();
        let policies: Vec<_> = findings
            .iter()
            .map(|finding| finding["policy"].as_str().unwrap())
            .collect();
        if !policies.is_empty() {
            lines.push(format!("{}: {}", result["name"].as_str().unwrap(), policies.join(" ")));
        }
    }
    lines
}

#[track_caller]
fn assert_only_read(plane: &ControlPlane) {
    let events = plane.audit_log();
    assert!(!events.is_empty());
    for event in events {
        assert!(event.verb == "get" || event.verb == "list", "{event:?}");
    }
}

fn stream(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}
