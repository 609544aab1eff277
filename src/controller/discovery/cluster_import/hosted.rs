//! Placing the hub's add-ons on hosted control planes.

use admitd_core::k8s::json::{push, slot};
use serde_json::{Value, json};

use super::resources::{ADDON, ADDON_CONFIGS, ADDONS, PLACEMENTS, SET_BINDINGS};
use crate::controller::runtime::{Context, Derived, Plan, Reference, Stop};

/// The `spec.type` of a hosted control plane, and its ManagedCluster's value of [`HCP_LABEL`].
pub const HCP: &str = "MultiClusterEngineHCP";
pub const HCP_LABEL: &str = "hypershift.open-cluster-management.io/discovery-type";

const PLACEMENT: &str = "default";
const ADDON_CONFIG: &str = "addon-ns-config";

/// Plans the Placement in `namespace`, and has the add-ons use it. False while one of them is missing.
pub fn prepare_hub(namespace: &str, cx: &Context, plan: &mut Plan) -> Result<bool, Stop> {
    let binding = json!({"spec": {"clusterSet": "default"}});
    plan.create(Derived::new(SET_BINDINGS, namespace, "default", binding));

    let selector = json!({"matchExpressions": [{"key": HCP_LABEL, "operator": "In", "values": [HCP]}]});
    let placement = json!({"spec": {
        "decisionStrategy": {"groupStrategy": {"clustersPerDecisionGroup": "100%"}},
        "predicates": [{"requiredClusterSelector": {"labelSelector": selector}}],
    }});
    plan.create(Derived::new(PLACEMENTS, namespace, PLACEMENT, placement));

    let config = json!({"spec": {"agentInstallNamespace": "open-cluster-management-discovered-hcp"}});
    plan.create(Derived::new(ADDON_CONFIGS, namespace, ADDON_CONFIG, config));

    for name in ["cluster-proxy", "managed-serviceaccount", "work-manager"] {
        let Some(addon) = cx.object(ADDONS, "", name)? else {
            return Ok(false);
        };
        let stored = &addon.spec["installStrategy"];
        let wanted = with_our_placement(stored.clone(), namespace);
        if wanted != *stored {
            let patch = json!({
                "metadata": {"resourceVersion": addon.meta.resource_version},
                "spec": {"installStrategy": wanted},
            });
            plan.patch(Reference::to(ADDONS, &addon.meta), patch);
        }
    }
    Ok(true)
}

fn with_our_placement(mut strategy: Value, namespace: &str) -> Value {
    *slot(&mut strategy, &["type"]) = "Placements".into();
    let mut placements = strategy["placements"].as_array().into_iter().flatten();
    let is_listed = placements.any(|placement| placement["name"] == PLACEMENT && placement["namespace"] == namespace);
    if !is_listed {
        let config = json!({
            "group": ADDON,
            "resource": ADDON_CONFIGS.plural,
            "name": ADDON_CONFIG,
            "namespace": namespace,
        });
        let placement = json!({"name": PLACEMENT, "namespace": namespace, "configs": [config]});
        push(&mut strategy, &["placements"], placement);
    }
    strategy
}
