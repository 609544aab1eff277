//! The `cluster-status` reconciler.

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::clusters::DISCOVERED;
use crate::controller::runtime::conditions::Conditions;
use crate::controller::runtime::{Builtin, Context, Declaration, Input, Item, Plan, Reconciler, Stop, Unit, Watched};
use crate::kube::Change;
use crate::kube::permission::Permission;

/// Keeps the conditions Available and Managed on each DiscoveredCluster.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[derive(PartialEq)]
pub struct ClusterStatus {}

impl Builtin for ClusterStatus {
    const ID: &str = "cluster-status";
}

#[derive(Debug, Default, Hash, Deserialize)]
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
        let conditions = object.status()?;
        let spec: Self = object.spec()?;
        Ok(Self { conditions, ..spec })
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
        let mut wanted = cluster.conditions.clone();
        set_available(&mut wanted, cluster, cx.now);
        set_managed(&mut wanted, cluster, cx.now);
        if wanted != cluster.conditions {
            plan.edit(cluster, "status", Change::Merge, json!({"status": wanted}));
        }
        Ok(())
    }
}

fn set_available(conditions: &mut Conditions, cluster: &Item<Cluster>, now: Timestamp) {
    let telemetry = match &cluster.activity_timestamp {
        Some(at) => format!("; its last telemetry is from {at}"),
        None => String::new(),
    };
    if cluster.status == "Active" {
        let message = format!("The cluster is active{telemetry}");
        conditions.set("Available", "True", "RecentTelemetry", &message, &cluster.meta, now);
    } else {
        let message = format!("The cluster is not active{telemetry}");
        conditions.set("Available", "False", "StaleTelemetry", &message, &cluster.meta, now);
    }
}

fn set_managed(conditions: &mut Conditions, cluster: &Item<Cluster>, now: Timestamp) {
    let meta = &cluster.meta;
    if cluster.is_managed_cluster {
        let message = "The cluster is managed by this hub";
        conditions.set("Managed", "True", "ImportedAsManagedCluster", message, meta, now);
    } else {
        let message = "The cluster has not been imported";
        conditions.set("Managed", "False", "NotImported", message, meta, now);
    }
}
