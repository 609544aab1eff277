use admitd_core::k8s::core::{CONFIG_MAPS, SECRETS};
use admitd_core::k8s::resource::Resource;
use admitd_testkit::objects::{config_map, secret};
use admitd_testkit::{ControlPlane, wait_until};
use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::controller::runtime::{Context, Declaration, Derived, Input, Output, Plan, Stop, Watched};
use crate::kube::{Cluster, Connection};
use crate::telemetry::metrics::Metrics;

#[derive(Debug, Default, Deserialize, Hash)]
struct ConfigMap {}

impl Watched for ConfigMap {
    const RESOURCE: Resource = CONFIG_MAPS;
    const METADATA_ONLY: bool = true;
}

/// Makes a Secret for each ConfigMap, and panics on one that says so.
#[derive(Debug)]
struct Fragile;

impl Reconciler for Fragile {
    fn declare(&self) -> Declaration {
        let secrets = Output::new(&SECRETS, |meta| Some(Unit::object(&meta.namespace, &meta.name)));
        Declaration::default().reads(Input::each::<ConfigMap>()).makes(secrets)
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        if let Some(content) = cx.content_of::<ConfigMap>(&unit.namespace, &unit.name)? {
            assert_ne!(content.get("panic"), "yes", "this panic is part of the test");
            plan.want(Derived::new(SECRETS, &unit.namespace, &unit.name, json!({})));
        }
        Ok(())
    }
}

#[test]
fn a_panic_fails_only_its_own_unit_and_only_until_its_cause_is_gone() {
    let _ = admitd_certs::provider().install_default();
    let plane = ControlPlane::bare();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let connection = Connection {
        kubeconfig: Some(plane.kubeconfig("admitd")),
        context: None,
    };
    let metrics = Arc::new(Metrics::new());
    let environment = Environment {
        cluster: runtime.block_on(Cluster::connect(&connection)).unwrap(),
        namespace: "team".into(),
        metrics: metrics.clone(),
        outside: Default::default(),
    };
    let failing = || {
        metrics
            .reconcile_failing
            .get_or_create(&[("reconciler", "fragile")])
            .get()
    };
    runtime.spawn(run("fragile", Arc::new(Fragile), environment));

    let bad = config_map("team", "bad", json!({"panic": "yes"}));
    plane.create(&bad).ok();
    wait_until("the unit to fail", || failing() == 1);

    plane.create(&config_map("team", "good", json!({}))).ok();
    plane.until_there(&secret("team", "good", json!({})));
    assert_eq!(plane.get(&secret("team", "bad", json!({}))), None);

    plane.patch(&bad, json!({"data": {"panic": "no"}})).ok();
    plane.until_there(&secret("team", "bad", json!({})));
    wait_until("the unit to recover", || failing() == 0);
}
