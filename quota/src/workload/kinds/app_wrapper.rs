//! The Pods of an AppWrapper, which holds whole objects of other kinds.

use admitd_core::k8s::object::DecodeError;

use crate::workload::pod_sets::field::Field;
use crate::workload::pod_sets::{Count, PodSet};

/// The counted kinds that an AppWrapper usually holds.
pub(super) const WRAPPED_KINDS: &[&str] = &[
    "deployments.apps",
    "statefulsets.apps",
    "jobs.batch",
    "jobsets.jobset.x-k8s.io",
    "pytorchjobs.kubeflow.org",
    "rayjobs.ray.io",
];

/// The Pod sets that each component lists. Where it lists none, the controller writes those that it infers into the
/// status. Until then the component declares nothing, and only its Pods are checked.
pub(super) fn pod_sets(spec: &Field, status: &Field) -> Result<Vec<PodSet>, DecodeError> {
    let inferred = status.at("componentStatus").items()?;
    let mut pod_sets = Vec::new();
    for (index, component) in spec.at("components").items()?.iter().enumerate() {
        let listing = inferred
            .get(index)
            .filter(|_| !component.at("podSets").exists())
            .unwrap_or(component);
        for listed in listing.at("podSets").items()? {
            // A path reads like `template.spec.replicatedJobs[0].template.spec.template`.
            let path: String = listed.at("path").decode()?.unwrap_or_default();
            let pointer = format!("/{}", path.replace(['.', '['], "/").replace(']', ""));
            if let Some(template) = component.value.pointer(&pointer) {
                let count = Count::fixed(listed.count("replicas")?);
                pod_sets.push(PodSet::new(
                    format!("{}.{path}", component.path),
                    template.clone(),
                    count,
                ));
            }
        }
    }
    Ok(pod_sets)
}
