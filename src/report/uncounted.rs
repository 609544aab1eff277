//! The Pods and claims whose GPUs no quota sees.

use std::io::{self, Write};

use admitd_quota::report::workloads::{Consumer, OtherResource, WorkloadName};
use admitd_quota::usage::UsageView;
use admitd_quota::workload::registry::CountedKinds;
use admitd_webhooks::view::View;
use serde::Serialize;

use super::table::write_table;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    uncounted: Vec<Uncounted>,
    other_resources: Vec<OtherResource>,
}

impl Report {
    /// `view` counts every kind, and `counted` are the settings in force.
    pub fn new(view: &View, counted: &CountedKinds) -> Self {
        let of_usage = |view| Self {
            uncounted: find(view, counted),
            other_resources: view.other_resources(),
        };
        view.usage_view().map(of_usage).unwrap_or_default()
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.uncounted.is_empty() {
            writeln!(out, "Every Pod and claim that holds GPUs counts under a quota.")?;
        } else {
            let header = ["NAMESPACE", "NAME", "GPUS", "ROOT", "WHY"];
            write_table(header, self.uncounted.iter().map(Uncounted::cells), out)?;
        }
        if self.other_resources.is_empty() {
            return Ok(());
        }
        writeln!(
            out,
            "\nPods also use these resources. If one is a GPU, add it to gpu-quota.gpuResourceNames."
        )?;
        let cells = |other: &OtherResource| {
            [
                other.resource.clone(),
                other.pods.to_string(),
                other.devices.to_string(),
            ]
        };
        write_table(
            ["RESOURCE", "PODS", "DEVICES"],
            self.other_resources.iter().map(cells),
            out,
        )
    }
}

#[derive(Serialize)]
struct Uncounted {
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

fn find(view: UsageView, counted: &CountedKinds) -> Vec<Uncounted> {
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
