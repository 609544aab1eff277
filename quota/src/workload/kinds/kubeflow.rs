//! The Pods of Kubeflow's jobs, which have a template for each role, such as `Launcher` and `Worker`.

use admitd_core::k8s::object::DecodeError;

use super::row::template;
use crate::workload::pod_sets::Count;
use crate::workload::pod_sets::paths::{Each, Found, Pods};

pub(super) const PYTORCH: &[Pods] = &[Pods {
    each: Each::ValueOf("pytorchReplicaSpecs"),
    ..template("template", pytorch_count)
}];

/// The roles in the map `spec.<field>`.
pub(super) const fn roles(field: &'static str) -> [Pods; 1] {
    [Pods {
        each: Each::ValueOf(field),
        ..template("template", role_count)
    }]
}

/// Where a kind has a `/scale`, that is the number of its workers.
fn role_count(Found { group, .. }: &Found) -> Result<Count, DecodeError> {
    let replicas = group.count("replicas")?;
    Ok(if group.key.eq_ignore_ascii_case("Worker") {
        Count::scaled(replicas)
    } else {
        Count::fixed(replicas)
    })
}

fn pytorch_count(Found { group, parent, .. }: &Found) -> Result<Count, DecodeError> {
    let replicas = group.count("replicas")?;
    if !group.key.eq_ignore_ascii_case("Worker") {
        return Ok(Count::fixed(replicas));
    }
    // The operator makes an autoscaler only for a job that has metrics.
    let has_autoscaler = !parent.at("elasticPolicy.metrics").items()?.is_empty();
    let max_replicas = parent.number("elasticPolicy.maxReplicas")?.filter(|_| has_autoscaler);
    Ok(Count::scaled(replicas).up_to(max_replicas.unwrap_or(0)))
}
