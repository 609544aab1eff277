//! The Pods of NVIDIA's NIMService.

use admitd_core::k8s::json::slot;
use admitd_core::k8s::object::DecodeError;
use serde_json::json;

use crate::requests::resource_names::USUAL_RESOURCE;
use crate::workload::pod_sets::field::Field;
use crate::workload::pod_sets::{Count, PodSet};

pub(super) fn pod_sets(spec: &Field, _: &Field) -> Result<Vec<PodSet>, DecodeError> {
    // There the operator makes an InferenceService, which is charged by itself.
    if spec.value["inferencePlatform"] == "kserve" {
        return Ok(Vec::new());
    }
    let mut resources = spec.at("resources").value.clone();
    let claims = spec.at("draResources");
    let names_gpus = ["limits", "requests"]
        .iter()
        .any(|list| !resources[list][USUAL_RESOURCE].is_null());
    // The operator adds GPUs to a service that names none. The model's profile may make them more than one.
    if !names_gpus && claims.items()?.is_empty() {
        *slot(&mut resources, &["limits", USUAL_RESOURCE]) = spec.count("multiNode.parallelism.tensor")?.into();
    }
    let pod = json!({
        "containers": [{"resources": resources}],
        "nodeSelector": spec.at("nodeSelector").value,
        "affinity": spec.at("affinity").value,
        "resourceClaims": claims.value,
    });
    let count = match spec.flag("scale.enabled")? {
        true => Count::fixed(spec.count("scale.hpa.minReplicas")?).up_to(spec.count("scale.hpa.maxReplicas")?),
        false => Count::fixed(spec.count("replicas")?),
    };
    let count = count.times(spec.count("multiNode.parallelism.pipeline")?);
    Ok(vec![PodSet::new(String::new(), json!({"spec": pod}), count)])
}
