//! The Pods and claims whose GPUs no quota sees.

use std::io::{self, Write};

use admitd_quota::report::workloads::{Consumer, WorkloadName};
use admitd_quota::workload::registry::CountedKinds;
use admitd_webhooks::view::View;
use serde::Serialize;

use super::table::write_table;

#[derive(Serialize)]
pub struct Uncounted {
    #[serde(flatten)]
    pod_or_claim: Consumer,
    #[serde(rename = "root")]
    workload: WorkloadName,
    reason: Reason,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Reason {
    NoQuota,
    KindNotCounted,
}

/// `view` counts every kind, and `counted` are the settings in force.
pub fn find(view: &View, counted: &CountedKinds) -> Vec<Uncounted> {
    let Some(view) = view.usage_view() else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for (pod_or_claim, workload) in view.pods_and_claims() {
        let reason = if !view.usage.is_covered(&pod_or_claim.namespace) {
            Reason::NoQuota
        } else if counted.kind(pod_or_claim.resource).is_none() && counted.kind(workload.resource).is_none() {
            Reason::KindNotCounted
        } else {
            continue;
        };
        found.push(Uncounted {
            pod_or_claim,
            workload,
            reason,
        });
    }
    found.sort_by_cached_key(|Uncounted { pod_or_claim, .. }| {
        (pod_or_claim.namespace.clone(), pod_or_claim.name.clone())
    });
    found
}

pub fn write(uncounted: &[Uncounted], out: &mut dyn Write) -> io::Result<()> {
    if uncounted.is_empty() {
        return writeln!(out, "Every Pod and claim that holds GPUs counts under a quota.");
    }
    let header = ["NAMESPACE", "NAME", "GPUS", "ROOT", "WHY"];
    write_table(header, uncounted.iter().map(Uncounted::cells), out)
}

impl Uncounted {
    fn cells(&self) -> [String; 5] {
        let why = match self.reason {
            Reason::NoQuota => "no quota covers the namespace",
            Reason::KindNotCounted => "its root's kind is not in gpu-quota.workloads",
        };
        let Consumer {
            resource,
            namespace,
            name,
            charge,
        } = &self.pod_or_claim;
        [
            namespace.clone(),
            format!("{resource}/{name}"),
            charge.gpus.to_string(),
            format!("{}/{}", self.workload.resource, self.workload.name),
            why.into(),
        ]
    }
}
