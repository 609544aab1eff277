//! The report as `wgpolicyk8s.io` PolicyReports. Objects that pass are only counted, to keep them small.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Outcome, Report};

/// With more, a report might not fit into etcd; the rest go into further ones.
const RESULTS_PER_REPORT: usize = 1000;

fn results(outcome: &Outcome) -> impl Iterator<Item = Value> {
    let identity = &outcome.subject.identity;
    outcome.notes().map(move |note| {
        let mut resource = json!({"apiVersion": identity.api_version(), "kind": identity.kind, "name": identity.key.name});
        if !identity.key.namespace.is_empty() {
            resource["namespace"] = identity.key.namespace.as_str().into();
        }
        let result = match note.effect {
            "excepted" => "skip",
            _ if note.denies() => "fail",
            _ => "warn",
        };
        json!({"source": "admitd", "policy": note.policy, "rule": note.reason, "result": result, "message": note.line, "resources": [resource]})
    })
}

/// One report for each namespace, and a ClusterPolicyReport for the objects outside namespaces.
pub fn of(report: &Report) -> Vec<Value> {
    let mut by_namespace: BTreeMap<&str, (usize, Vec<Value>)> = BTreeMap::new();
    for outcome in &report.outcomes {
        let (passed, all) = by_namespace.entry(&outcome.subject.identity.key.namespace).or_default();
        *passed += usize::from(outcome.notes().next().is_none());
        all.extend(results(outcome));
    }
    let mut reports = Vec::new();
    for (namespace, (passed, all)) in by_namespace {
        let parts = all.chunks(RESULTS_PER_REPORT).chain(all.is_empty().then_some(&[][..]));
        for (index, part) in parts.enumerate() {
            let count = |result: &str| part.iter().filter(|entry| entry["result"] == result).count();
            let (name, pass) = if index == 0 {
                ("admitd".into(), passed)
            } else {
                (format!("admitd-{}", index + 1), 0)
            };
            let (kind, metadata) = match namespace {
                "" => ("ClusterPolicyReport", json!({"name": name})),
                _ => ("PolicyReport", json!({"name": name, "namespace": namespace})),
            };
            reports.push(json!({
                "apiVersion": "wgpolicyk8s.io/v1alpha2",
                "kind": kind,
                "metadata": metadata,
                "summary": {"pass": pass, "fail": count("fail"), "warn": count("warn"), "skip": count("skip"), "error": 0},
                "results": part,
            }));
        }
    }
    reports
}
