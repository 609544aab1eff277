//! The same cluster, with two GPU models and a tree of quotas that have guarantees.

use admitd_core::k8s::quota_id::QuotaId;
use admitd_quota::amount::Measure;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, TestRunner};
use serde_json::{Value, json};

use super::action::{Action, machinery};
use super::api_server::version;
use super::replica::Without;
use super::seed;
use super::world::{World, pick};
use crate::harness::{Thing, thing};

/// Its numbers are of GPUs, and of H100s. One that has no children covers the namespace of its name.
struct Quota {
    name: &'static str,
    parent: &'static str,
    limits: [i64; 2],
    guaranteed: [i64; 2],
}

const fn quota(name: &'static str, parent: &'static str, limits: [i64; 2], guaranteed: [i64; 2]) -> Quota {
    Quota {
        name,
        parent,
        limits,
        guaranteed,
    }
}

const TREE: [Quota; 5] = [
    quota("company", "", [12, 6], [0, 0]),
    quota("unit", "company", [9, 5], [0, 0]),
    quota("a", "unit", [8, 4], [0, 0]),
    quota("b", "unit", [8, 4], [3, 2]),
    quota("c", "company", [8, 4], [4, 1]),
];
const TEAMS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
enum Move {
    Machinery(Action),
    /// A bare Pod if it has one replica, else a Deployment. With `existing`, an update of a Deployment.
    Write {
        team: &'static str,
        existing: Option<Index>,
        replicas: u8,
        pinned_to: Option<&'static str>,
    },
    Delete(Index),
}

fn moves() -> impl Strategy<Value = Vec<(usize, Move)>> {
    let pins = select(&[None, Some("h100"), Some("l4"), Some("l4")][..]);
    let one = prop_oneof![
        72 => machinery().prop_map(Move::Machinery),
        30 => (select(&TEAMS[..]), any::<Option<Index>>(), 0..4_u8, pins)
            .prop_map(|(team, existing, replicas, pinned_to)| Move::Write { team, existing, replicas, pinned_to }),
        3 => any::<Index>().prop_map(Move::Delete),
    ];
    prop::collection::vec((0..2_usize, one), 0..300)
}

fn world(without: Without) -> World {
    let model = |name| json!({"nodeLabels": {"product": name}});
    let settings =
        json!({"workloads": ["pods", "deployments.apps"], "models": {"h100": model("h100"), "l4": model("l4")}});
    let amount = |[gpus, h100]: [i64; 2]| json!({"gpus": gpus, "models": {"h100": h100}});
    let manifest = |quota: &Quota| {
        let spec = json!({
            "parent": quota.parent, "namespaces": [quota.name], "limits": amount(quota.limits), "guaranteed": amount(quota.guaranteed),
        });
        json!({"is": format!("cluster-quota {}", quota.name), "spec": spec})
    };
    let quotas = TREE.iter().map(manifest).collect();
    World::with_quotas(json!({"policies": {"gpu-quota": settings}}), quotas, without)
}

