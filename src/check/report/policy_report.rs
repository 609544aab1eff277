//! The report as `wgpolicyk8s.io` PolicyReports. Objects that pass are only counted, to keep them small.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::results::{Note, Report};
use crate::manifest::identity::Identity;

/// With more, a report might not fit into etcd; the rest go into further ones.
const RESULTS_PER_REPORT: usize = 1000;

#[derive(Default)]
struct NamespaceResults {
    passed: usize,
    results: Vec<Value>,
}

/// One report for each namespace, and a ClusterPolicyReport for the objects outside namespaces.
pub fn of(report: &Report) -> Vec<Value> {
    let mut by_namespace: BTreeMap<&str, NamespaceResults> = BTreeMap::new();
    for outcome in &report.outcomes {
        let identity = &outcome.subject.identity;
        let namespace = by_namespace.entry(&identity.key.namespace).or_default();
        if !outcome.has_notes() {
            namespace.passed += 1;
        }
        for note in outcome.notes() {
            namespace.results.push(result(identity, &note));
        }
    }
    let mut reports = Vec::new();
    for (namespace, NamespaceResults { passed, results }) in by_namespace {
        let mut chunks = results.chunks(RESULTS_PER_REPORT);
        let first = chunks.next().unwrap_or_default();
        reports.push(policy_report(namespace, "admitd", passed, first));
        for (index, chunk) in chunks.enumerate() {
            let name = format!("admitd-{}", index + 2);
            reports.push(policy_report(namespace, &name, 0, chunk));
        }
    }
    reports
}

fn result(identity: &Identity, note: &Note) -> Value {
    let mut resource = json!({"apiVersion": identity.api_version(), "kind": identity.kind, "name": identity.key.name});
    if !identity.key.namespace.is_empty() {
        resource["namespace"] = identity.key.namespace.as_str().into();
    }
    let result = match note.effect {
        "denied" => "fail",
        "excepted" => "skip",
        _ => "warn",
    };
    json!({
        "source": "admitd",
        "policy": note.policy,
        "rule": note.reason,
        "result": result,
        "message": note.line,
        "resources": [resource],
    })
}

fn policy_report(namespace: &str, name: &str, passed: usize, results: &[Value]) -> Value {
    let count = |result: &str| results.iter().filter(|entry| entry["result"] == result).count();
    let mut report = json!({
        "apiVersion": "wgpolicyk8s.io/v1alpha2",
        "kind": "ClusterPolicyReport",
        "metadata": {"name": name},
        "summary": {"pass": passed, "fail": count("fail"), "warn": count("warn"), "skip": count("skip"), "error": 0},
        "results": results,
    });
    if !namespace.is_empty() {
        report["kind"] = "PolicyReport".into();
        report["metadata"]["namespace"] = namespace.into();
    }
    report
}
