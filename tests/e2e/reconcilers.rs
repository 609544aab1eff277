//! The reconcilers, and the rules that they all keep.

mod clusters;
pub mod discovery;
mod engine;
pub mod gateways;
mod keda;
pub mod model_registry;
mod monitoring;
mod namespaces;
pub mod nim;
mod port_discovery;
mod ray_tls;
mod routes;
mod service_accounts;
mod size;
mod unreadable;
mod wandb;

use std::ops::Deref;

use admitd_testkit::objects::With;
use admitd_testkit::{Admitd, ControlPlane, Launch, wait_until};
use serde_json::{Value, json};

/// A cluster with one reconciler under test. It dereferences to the cluster.
struct Rig {
    admitd: Admitd,
    plane: ControlPlane,
    launch: Launch,
    id: &'static str,
}

impl Deref for Rig {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

impl Rig {
    /// With no webhooks.
    fn start(id: &'static str, settings: Value) -> Self {
        let config = json!({"defaultMode": "off", "reconcilers": {id: settings.with(json!({"enabled": true}))}});
        Self::with(id, ControlPlane::start(), crate::launch().config(config))
    }

    /// With the webhooks and the reconcilers that are on by default.
    fn guarded(id: &'static str) -> Self {
        let launch = crate::launch()
            .config(json!({"policies": {"ray-tls": {"image": "sh"}}}))
            .registering();
        let rig = Self::with(id, ControlPlane::start(), launch);
        Admitd::await_calls(&[&rig.admitd], &rig);
        rig
    }

    fn with(id: &'static str, plane: ControlPlane, launch: Launch) -> Self {
        plane.create(&admitd_testkit::objects::namespace("admitd-system"));
        let launch = launch.kubeconfig(&plane.kubeconfig("admitd"));
        Self {
            admitd: launch.start(),
            plane,
            launch,
            id,
        }
    }

    fn passes(&self) -> f64 {
        self.admitd
            .metric("admitd_reconcile_passes_total", &[("reconciler", self.id)])
    }

    /// Waits until there have been more than `passes` passes, and none is due.
    fn settle_after(&self, passes: f64) {
        let gauge = |name| self.admitd.metric(name, &[("reconciler", self.id)]);
        wait_until("a quiet moment", || {
            self.passes() > passes && gauge("admitd_reconcile_synced") == 1.0 && gauge("admitd_reconcile_active") == 0.0
        });
    }

    /// Runs `change`, and waits until the reconciler has dealt with it.
    fn after(&self, change: impl FnOnce()) {
        let passes = self.passes();
        change();
        self.settle_after(passes);
    }

    /// Stops admitd, runs `meanwhile`, and waits for a new one to have been over everything.
    fn restart(&mut self, meanwhile: impl FnOnce(&ControlPlane)) {
        self.admitd.stop();
        meanwhile(&self.plane);
        self.admitd = self.launch.start();
        self.settle_after(0.0);
    }

    #[track_caller]
    fn assert_restart_writes_nothing(&mut self) {
        self.settle_after(0.0);
        let mut before = 0;
        self.restart(|plane| before = plane.writes().len());
        assert_eq!(self.writes()[before..], []);
    }

    /// A restart writes nothing; `derived` comes back when deleted; a foreign one of its name is left.
    #[track_caller]
    fn assert_common_rules(&mut self, derived: &Value) {
        let first = self.until_there(derived);
        self.assert_restart_writes_nothing();
        self.delete(derived).ok();
        let second = self.until(derived, |again| again["metadata"]["uid"] != first["metadata"]["uid"]);

        let mut foreign = second
            .with(json!({"metadata": null}))
            .with(json!({"metadata": derived["metadata"]}));
        self.restart(|plane| {
            plane.delete(derived).ok();
            foreign = plane.create(&foreign).ok();
        });
        assert_eq!(self.get(derived), Some(foreign));
    }
}

/// One value of a Secret.
fn secret_value(secret: &Value, key: &str) -> String {
    crate::decoded(&secret["data"][key])
}

fn keys(object: &Value) -> Vec<&str> {
    let Some(data) = object["data"].as_object() else {
        return Vec::new();
    };
    data.keys().map(String::as_str).collect()
}

#[track_caller]
fn assert_controlled_by(object: &Value, owner: &Value) {
    let reference = json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
        "blockOwnerDeletion": true,
    });
    assert_eq!(object["metadata"]["ownerReferences"], json!([reference]));
}
