//! The `cluster-import` policy.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::admission::hook::Hook;
use crate::admission::violation::Violation;
use crate::k8s::names::{MAX_LABEL, has_dns_label_form};
use crate::k8s::object::{DecodeError, Meta, Object};
use crate::k8s::resource::Resource;
use crate::k8s::text::Quoted;
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::view::{Projection, Undecided};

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
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Spec {
    /// The cluster's ID.
    pub name: String,
    pub display_name: String,
    pub r#type: String,
    pub import_as_managed_cluster: bool,
    pub credential: Credential,
}

/// The Secret by which a cluster was discovered.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Credential {
    pub name: String,
    pub namespace: String,
}

impl Spec {
    fn type_fault(&self) -> Option<Violation> {
        (!["ROSA", "MultiClusterEngineHCP"].contains(&self.r#type.as_str())).then(|| {
            let message = format!(
                "a cluster of type {} cannot be imported, only ROSA and MultiClusterEngineHCP; unset importAsManagedCluster",
                Quoted(&self.r#type)
            );
            Violation::new("type", "spec.type", message)
        })
    }

    fn name_fault(&self) -> Option<Violation> {
        let (name, length) = (Quoted(&self.display_name), self.display_name.chars().count());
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
        (!namespace.is_empty() && namespace != own).then(|| {
            let message = format!(
                "the import would copy a Secret from {}; use one of this namespace",
                Quoted(namespace)
            );
            Violation::new("other-namespace", "spec.credential.namespace", message)
        })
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
        Ok(Self(
            (spec.import_as_managed_cluster && !object.meta.terminating()).then_some(spec.display_name),
        ))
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
        let old = cx.old_spec::<Spec>().filter(|old| old.import_as_managed_cluster);
        let changed = |differs: fn(&Spec, &Spec) -> bool| old.as_ref().is_none_or(|old| differs(old, &spec));
        let (name, renamed) = (&spec.display_name, changed(|a, b| a.display_name != b.display_name));

        report.deny_all(spec.type_fault().filter(|_| changed(|a, b| a.r#type != b.r#type)));
        if renamed {
            report.deny_all(spec.name_fault());
            for (other, _) in cx
                .read
                .indexed::<Import>(name, None)?
                .iter()
                .filter(|(other, _)| *other != cx.key())
            {
                let message = format!(
                    "DiscoveredCluster {other} is already imported as {}; choose another name",
                    Quoted(name)
                );
                report.deny("duplicate", DISPLAY_NAME, message);
            }
        }
        if renamed || changed(|a, b| a.name != b.name) {
            match cx.read.get::<Managed>("", name)? {
                Some(Managed(Some(id))) if *id != spec.name => {
                    let message = format!(
                        "ManagedCluster {name} is another cluster, {}; choose another name",
                        Quoted(id)
                    );
                    report.deny("taken", DISPLAY_NAME, message);
                }
                Some(Managed(None)) if old.is_none() => {
                    report.warn(
                        DISPLAY_NAME,
                        format!("ManagedCluster {name} exists and has no clusterID; it may be another"),
                    );
                }
                _ => {}
            }
        }
        report.deny_all(
            spec.credential_fault(cx.namespace)
                .filter(|_| changed(|a, b| a.credential != b.credential)),
        );
        if old.is_none() && is_detached(&cx.object.meta) {
            report.warn(
                format!("metadata.annotations[{DETACHED}]"),
                "nothing is imported until you remove it",
            );
        }
        Ok(())
    }
}
