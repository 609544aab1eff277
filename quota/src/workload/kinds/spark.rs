//! The Pods of a SparkApplication: a driver, and its executors.

use admitd_core::k8s::json::slot;
use admitd_core::k8s::object::DecodeError;
use serde_json::json;

use crate::workload::pod_sets::field::Field;
use crate::workload::pod_sets::{Count, PodSet};

pub(super) fn pod_sets(spec: &Field, _: &Field) -> Result<Vec<PodSet>, DecodeError> {
    let mut executors = Count::fixed(spec.count("executor.instances")?).called("instances");
    if spec.flag("dynamicAllocation.enabled")? {
        executors = executors.up_to(spec.number("dynamicAllocation.maxExecutors")?.unwrap_or(0));
    }
    Ok(vec![
        pod_set(spec, "driver", Count::fixed(1))?,
        pod_set(spec, "executor", executors)?,
    ])
}

/// The role's `template`, with its `gpu` and its placement laid over it as the operator does.
fn pod_set(spec: &Field, role: &str, count: Count) -> Result<PodSet, DecodeError> {
    let role = spec.at(role);
    let mut template = role.at("template").value.clone();
    if let Some(name) = role.at("gpu.name").decode::<String>()? {
        let container = slot(&mut template, &["spec", "containers"]);
        if !container[0].is_object() {
            *container = json!([{}]);
        }
        *slot(&mut container[0], &["resources", "limits", &name]) = role.number("gpu.quantity")?.unwrap_or(0).into();
    }
    for (field, given) in [
        ("nodeSelector", spec.at("nodeSelector")),
        ("nodeSelector", role.at("nodeSelector")),
        ("affinity", role.at("affinity")),
    ] {
        if given.exists() {
            *slot(&mut template, &["spec", field]) = given.value.clone();
        }
    }
    let template = if template.is_null() { json!({}) } else { template };
    Ok(PodSet::new(role.at("template").path, template, count))
}
