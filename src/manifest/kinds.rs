//! What the API server knows about a kind, as far as it can be known without one.

use std::collections::HashMap;

use admitd_core::k8s::json::get_str;
use admitd_core::k8s::resource::{Resource, ResourceName};
use admitd_webhooks::engine::Engine;
use serde_json::Value;

use super::identity::Identity;
use crate::kube::{ApiResult, CRDS, Cluster, Collection};

/// Kubernetes' own kinds that live outside namespaces.
const CLUSTER_SCOPED: [&str; 24] = [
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
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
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

struct Known {
    mapping: RestMapping,
    /// Those that are served. `None` unless a CRD or the cluster has told.
    versions: Option<Vec<String>>,
    /// By version, from its CRD.
    schemas: HashMap<String, Value>,
}

/// The plural, the scope, the versions and the schemas of kinds.
#[derive(Default)]
pub struct Kinds {
    by_group: HashMap<String, HashMap<String, Known>>,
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

    /// The first to tell a kind's plural and scope has its way.
    fn entry(&mut self, group: &str, kind: &str, plural: &str, namespaced: bool) -> &mut Known {
        let of_group = self.by_group.entry(group.into()).or_default();
        of_group.entry(kind.into()).or_insert_with(|| Known {
            mapping: RestMapping {
                plural: plural.into(),
                namespaced,
            },
            versions: None,
            schemas: HashMap::new(),
        })
    }

    pub fn add(&mut self, resource: &Resource) {
        self.entry(resource.group, resource.kind, resource.plural, resource.namespaced);
    }

    /// Takes note of `object` if it is a CRD. Of two for one kind, the first counts.
    pub fn learn(&mut self, object: &Value) {
        let spec = &object["spec"];
        if object["kind"] == CRDS.kind
            && object["apiVersion"] == "apiextensions.k8s.io/v1"
            && let Some(group) = get_str(spec, &["group"])
            && let Some(kind) = get_str(spec, &["names", "kind"])
            && let Some(plural) = get_str(spec, &["names", "plural"])
        {
            let known = self.entry(group, kind, plural, spec["scope"] != "Cluster");
            let served = spec["versions"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|version| version["served"] != false);
            let named = served.filter_map(|version| Some((version["name"].as_str()?.to_owned(), version)));
            known
                .versions
                .get_or_insert_with(|| named.clone().map(|(name, _)| name).collect());
            for (name, version) in named {
                if let Some(schema) = version.pointer("/schema/openAPIV3Schema") {
                    known.schemas.entry(name).or_insert_with(|| schema.clone());
                }
            }
        }
    }

    /// Takes note of all that `cluster` serves in `group`.
    pub async fn learn_group(&mut self, cluster: &Cluster, group: &str) -> ApiResult<()> {
        for (version, resource) in cluster.resources_of(group).await? {
            let known = self.entry(group, &resource.kind, &resource.name, resource.namespaced);
            known.versions.get_or_insert_default().push(version);
        }
        Ok(())
    }

    /// Takes note of the CRD of a kind, if the cluster has one and we may read it.
    pub async fn learn_crd(&mut self, cluster: &Cluster, group: &str, kind: &str) {
        let name = format!("{}.{group}", self.lookup(group, kind).plural);
        if group.contains('.')
            && let Ok(Some(crd)) = cluster.get_as(&Collection::of(&CRDS), &name).await
        {
            self.learn(&crd);
        }
    }

    fn known(&self, group: &str, kind: &str) -> Option<&Known> {
        self.by_group.get(group)?.get(kind)
    }

    /// For an unknown kind, this is a guess.
    pub fn lookup(&self, group: &str, kind: &str) -> RestMapping {
        match self.known(group, kind) {
            Some(known) => known.mapping.clone(),
            None => RestMapping {
                plural: plural(kind),
                namespaced: !CLUSTER_SCOPED.contains(&kind),
            },
        }
    }

    pub fn versions(&self, group: &str, kind: &str) -> Option<&[String]> {
        self.known(group, kind)?.versions.as_deref()
    }

    pub fn schema_of(&self, identity: &Identity) -> Option<&Value> {
        self.known(&identity.group, &identity.kind)?
            .schemas
            .get(&identity.version)
    }

    /// The kinds that are known in `group`.
    pub fn of_group(&self, group: &str) -> impl Iterator<Item = &str> + Clone {
        self.by_group
            .get(group)
            .into_iter()
            .flat_map(|kinds| kinds.keys().map(String::as_str))
    }

    pub fn resources(&self) -> Vec<ResourceName> {
        let of_group = |(group, kinds): (&String, &HashMap<String, Known>)| {
            let name = |known: &Known| ResourceName {
                group: group.clone(),
                plural: known.mapping.plural.clone(),
            };
            kinds.values().map(name).collect::<Vec<_>>()
        };
        self.by_group.iter().flat_map(of_group).collect()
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
