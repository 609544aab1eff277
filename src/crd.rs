//! The CRDs that admitd ships, generated from the types that read and write their objects.

use admitd_core::k8s::resource::Resource;
use admitd_core::store::Projection;
use admitd_quota::api::applied_gpu_quota::{APPLIED_QUOTAS, AppliedStatus};
use admitd_quota::api::cluster_gpu_quota::{
    ClusterGpuQuota, ClusterGpuQuotaSpec, ClusterGpuQuotaStatus, DenialFields, MeterFields, PreemptionFields,
};
use admitd_quota::api::gpu_quota::{GpuQuota, GpuQuotaSpec, GpuQuotaStatus};
use admitd_quota::api::gpu_usage::{GPU_USAGES, GpuUsage};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

/// A structural schema, as CRDs need it.
fn schema_of<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::openapi3();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let settings = settings.with_transform(RecursiveTransform(|schema: &mut Schema| {
        // The API server drops nulls and unknown fields itself.
        for keyword in ["title", "nullable", "default"] {
            schema.remove(keyword);
        }
        if schema.get("properties").is_some() {
            schema.remove("additionalProperties");
        }
    }));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn column(name: &str, kind: &str, path: &str) -> Value {
    json!({"name": name, "type": kind, "jsonPath": path, "priority": 0})
}

/// A column that only `kubectl get -o wide` shows.
fn wide_column(name: &str, kind: &str, path: &str) -> Value {
    json!({"name": name, "type": kind, "jsonPath": path, "priority": 1})
}

struct Definition {
    resource: Resource,
    short_name: &'static str,
    columns: Vec<Value>,
    /// Where admitd writes the whole object, it has only one of the two, and no subresource.
    spec: Option<Value>,
    status: Option<Value>,
}

impl Definition {
    fn manifest(mut self) -> Value {
        let resource = self.resource;
        self.columns.push(column("Age", "date", ".metadata.creationTimestamp"));
        let mut schema = json!({"type": "object", "properties": {}});
        let mut version = json!({
            "name": resource.versions[0],
            "served": true,
            "storage": true,
            "additionalPrinterColumns": self.columns,
        });
        if self.spec.is_some() && self.status.is_some() {
            version["subresources"] = json!({"status": {}});
        }
        if let Some(status) = self.status {
            schema["properties"]["status"] = status;
        }
        if let Some(spec) = self.spec {
            schema["required"] = json!(["spec"]);
            schema["properties"]["spec"] = spec;
        }
        version["schema"] = json!({"openAPIV3Schema": schema});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": resource.to_string()},
            "spec": {
                "group": resource.group,
                "scope": if resource.namespaced { "Namespaced" } else { "Cluster" },
                "names": {
                    "kind": resource.kind,
                    "listKind": format!("{}List", resource.kind),
                    "plural": resource.plural,
                    "singular": resource.kind.to_lowercase(),
                    "shortNames": [self.short_name],
                },
                "versions": [version],
            },
        })
    }
}

/// LLMKube's, for a cluster that does not run it.
pub fn gpu_quota() -> Value {
    let definition = Definition {
        resource: GpuQuota::RESOURCE,
        short_name: "gq",
        columns: vec![
            column("Covers", "string", ".spec.namespaceRef"),
            column("Used", "integer", ".status.usedGPUCount"),
            column("Limit", "integer", ".spec.gpuCount"),
            column("Denials", "integer", ".status.admissionDenials"),
            wide_column("VRAM used", "integer", ".status.usedVRAMBytes"),
            wide_column("VRAM limit", "integer", ".spec.vramBytes"),
        ],
        spec: Some(schema_of::<GpuQuotaSpec>()),
        status: Some(schema_of::<GpuQuotaStatus>()),
    };
    definition.manifest()
}

/// The CRDs of admitd's own API group.
pub fn own() -> Vec<Value> {
    [cluster_quota(), applied_quota(), gpu_usage()]
        .map(Definition::manifest)
        .into()
}

fn cluster_quota() -> Definition {
    /// The usage of the quota's namespaces, the room that is left, and how often the quota denied a request.
    #[derive(JsonSchema)]
    #[expect(dead_code, reason = "it only joins schemas")]
    struct Status {
        #[serde(flatten)]
        usage: ClusterGpuQuotaStatus,
        #[serde(flatten)]
        denials: DenialFields,
        #[serde(flatten)]
        preemptions: PreemptionFields,
        #[serde(flatten)]
        budget: MeterFields,
    }

    Definition {
        resource: ClusterGpuQuota::RESOURCE,
        short_name: "cgq",
        columns: vec![
            column("Parent", "string", ".spec.parent"),
            column("Limit", "integer", ".status.limits.gpus"),
            column("Used", "integer", ".status.used.gpus"),
            column("Running", "integer", ".status.running.gpus"),
            column("Available", "integer", ".status.available.gpus"),
            column("Denials", "integer", ".status.admissionDenials"),
            column("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#),
            wide_column("Preemptible", "integer", ".status.preemptible.gpus"),
            wide_column("Preemptions", "integer", ".status.preemptions"),
            wide_column("Guaranteed", "integer", ".spec.guaranteed.gpus"),
            wide_column("Models available", "string", ".status.available.models"),
            wide_column("Mode", "string", ".spec.mode"),
            wide_column("Hours spent", "number", ".status.spent.gpuHours"),
            wide_column("Hours budget", "number", ".spec.budget.gpuHours"),
        ],
        spec: Some(schema_of::<ClusterGpuQuotaSpec>()),
        status: Some(schema_of::<Status>()),
    }
}

fn applied_quota() -> Definition {
    Definition {
        resource: APPLIED_QUOTAS,
        short_name: "agq",
        columns: vec![
            column("Limit", "integer", ".status.limits.gpus"),
            column("Used", "integer", ".status.used.gpus"),
            column("Here", "integer", ".status.usedHere.gpus"),
            column("Available", "integer", ".status.available.gpus"),
            column("Models available", "string", ".status.available.models"),
            column("Largest here", "string", ".status.workloads[0].name"),
            wide_column("Hours here", "number", ".status.spentHere.gpuHours"),
            wide_column("Cost here", "number", ".status.spentHere.cost"),
            wide_column("Memory available", "string", ".status.available.memory"),
            wide_column("Mode", "string", ".status.mode"),
            wide_column("Contact", "string", ".status.contact"),
        ],
        spec: None,
        status: Some(schema_of::<AppliedStatus>()),
    }
}

fn gpu_usage() -> Definition {
    Definition {
        resource: GPU_USAGES,
        short_name: "gu",
        columns: vec![
            column("Month", "string", ".spec.month"),
            column("Of namespace", "string", ".spec.namespace"),
            column("Through", "string", ".spec.through"),
        ],
        spec: Some(schema_of::<GpuUsage>()),
        status: None,
    }
}
