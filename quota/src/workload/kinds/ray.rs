//! The Pods of a Ray cluster.

use admitd_core::k8s::object::DecodeError;

use super::row::{one, template};
use crate::workload::pod_sets::Count;
use crate::workload::pod_sets::paths::{Each, Found, Pods};

pub(super) const JOB: &[Pods] = &[
    head("rayClusterSpec"),
    workers("rayClusterSpec"),
    template("submitterPodTemplate", one),
];

/// The head and the workers of the cluster whose spec is at `spec.<under>`.
pub(super) const fn cluster(under: &'static str) -> [Pods; 2] {
    [head(under), workers(under)]
}

const fn head(under: &'static str) -> Pods {
    Pods {
        under,
        ..template("headGroupSpec.template", one)
    }
}

const fn workers(under: &'static str) -> Pods {
    Pods {
        under,
        each: Each::ItemOf("workerGroupSpecs"),
        ..template("template", worker_count)
    }
}

fn worker_count(Found { group, parent, .. }: &Found) -> Result<Count, DecodeError> {
    let min = group.number("minReplicas")?.unwrap_or(0);
    let max = group.number("maxReplicas")?.unwrap_or(i32::MAX.unsigned_abs().into());
    let count = if group.flag("suspend")? {
        Count::fixed(0)
    } else if parent.flag("enableInTreeAutoscaling")? {
        Count::fixed(min.min(max)).up_to(max)
    } else {
        Count::fixed(group.number("replicas")?.unwrap_or(0).max(min).min(max))
    };
    Ok(count.times(group.count("numOfHosts")?))
}
