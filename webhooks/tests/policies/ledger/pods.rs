//! The same cluster, with Deployments, ReplicaSets and Pods whose owners a tenant makes up at will.

use std::collections::BTreeMap;

use admitd_core::k8s::quota_id::QuotaId;
use admitd_quota::amount::Measure;
use admitd_webhooks::view::View;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, TestRunner};
use serde_json::{Value, json};

use super::action::{Action, machinery};
use super::api_server::version;
use super::replica::Without;
use super::seed;
use super::world::{CAP_OF_A, CAP_OF_A_AND_B, World, pick};
use crate::harness::{Thing, thing};

#[derive(Clone, Debug)]
enum Move {
    Machinery(Action),
    /// A create, or with `existing` an update. Without GPUs, no view keeps it.
    Deployment {
        namespace: &'static str,
        existing: Option<Index>,
        replicas: u8,
        gpus: u8,
    },
    ReplicaSet {
        owner: Index,
    },
    /// There are few names, so they are reused.
    Pod {
        namespace: &'static str,
        name: u8,
        owner: Option<Index>,
        gpus: u8,
    },
    Finish(Index),
    Delete(Index),
    Orphan(Index),
}

fn moves(orphans: u32) -> impl Strategy<Value = Vec<(usize, Move)>> {
    let namespace = || select(&["a", "b"][..]);
    let one = prop_oneof![
        72 => machinery().prop_map(Move::Machinery),
        8 => (namespace(), any::<Option<Index>>(), 0..4_u8, 0..3_u8)
            .prop_map(|(namespace, existing, replicas, gpus)| Move::Deployment { namespace, existing, replicas, gpus }),
        3 => any::<Index>().prop_map(|owner| Move::ReplicaSet { owner }),
        20 => (namespace(), 0..8_u8, prop::option::weighted(0.7, any::<Index>()), 1..3_u8)
            .prop_map(|(namespace, name, owner, gpus)| Move::Pod { namespace, name, owner, gpus }),
        1 => any::<Index>().prop_map(Move::Finish),
        3 => any::<Index>().prop_map(Move::Delete),
        orphans => any::<Index>().prop_map(Move::Orphan),
    ];
    prop::collection::vec((0..2_usize, one), 0..400)
}

fn pod_spec(gpus: u8) -> Value {
    json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": gpus}}}]})
}

fn gpus_of(pod_spec: &Value) -> i64 {
    pod_spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]
        .as_i64()
        .unwrap()
}

fn namespace_of(object: &Thing) -> &str {
    object.json["metadata"]["namespace"].as_str().unwrap()
}

fn owned_by(mut object: Thing, owner: &Thing) -> Thing {
    let metadata = &owner.json["metadata"];
    object.json["metadata"]["namespace"] = metadata["namespace"].clone();
    object.json["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "apps/v1", "kind": owner.kind, "name": metadata["name"], "uid": metadata["uid"], "controller": true,
    }]);
    object
}

impl World {
    fn any_of(&self, kinds: &[&str], index: Index) -> Option<Thing> {
        pick(index, kinds.iter().flat_map(|kind| self.api.all(kind)).collect()).cloned()
    }

    fn send_create(&mut self, replica: usize, object: Thing) {
        let mut object = self.with_new_uid(object);
        if object.kind != "Pod" {
            object.json["metadata"]["name"] = object.json["metadata"]["uid"].clone();
        }
        self.send(replica, &object.review(None, &Value::Null), object, None);
    }

    fn make(&mut self, replica: usize, next: &Move) {
        match *next {
            Move::Machinery(ref action) => self.act(replica, action),
            Move::Deployment {
                namespace,
                existing,
                replicas,
                gpus,
            } => {
                let spec = json!({"replicas": replicas, "template": {"spec": pod_spec(gpus)}});
                let Some(old) = existing.and_then(|index| self.any_of(&["Deployment"], index)) else {
                    return self.send_create(
                        replica,
                        thing(json!({"is": format!("deployment {namespace}/x"), "spec": spec})),
                    );
                };
                let mut new = old.clone();
                new.json["spec"] = spec;
                self.send(
                    replica,
                    &new.review(Some(&old.json), &Value::Null),
                    new,
                    Some(version(&old)),
                );
            }
            Move::ReplicaSet { owner } => {
                if let Some(owner) = self.any_of(&["Deployment"], owner) {
                    let link = thing(json!({"is": "replica-set", "spec": {"template": {"spec": pod_spec(1)}}}));
                    self.send_create(replica, owned_by(link, &owner));
                }
            }
            Move::Pod {
                namespace,
                name,
                owner,
                gpus,
            } => {
                let mut pod = thing(json!({"is": format!("pod {namespace}/p{name}"), "spec": pod_spec(gpus)}));
                if let Some(owner) = owner.and_then(|index| self.any_of(&["Deployment", "ReplicaSet"], index)) {
                    pod = owned_by(pod, &owner);
                }
                self.send_create(replica, pod);
            }
            Move::Finish(pod) => self.change_pod(pod, json!({"status": {"phase": "Succeeded"}})),
            Move::Orphan(pod) => self.change_pod(pod, json!({"metadata": {"ownerReferences": null}})),
            Move::Delete(object) => {
                if let Some(object) = self.any_of(&["Pod", "Deployment"], object) {
                    self.api.delete(&object);
                }
            }
        }
    }