pub fn workload(team: &str, replicas: u8, pinned_to: Option<&str>) -> Thing {
    let selector = pinned_to.map(|model| json!({"product": model}));
    let pod = json!({"nodeSelector": selector, "containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]});
    thing(match replicas {
        1 => json!({"is": format!("pod {team}/x"), "spec": pod}),
        _ => json!({"is": format!("deployment {team}/x"), "spec": {"replicas": replicas, "template": {"spec": pod}}}),
    })
}

impl World {
    fn make_in_tree(&mut self, replica: usize, next: &Move) {
        match *next {
            Move::Machinery(ref action) => self.act(replica, action),
            Move::Write {
                team,
                existing,
                replicas,
                pinned_to,
            } => {
                let mut new = workload(team, replicas, pinned_to);
                let old = existing
                    .and_then(|index| pick(index, self.api.all("Deployment")))
                    .cloned();
                let Some(old) = old.filter(|old| old.kind == new.kind) else {
                    return self.create_workload(replica, new);
                };
                new.json["metadata"] = old.json["metadata"].clone();
                self.send(
                    replica,
                    &new.review(Some(&old.json), &Value::Null),
                    new,
                    Some(version(&old)),
                );
            }
            Move::Delete(index) => {
                if let Some(object) = pick(index, self.workloads()).cloned() {
                    self.api.delete(&object);
                }
            }
        }
    }

    pub fn create_workload(&mut self, replica: usize, object: Thing) {
        let mut object = self.with_new_uid(object);
        object.json["metadata"]["name"] = object.json["metadata"]["uid"].clone();
        self.send(replica, &object.review(None, &Value::Null), object, None);
    }

    pub fn workloads(&self) -> Vec<&Thing> {
        [self.api.all("Pod"), self.api.all("Deployment")].concat()
    }

    /// What is really stored in `team`, worked out without the code under test.
    pub fn used_by(&self, team: &str) -> [i64; 2] {
        let mut used = [0, 0];
        for object in self
            .workloads()
            .iter()
            .filter(|object| object.json["metadata"]["namespace"] == team)
        {
            let spec = &object.json["spec"];
            let pod = spec["template"].get("spec").unwrap_or(spec);
            let gpus = spec["replicas"].as_i64().unwrap_or(1);
            used[0] += gpus;
            used[1] += if pod["nodeSelector"]["product"] == "l4" {
                0
            } else {
                gpus
            };
        }
        used
    }

    fn held(&self, quota: &Quota, measure: usize) -> i64 {
        let children = TREE.iter().filter(|child| child.parent == quota.name);
        let for_children: i64 = children
            .map(|child| self.held(child, measure).max(child.guaranteed[measure]))
            .sum();
        self.used_by(quota.name)[measure] + for_children
    }

    /// Sends more Pods than there is room for, to both replicas at once.
    fn burst(&mut self, team: &str, model: &str) {
        for index in 0..10 {
            self.create_workload(index % 2, workload(team, 1, Some(model)));
        }
        for _ in 0..3 {
            for replica in [0, 1, 1, 0, 0, 1] {
                self.step(replica, false);
            }
            self.commit_and_watch(0);
            self.commit_and_watch(1);
        }
    }

    fn is_within_limits(&self) -> bool {
        TREE.iter().all(|quota| {
            [0, 1]
                .iter()
                .all(|&measure| self.held(quota, measure) <= quota.limits[measure])
        })
    }
}

fn check(without: Without, cases: u32) -> Result<(), String> {
    let config = Config {
        cases,
        rng_seed: seed(),
        failure_persistence: None,
        max_shrink_iters: if without == Without::Nothing { 2000 } else { 0 },
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&moves(), |moves| {
        let mut world = world(without);
        for (replica, next) in &moves {
            world.make_in_tree(*replica, next);
            prop_assert!(world.is_within_limits(), "a quota is overrun");
        }
        super::settle(&mut world);
        // The team without a guarantee takes all that it can, and the others must still get theirs.
        for team in TEAMS {
            let summary = world.replicas[0]
                .view
                .usage_view()
                .unwrap()
                .summary(&QuotaId::parse(team))
                .unwrap();
            let available = summary.available[&Measure::Model("h100".into())] as i64;
            let before = world.used_by(team)[1];
            world.burst(team, "h100");
            prop_assert_eq!(
                world.used_by(team)[1] - before,
                available,
                "{} does not get what is available",
                team
            );
            world.burst(team, "l4");
            prop_assert!(world.is_within_limits(), "a quota is overrun");
        }
        for quota in &TREE {
            prop_assert!(
                world.used_by(quota.name)[0] >= quota.guaranteed[0],
                "{} lacks its guarantee",
                quota.name
            );
        }
        Ok(())
    });
    outcome.map_err(|failure| failure.to_string())
}

#[test]
fn no_order_of_events_overruns_a_limit_or_takes_a_guarantee() {
    check(Without::Nothing, 40).unwrap();
}

#[test]
fn without_models_in_the_ledger_one_does() {
    let failure = check(Without::ModelsInEntries, 300).unwrap_err();
    assert!(
        failure.contains("a quota is overrun") || failure.contains("what is available"),
        "{failure}"
    );
}
