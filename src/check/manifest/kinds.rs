//! What the API server knows about a kind, as far as it can be known without one.

use std::collections::HashMap;

use admitd_webhooks::engine::Engine;
use admitd_webhooks::k8s::json::{get_mut, get_str};
use admitd_webhooks::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::crd_defaults;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// Kubernetes' own kinds that live outside namespaces.
const CLUSTER_SCOPED: [&str; 22] = [
    "APIService",
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "DeviceClass",
    "FlowSchema",
    "GatewayClass",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "RuntimeClass",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];

#[derive(Clone)]
pub struct RestMapping {
    pub plural: String,
    pub namespaced: bool,
}

/// The plural and the scope of kinds.
#[derive(Default)]
pub struct Kinds {
    by_group_and_kind: HashMap<(String, String), RestMapping>,
}

impl Kinds {
    /// The kinds that the built-in policies of `engine` know.
    pub fn of(engine: &Engine) -> Self {
        let mut kinds = Self::default();
        for resource in engine.known_resources() {
            kinds.add(&resource);
        }
        kinds
    }

    pub fn add(&mut self, resource: &Resource) {
        let key = (resource.group.into(), resource.kind.into());
        let mapping = RestMapping {
            plural: resource.plural.into(),
            namespaced: resource.namespaced,
        };
        self.by_group_and_kind.insert(key, mapping);
    }

    /// Takes note of `object` if it is a CRD.
    pub fn learn(&mut self, object: &Value) {
        let spec = &object["spec"];
        if object["kind"] == "CustomResourceDefinition"
            && let Some(group) = get_str(spec, &["group"])
            && let Some(kind) = get_str(spec, &["names", "kind"])
            && let Some(plural) = get_str(spec, &["names", "plural"])
        {
            let key = (group.into(), kind.into());
            let mapping = RestMapping {
                plural: plural.into(),
                namespaced: spec["scope"] != "Cluster",
            };
            self.by_group_and_kind.entry(key).or_insert(mapping);
        }
    }

    /// For an unknown kind, this is a guess.
    pub fn lookup(&self, group: &str, kind: &str) -> RestMapping {
        match self.by_group_and_kind.get(&(group.into(), kind.into())) {
            Some(mapping) => mapping.clone(),
            None => RestMapping {
                plural: plural(kind),
                namespaced: !CLUSTER_SCOPED.contains(&kind),
            },
        }
    }

    /// An object with the defaults of its CRD, if we know any.
    pub fn defaulted(group: &str, kind: &str, json: &RawValue) -> Option<Box<RawValue>> {
        let defaults: Vec<_> = crd_defaults(group, kind).collect();
        if defaults.is_empty() {
            return None;
        }
        let mut object: Value = serde_json::from_str(json.get()).ok()?;
        for default in defaults {
            if let Some(Value::Object(fields)) = get_mut(&mut object, default.parent) {
                let value = serde_json::from_str(default.json).unwrap_or_default();
                fields.entry(default.field).or_insert(value);
            }
        }
        to_raw_value(&object).ok()
    }
}

fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    if kind == "endpoints" {
        return kind;
    }
    if let Some(stem) = kind.strip_suffix('y')
        && !stem.ends_with(['a', 'e', 'i', 'o', 'u'])
    {
        return format!("{stem}ies");
    }
    if ["s", "x", "z", "ch", "sh"].iter().any(|end| kind.ends_with(end)) {
        return kind + "es";
    }
    kind + "s"
}
