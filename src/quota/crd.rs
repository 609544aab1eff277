//! The GPUQuota CRD, generated from the types that read it.

use admitd_webhooks::quota::gpu_quota::{Quota, QuotaSpec, QuotaStatus};
use admitd_webhooks::view::Projection;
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

pub fn gpu_quota() -> Value {
    let resource = Quota::RESOURCE;
    let column = |name: &str, kind: &str, path: &str, priority: u8| json!({"name": name, "type": kind, "jsonPath": path, "priority": priority});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": resource.to_string()},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced",
            "names": {"kind": resource.kind, "listKind": "GPUQuotaList", "plural": resource.plural, "singular": "gpuquota", "shortNames": ["gq"]},
            "versions": [{
                "name": resource.versions[0],
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Covers", "string", ".spec.namespaceRef", 0),
                    column("Used", "integer", ".status.usedGPUCount", 0),
                    column("Limit", "integer", ".spec.gpuCount", 0),
                    column("Denials", "integer", ".status.admissionDenials", 0),
                    column("VRAM used", "integer", ".status.usedVRAMBytes", 1),
                    column("VRAM limit", "integer", ".spec.vramBytes", 1),
                    column("Age", "date", ".metadata.creationTimestamp", 0),
                ],
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "required": ["spec"],
                    "properties": {"spec": schema_of::<QuotaSpec>(), "status": schema_of::<QuotaStatus>()},
                }},
            }],
        },
    })
}
