//! The `cluster-import` policy.

use admitd_core::admission::hook::Hook;
use admitd_core::admission::violation::Violation;
use admitd_core::k8s::names::{MAX_LABEL, has_dns_label_form};
use admitd_core::k8s::object::{DecodeError, Meta, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::text::Quoted;
use admitd_core::store::{Projection, Undecided};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};

/// The API group of cluster discovery.
pub const GROUP: &str = "discovery.open-cluster-management.io";
/// The annotation on a DiscoveredCluster that was imported once and then detached.
pub const DETACHED: &str = "discovery.open-cluster-management.io/previously-auto-imported";

const DISPLAY_NAME: &str = "spec.displayName";

/// Denies the import of a DiscoveredCluster that cannot be imported, or whose name is taken.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterImport {}

impl Builtin for ClusterImport {
    const ID: &str = "cluster-import";
}

/// Whether a DiscoveredCluster was detached.
pub fn is_detached(meta: &Meta) -> bool {
    meta.annotation(DETACHED)
        .is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// The part of a DiscoveredCluster's `spec` that decides on its import.
#[derive(Clone, Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// The cluster's ID.
    pub name: String,
    pub display_name: String,
    pub r#type: String,
    pub import_as_managed_cluster: bool,
    pub credential: Credential,
}

/// The Secret by which a cluster was discovered.
#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
pub struct Credential {
    pub name: String,
    pub namespace: String,
}

impl Spec {
    fn type_fault(&self) -> Option<Violation> {
        if ["ROSA", "MultiClusterEngineHCP"].contains(&self.r#type.as_str()) {
            return None;
        }
        let message = format!(
            "a cluster of type {} cannot be imported, only ROSA and MultiClusterEngineHCP; unset importAsManagedCluster",
            Quoted(&self.r#type)
        );
        Some(Violation::new("type", "spec.type", message))
    }

    fn name_fault(&self) -> Option<Violation> {
        let name = Quoted(&self.display_name);
        let length = self.display_name.chars().count();
        let message = if length > MAX_LABEL {
            format!("it has {length} characters, and {MAX_LABEL} is the limit for a ManagedCluster; shorten it")
        } else if !has_dns_label_form(&self.display_name) {
            format!("{name} cannot name a ManagedCluster; use a-z, 0-9 and inner \"-\"")
        } else {
            return None;
        };
        Some(Violation::new("name", DISPLAY_NAME, message))
    }

    fn credential_fault(&self, own: &str) -> Option<Violation> {
        let namespace = &self.credential.namespace;
        if namespace.is_empty() || namespace == own {
            return None;
        }
        let message = format!(
            "the import would copy a Secret from {}; use one of this namespace",
            Quoted(namespace)
        );
        Some(Violation::new("other-namespace", "spec.credential.namespace", message))
    }

    /// What stands against the import of a DiscoveredCluster in `namespace`, other clusters aside.
    pub fn faults(&self, namespace: &str) -> impl Iterator<Item = Violation> + use<> {
        [self.type_fault(), self.name_fault(), self.credential_fault(namespace)]
            .into_iter()
            .flatten()
    }
}

/// A DiscoveredCluster: the name under which it is imported, if it is.
pub struct Import(Option<String>);

impl Projection for Import {
    const RESOURCE: Resource = Resource::custom(GROUP, "discoveredclusters", "DiscoveredCluster", &["v1"]);

    fn project(object: &Object) -> Result<Self, DecodeError> {
        let spec: Spec = object.spec()?;
        if !spec.import_as_managed_cluster || object.meta.terminating() {
            return Ok(Self(None));
        }
        // No ManagedCluster can have such a name, so it takes none from another cluster.
        if spec.display_name.len() > MAX_LABEL {
            return Ok(Self(None));
        }
        Ok(Self(Some(spec.display_name)))
    }

    fn index_terms(&self) -> Vec<&str> {
        self.0.as_deref().into_iter().collect()
    }
}

/// A ManagedCluster: the cluster ID with which the hub labels it once it has joined.
pub struct Managed(pub Option<String>);

impl Projection for Managed {
    const RESOURCE: Resource = Resource::custom(
        "cluster.open-cluster-management.io",
        "managedclusters",
        "ManagedCluster",
        &["v1"],
    )
    .cluster_scoped();
    const METADATA_ONLY: bool = true;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        Ok(Self(object.meta.label("clusterID").map(String::from)))
    }

    fn size(&self) -> usize {
        self.0.as_ref().map_or(0, String::len)
    }
}

impl Policy for ClusterImport {
    fn declare(&self) -> Declaration {
        let flagged = "object.?spec.?importAsManagedCluster.orValue(false) == true";
        Declaration::new([Hook::validate(Import::RESOURCE).when(flagged)])
            .reading::<Import>()
            .reading::<Managed>()
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let spec: Spec = cx.object.spec()?;
        if !spec.import_as_managed_cluster || cx.object.meta.terminating() {
            return Ok(());
        }
        // An import that begins with this request is checked in full, any other where it changes.
        let old = cx.old_spec::<Spec>().filter(|old| old.import_as_managed_cluster);
        let old = old.as_ref();
        let begins = old.is_none();
        let renamed = old.is_none_or(|old| old.display_name != spec.display_name);

        if old.is_none_or(|old| old.r#type != spec.r#type) {
            report.deny_all(spec.type_fault());
        }
        if renamed {
            report.deny_all(spec.name_fault());
            check_other_imports(cx, &spec.display_name, report)?;
        }
        if renamed || old.is_none_or(|old| old.name != spec.name) {
            check_managed_cluster(cx, &spec, begins, report)?;
        }
        if old.is_none_or(|old| old.credential != spec.credential) {
            report.deny_all(spec.credential_fault(cx.namespace));
        }
        if begins && is_detached(&cx.object.meta) {
            let path = format!("metadata.annotations[{DETACHED}]");
            report.warn(path, "nothing is imported until you remove it");
        }
        Ok(())
    }
}

/// Denies a name under which another DiscoveredCluster is imported.
fn check_other_imports(cx: &Context, name: &str, report: &mut Report) -> Result<(), Undecided> {
    for (other, _) in cx.read.indexed::<Import>(name, None)? {
        if other != cx.key() {
            let message = format!(
                "DiscoveredCluster {other} is already imported as {}; choose another name",
                Quoted(name)
            );
            report.deny("duplicate", DISPLAY_NAME, message);
        }
    }
    Ok(())
}

/// Denies the name of a ManagedCluster that is another cluster.
fn check_managed_cluster(cx: &Context, spec: &Spec, import_begins: bool, report: &mut Report) -> Result<(), Undecided> {
    let name = &spec.display_name;
    let Some(Managed(cluster_id)) = cx.read.get("", name)? else {
        return Ok(());
    };
    if let Some(id) = cluster_id {
        if *id != spec.name {
            let message = format!(
                "ManagedCluster {name} is another cluster, {}; choose another name",
                Quoted(id)
            );
            report.deny("taken", DISPLAY_NAME, message);
        }
    } else if import_begins {
        let message = format!("ManagedCluster {name} exists and has no clusterID; it may be another");
        report.warn(DISPLAY_NAME, message);
    }
    Ok(())
}
