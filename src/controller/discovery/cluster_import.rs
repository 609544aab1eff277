//! The `cluster-import` reconciler. It only ever creates: an import is undone on the hub, not here.

mod hosted;
mod import;
mod resources;

use std::time::Duration;

use admitd_core::k8s::core::SECRETS;
use admitd_core::store::{Namespace, Projection};
use admitd_webhooks::policy::builtin::discovery::cluster_import::{DETACHED, is_detached};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::import::Import;
use self::resources::{
    ADDON_CONFIGS, ADDONS, CLUSTER_SETS, KLUSTERLET_CONFIGS, KLUSTERLET_CRD, KlusterletCrd, MANAGED_CLUSTERS,
    PLACEMENTS, REGISTRATIONS, SET_BINDINGS,
};
use super::clusters::{DISCOVERED, Discovered, IMPORTED_AS, IS_MANAGED, ManagedCluster};
use crate::controller::runtime::{Builtin, Context, Declaration, Input, Item, Plan, Reconciler, Stop, Unit};
use crate::kube::Change;
use crate::kube::permission::Permission;

/// What an import waits for is not all watched.
const RECHECK: Duration = Duration::from_secs(15);

/// Imports flagged DiscoveredClusters into the hub, and notes when they are managed or detached.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[derive(PartialEq)]
pub struct ClusterImport {
    /// Where the Placement for hosted control planes goes. Default: admitd's namespace.
    hub_namespace: String,
}

impl Builtin for ClusterImport {
    const ID: &str = "cluster-import";
}

impl Reconciler for ClusterImport {
    fn declare(&self) -> Declaration {
        let made = [
            Namespace::RESOURCE,
            SECRETS,
            MANAGED_CLUSTERS,
            SET_BINDINGS,
            PLACEMENTS,
            ADDON_CONFIGS,
            KLUSTERLET_CONFIGS,
        ];
        let mut declaration = Declaration::default();
        for resource in &made {
            declaration = declaration.needs(Permission::new(resource, &["get", "create"]));
        }
        declaration
            .reads(Input::each::<Discovered>())
            .reads(Input::of::<ManagedCluster>())
            .reads(Input::of::<KlusterletCrd>().named(KLUSTERLET_CRD))
            .needs(Permission::new(&DISCOVERED, &["patch"]))
            .needs(Permission::new(&ADDONS, &["get", "patch"]))
            // The hub's own webhooks ask for these.
            .needs(Permission::new(&REGISTRATIONS, &["update"]).on_subresource("accept"))
            .needs(Permission::new(&CLUSTER_SETS, &["create"]).on_subresource("bind"))
            .needs(Permission::new(&CLUSTER_SETS, &["create"]).on_subresource("join"))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Some(cluster) = cx.get::<Discovered>(&unit.namespace, &unit.name)? else {
            return Ok(());
        };
        let state = State::of(cluster, cx)?;
        if let Some(patch) = state.patch(cluster) {
            plan.edit(cluster, "", Change::Merge, patch);
            return Ok(());
        }
        if state.is_managed || !may_import(cluster) {
            return Ok(());
        }
        plan.requeue_after(RECHECK);
        let hub_namespace = if self.hub_namespace.is_empty() {
            cx.own_namespace()
        } else {
            &self.hub_namespace
        };
        Import::new(cluster, hub_namespace).plan(cx, plan)
    }
}

fn may_import(cluster: &Item<Discovered>) -> bool {
    if !cluster.spec.import_as_managed_cluster || is_detached(&cluster.meta) || !cluster.is_live() {
        return false;
    }
    cluster.spec.faults(&cluster.meta.namespace).next().is_none()
}

/// What a DiscoveredCluster should say about its ManagedCluster.
struct State<'a> {
    is_managed: bool,
    /// It is flagged for import, but its ManagedCluster has gone or is going.
    detaches: bool,
    /// The value of [`IMPORTED_AS`].
    imported_as: Option<&'a str>,
}

impl<'a> State<'a> {
    fn of(cluster: &'a Item<Discovered>, cx: &Context<'a>) -> Result<Self, Stop> {
        let mut related = cx.indexed::<ManagedCluster>(&cluster.spec.name, None)?;
        let is_managed = !related.is_empty();
        // One that has not joined has no ID yet.
        related.extend(cx.get::<ManagedCluster>("", &cluster.spec.display_name)?);
        related.extend(cx.get::<ManagedCluster>("", &cluster.meta.name)?);

        let noted = cluster.meta.annotation(IMPORTED_AS);
        let has_vanished = match noted {
            Some(name) => !managed_cluster_exists(name, cx)?,
            None => false,
        };
        let is_being_deleted = related.iter().any(|managed| !managed.is_live());
        let has_left = cluster.is_managed_cluster && !is_managed;
        let is_lost = has_vanished || is_being_deleted || has_left;

        let is_flagged = cluster.spec.import_as_managed_cluster;
        let imported_as = if is_flagged && !is_lost {
            noted.or(related.first().map(|managed| managed.meta.name.as_str()))
        } else {
            None
        };
        Ok(Self {
            is_managed,
            detaches: is_flagged && is_lost,
            imported_as,
        })
    }

    /// The merge patch that makes `cluster` say so, unless it does.
    fn patch(&self, cluster: &Item<Discovered>) -> Option<Value> {
        let label = self.is_managed.then_some("true");
        let is_current = !self.detaches
            && cluster.is_managed_cluster == self.is_managed
            && cluster.meta.label(IS_MANAGED) == label
            && cluster.meta.annotation(IMPORTED_AS) == self.imported_as;
        if is_current {
            return None;
        }
        let mut patch = json!({
            "metadata": {"labels": {IS_MANAGED: label}, "annotations": {IMPORTED_AS: self.imported_as}},
            "spec": {IS_MANAGED: self.is_managed},
        });
        if self.detaches {
            patch["metadata"]["annotations"][DETACHED] = "true".into();
            patch["spec"]["importAsManagedCluster"] = false.into();
        }
        Some(patch)
    }
}

fn managed_cluster_exists(name: &str, cx: &Context) -> Result<bool, Stop> {
    if cx.get::<ManagedCluster>("", name)?.is_some() {
        return Ok(true);
    }
    // The watch may not show one that we have just made.
    Ok(cx.object(MANAGED_CLUSTERS, "", name)?.is_some())
}
