//! The two ways in which a Pod could get more than the fractional GPU that it is charged.

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::json::child_path;
use admitd_core::k8s::object::Object;
use admitd_quota::requests::fractional;
use admitd_quota::workload::kinds::pod::LivePod;

/// The annotations that an update changes. A scheduler may read them at any time.
pub(super) fn changed_annotations(old: &Object, new: &Object) -> Vec<Violation> {
    let has_changed = |key: &&str| old.meta.annotation(key) != new.meta.annotation(key);
    let violation = |key| {
        let message = "a Pod's share of GPUs is counted when it is created, and cannot change; create a new Pod";
        Violation::new("share-changed", child_path("metadata.annotations", key), message)
    };
    fractional::ANNOTATIONS
        .into_iter()
        .filter(has_changed)
        .map(violation)
        .collect()
}

/// Only a scheduler makes a share. A kubelet ignores the size that a new Pod names, and gives it whole GPUs.
pub(super) fn without_scheduler(pod: &LivePod) -> Option<Violation> {
    let has_fractions = pod.demand.requests.has_fractions() || pod.demand.annotated.count > 0;
    let message = "a Pod that names its Node skips the scheduler, and would get whole GPUs in place of its share; use a nodeSelector";
    (pod.node.is_some() && has_fractions).then(|| Violation::new("share-unscheduled", "spec.nodeName", message))
}
