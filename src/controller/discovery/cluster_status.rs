//! The `cluster-status` reconciler.

use admitd_webhooks::k8s::object::{DecodeError, Object};
use admitd_webhooks::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::clusters::DISCOVERED;
use crate::controller::Builtin;
use crate::controller::runtime::conditions::Conditions;
use crate::controller::runtime::{Context, Declaration, Input, Plan, Reconciler, Stop, Unit, Watched};
use crate::kube::Change;
use crate::kube::permission::Permission;

/// Keeps the conditions Available and Managed on each DiscoveredCluster.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterStatus {}

impl Builtin for ClusterStatus {
    const ID: &str = "cluster-status";
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Cluster {
    status: String,
    activity_timestamp: Option<String>,
    is_managed_cluster: bool,
    #[serde(skip)]
    conditions: Conditions,
}

impl Watched for Cluster {
    const RESOURCE: Resource = DISCOVERED;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        Ok(Self {
            conditions: object.status()?,
            ..object.spec()?
        })
    }
}

impl Reconciler for ClusterStatus {
    fn declare(&self) -> Declaration {
        Declaration::default()
            .reads(Input::each::<Cluster>())
            .needs(Permission::new(&DISCOVERED, &["patch"]).on_subresource("status"))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Some(cluster) = cx.get::<Cluster>(&unit.namespace, &unit.name)? else {
            return Ok(());
        };
        let last = cluster
            .activity_timestamp
            .as_ref()
            .map(|at| format!("; its last telemetry is from {at}"))
            .unwrap_or_default();
        let available = match cluster.status.as_str() {
            "Active" => ("True", "RecentTelemetry", format!("The cluster is active{last}")),
            _ => ("False", "StaleTelemetry", format!("The cluster is not active{last}")),
        };
        let managed = match cluster.is_managed_cluster {
            true => (
                "True",
                "ImportedAsManagedCluster",
                "The cluster is managed by this hub".into(),
            ),
            false => ("False", "NotImported", "The cluster has not been imported".into()),
        };
        let mut wanted = cluster.conditions.clone();
        for (name, (status, reason, message)) in [("Available", available), ("Managed", managed)] {
            wanted.set(name, status, reason, &message, &cluster.meta, cx.now);
        }
        if wanted != cluster.conditions {
            plan.edit(cluster, "status", Change::Merge, json!({"status": wanted}));
        }
        Ok(())
    }
}
