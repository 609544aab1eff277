//! The objects that a runtime is installed as, with the labels and annotations that dashboards read.

use std::collections::BTreeMap;

use admitd_core::apis::kserve::{MODEL_CONTAINER, WORKER_CONTAINER};
use k8s_openapi::api::core::v1::{Container, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::json;

use super::catalogue::{Definition, ModelFormat, Runtime, WorkerSpec};

const WORKER_SCRIPT: &str = include_str!("worker.sh");
const DASHBOARD: &str = "opendatahub.io/dashboard";
const DISPLAY_NAME: &str = "openshift.io/display-name";

/// A ServingRuntime or a ClusterServingRuntime, which differ only in their kind.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ServingRuntime {
    api_version: &'static str,
    kind: &'static str,
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    annotations: BTreeMap<String, String>,
    multi_model: bool,
    supported_model_formats: Vec<ModelFormat>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    protocol_versions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scheduler_name: Option<String>,
    containers: Vec<Container>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    volumes: Vec<Volume>,
    #[serde(skip_serializing_if = "Option::is_none")]
    worker_spec: Option<WorkerSpec>,
}

/// The OpenShift Template from which a dashboard makes a ServingRuntime.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Template {
    api_version: &'static str,
    kind: &'static str,
    metadata: ObjectMeta,
    objects: Vec<ServingRuntime>,
}

impl ServingRuntime {
    pub fn namespaced(runtime: Runtime) -> Self {
        Self {
            api_version: "serving.kserve.io/v1alpha1",
            kind: "ServingRuntime",
            metadata: runtime_metadata(runtime),
            spec: spec(runtime.definition),
        }
    }

    pub fn cluster_scoped(runtime: Runtime) -> Self {
        Self {
            kind: "ClusterServingRuntime",
            ..Self::namespaced(runtime)
        }
    }
}

impl Template {
    pub fn new(runtime: Runtime) -> Self {
        let definition = runtime.definition;
        let labels = string_map([(DASHBOARD, "true"), ("opendatahub.io/ootb", "true")]);
        let annotations = string_map([
            (DISPLAY_NAME, &definition.display_name),
            ("opendatahub.io/modelServingSupport", &json_list("single")),
            ("opendatahub.io/apiProtocol", "REST"),
            ("opendatahub.io/model-type", &json_list(&definition.model_type)),
        ]);
        Self {
            api_version: "template.openshift.io/v1",
            kind: "Template",
            metadata: ObjectMeta {
                name: Some(format!("{}-template", runtime.object_name())),
                labels: Some(labels),
                annotations: Some(annotations),
                ..ObjectMeta::default()
            },
            objects: vec![ServingRuntime::namespaced(runtime)],
        }
    }
}

fn runtime_metadata(runtime: Runtime) -> ObjectMeta {
    let definition = runtime.definition;
    let mut annotations = string_map([(DISPLAY_NAME, &definition.display_name)]);
    if let Some(version) = &definition.version {
        annotations.insert("opendatahub.io/runtime-version".into(), version.clone());
    }
    if let Some(accelerator) = &definition.accelerator {
        annotations.insert("opendatahub.io/recommended-accelerators".into(), json_list(accelerator));
    }
    if let Some(server_type) = &definition.server_type {
        annotations.insert("serving.kserve.io/server-type".into(), server_type.clone());
    }
    // Dashboards deploy only single-node models.
    let is_offered = definition.workers.is_none();
    ObjectMeta {
        name: Some(runtime.object_name()),
        labels: Some(string_map([(DASHBOARD, &is_offered.to_string())])),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    }
}

fn spec(definition: &Definition) -> Spec {
    let metrics_port = definition.metrics_port.to_string();
    let mut annotations = string_map([
        ("prometheus.io/port", &metrics_port),
        ("prometheus.io/path", "/metrics"),
    ]);
    if let Some(family) = &definition.family {
        annotations.insert("opendatahub.io/kserve-runtime".into(), family.clone());
    }
    if definition.workers.is_some() {
        // Without this, KServe lays the Pods out for Ray.
        annotations.insert("multinode/executor-backend".into(), "mp".into());
    }
    let mut container = definition.container.clone();
    container.name = MODEL_CONTAINER.into();
    container.image = Some(definition.image.clone());
    Spec {
        annotations,
        multi_model: false,
        supported_model_formats: definition.formats.clone(),
        protocol_versions: definition.protocols.clone(),
        scheduler_name: definition.scheduler_name.clone(),
        containers: vec![container],
        volumes: definition.volumes.clone(),
        worker_spec: worker_spec(definition),
    }
}

fn worker_spec(definition: &Definition) -> Option<WorkerSpec> {
    let mut workers = definition.workers.clone()?;
    for container in &mut workers.containers {
        container.name = WORKER_CONTAINER.into();
        container.image = Some(definition.image.clone());
        // The last word is the script's $0, so that all of `args` reach it.
        container.command = Some(vec!["sh".into(), "-c".into(), WORKER_SCRIPT.into(), "worker".into()]);
    }
    Some(workers)
}

fn string_map<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs
        .into_iter()
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

fn json_list(item: &str) -> String {
    json!([item]).to_string()
}