    fn change_pod(&mut self, index: Index, patch: Value) {
        if let Some(mut pod) = self.any_of(&["Pod"], index) {
            json_patch::merge(&mut pod.json, &patch);
            self.api.put(pod);
        }
    }

    /// The uid of the root of `pod`, worked out without the code under test.
    fn root_of(&self, pod: &Thing) -> String {
        let mut owners = self.api.all("Deployment");
        owners.extend(self.api.all("ReplicaSet"));
        let mut object = pod;
        while let Some(uid) = object.json["metadata"]["ownerReferences"][0].get("uid") {
            match owners.iter().find(|owner| owner.json["metadata"]["uid"] == *uid) {
                Some(owner) => object = owner,
                None => return pod.json["metadata"]["uid"].to_string(),
            }
        }
        object.json["metadata"]["uid"].to_string()
    }

    /// The used and the running sum of `namespace`, by what is really stored.
    fn sums(&self, namespace: &str) -> Sums {
        let stored = |kind| {
            self.api
                .all(kind)
                .into_iter()
                .filter(|object| namespace_of(object) == namespace)
        };
        let mut roots = BTreeMap::new();
        for pod in stored("Pod").filter(|pod| pod.json["status"].is_null()) {
            *roots.entry(self.root_of(pod)).or_insert(0) += gpus_of(&pod.json["spec"]);
        }
        let running = roots.values().sum();
        for deployment in stored("Deployment") {
            let spec = &deployment.json["spec"];
            let declared = spec["replicas"].as_i64().unwrap() * gpus_of(&spec["template"]["spec"]);
            let charge = roots.entry(deployment.json["metadata"]["uid"].to_string()).or_insert(0);
            *charge = declared.max(*charge);
        }
        Sums {
            used: roots.values().sum(),
            running,
        }
    }

    fn room_by(&self, sum: fn(Sums) -> i64) -> i64 {
        let in_a = sum(self.sums("a"));
        (CAP_OF_A - in_a).min(CAP_OF_A_AND_B - in_a - sum(self.sums("b")))
    }
}

struct Sums {
    used: i64,
    running: i64,
}

fn used_under_own_quota(view: &View) -> u64 {
    let summary = view.usage_view().unwrap().summary(&QuotaId::parse("a/own"));
    summary.unwrap().used[&Measure::Gpus]
}

fn check(without: Without, cases: u32, orphans: u32, sum: fn(Sums) -> i64) -> Result<(), String> {
    let config = Config {
        cases,
        rng_seed: seed(),
        failure_persistence: None,
        max_shrink_iters: if without == Without::Nothing { 2000 } else { 0 },
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&moves(orphans), |moves| {
        let settings = json!({"workloads": ["pods", "deployments.apps"]});
        let mut world = World::with_config(json!({"policies": {"gpu-quota": settings}}), without);
        for (replica, next) in &moves {
            world.make(*replica, next);
            prop_assert!(world.room_by(sum) >= 0, "a quota is overrun");
        }
        // In whatever order its watches have run, a view ends at the true sum.
        world.commit_and_watch(0);
        prop_assert_eq!(
            used_under_own_quota(&world.replicas[0].view) as i64,
            world.sums("a").used
        );
        Ok(())
    });
    outcome.map_err(|failure| failure.to_string())
}

#[test]
fn live_pods_never_pass_a_cap() {
    check(Without::Nothing, 100, 2, |sums| sums.running).unwrap();
}

/// Orphaning a Pod is not checked, and makes it a root beside its old one.
#[test]
fn short_of_orphans_neither_do_the_roots() {
    check(Without::Nothing, 100, 0, |sums| sums.used).unwrap();
}

#[test]
fn without_the_watermark_live_pods_do() {
    let failure = check(Without::Watermark, 3000, 2, |sums| sums.running).unwrap_err();
    assert!(failure.contains("a quota is overrun"), "{failure}");
}
