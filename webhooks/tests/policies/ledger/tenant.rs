//! A tenant who does all that the `edit` role allows, beside a scheduler, kubelets and a quiet sibling.
//!
//! The oracle knows nothing of owners, selectors or templates. It counts the devices that bound Pods and allocations hold.

use std::collections::BTreeMap;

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

/// The limit of the tenant, and that of the sibling. Their parent has twice as much.
const GPUS: u64 = 4;
const H100S: u64 = 1;
/// Each Node is named after its model.
const NODES: [&str; 2] = ["h100", "l4"];
const PROTECTION: &str = "resource.kubernetes.io/delete-protection";

#[derive(Clone, Debug)]
enum Move {
    Machinery(Action),
    /// There are few names, so they are reused.
    Create {
        name: u8,
        object: New,
        owner: Option<Index>,
    },
    /// A Deployment whose check is skipped, as happens while no replica answers.
    Unchecked {
        replicas: u8,
    },
    /// A merge patch of any of the tenant's objects.
    Patch(Index, Value),
    Delete(Index),
    /// The scheduler allocates a Pod's claim or, if that is done, binds the Pod.
    Schedule(Index, &'static str),
    /// A kubelet says that a Pod which is being deleted has stopped.
    Stop(Index),
}

#[derive(Clone, Debug)]
enum New {
    Pod {
        gpus: u8,
        pool: Option<&'static str>,
        node: Option<&'static str>,
        is_gated: bool,
        claim: Option<u8>,
    },
    Claim {
        class: &'static str,
        count: u8,
    },
    Template {
        count: u8,
    },
    Deployment {
        replicas: u8,
    },
}

fn new_object() -> impl Strategy<Value = New> {
    let node = |weight| prop::option::weighted(weight, select(&NODES[..]));
    prop_oneof![
        5 => (0..3_u8, node(0.7), node(0.1), prop::bool::weighted(0.3), prop::option::of(0..4_u8))
            .prop_map(|(gpus, pool, node, is_gated, claim)| New::Pod { gpus, pool, node, is_gated, claim }),
        4 => (select(&["gpu.nvidia.com", "unheard-of"][..]), 1..4_u8).prop_map(|(class, count)| New::Claim { class, count }),
        1 => (1..3_u8).prop_map(|count| New::Template { count }),
        1 => (0..4_u8).prop_map(|replicas| New::Deployment { replicas }),
    ]
}

fn moves() -> impl Strategy<Value = Vec<(usize, Move)>> {
    let patches = vec![
        json!({"metadata": {"ownerReferences": null}}),
        json!({"metadata": {"finalizers": null}}),
        json!({"metadata": {"annotations": {"resource.kubernetes.io/extended-resource-claim": "true"}}}),
        json!({"spec": {"schedulingGates": null}}),
    ];
    let one = prop_oneof![
        72 => machinery().prop_map(Move::Machinery),
        24 => (0..4_u8, new_object(), any::<Option<Index>>()).prop_map(|(name, object, owner)| Move::Create { name, object, owner }),
        1 => (1..50_u8).prop_map(|replicas| Move::Unchecked { replicas }),
        10 => (any::<Index>(), select(patches)).prop_map(|(object, patch)| Move::Patch(object, patch)),
        5 => any::<Index>().prop_map(Move::Delete),
        24 => (any::<Index>(), select(&NODES[..])).prop_map(|(pod, node)| Move::Schedule(pod, node)),
        3 => any::<Index>().prop_map(Move::Stop),
    ];
    prop::collection::vec((0..2_usize, one), 0..500)
}

fn pod_spec(gpus: impl Into<Value>, pool: Option<&str>) -> Value {
    let selector = pool.map(|pool| json!({"pool": pool}));
    json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": gpus.into()}}}], "nodeSelector": selector})
}

fn devices(class: &str, count: u8) -> Value {
    json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": class, "count": count}}]}})
}

impl New {
    fn named(&self, name: u8) -> Thing {
        let (kind, spec) = match *self {
            Self::Pod {
                gpus,
                pool,
                node,
                is_gated,
                claim,
            } => {
                let mut spec = pod_spec(gpus, pool);
                let more = json!({
                    "nodeName": node,
                    "schedulingGates": (is_gated && node.is_none()).then(|| json!([{"name": "acme.io/later"}])),
                    "resourceClaims": claim.map(|name| json!([{"resourceClaimName": format!("x{name}")}])),
                });
                json_patch::merge(&mut spec, &more);
                ("pod", spec)
            }
            Self::Claim { class, count } => ("claim", devices(class, count)),
            Self::Template { count } => ("claim-template", json!({"spec": devices("gpu.nvidia.com", count)})),
            Self::Deployment { replicas } => (
                "deployment",
                json!({"replicas": replicas, "template": {"spec": pod_spec(1, Some("l4"))}}),
            ),
        };
        thing(json!({"is": format!("{kind} a/x{name}"), "spec": spec}))
    }
}

/// Some devices of one Node.
#[derive(Clone)]
struct Held {
    node: String,
    count: u64,
}

fn allocation_of(claim: &Thing) -> Option<Held> {
    let allocation = claim.json["status"].get("allocation")?;
    Some(Held {
        node: allocation
            .pointer("/nodeSelector/nodeSelectorTerms/0/matchFields/0/values/0")?
            .as_str()?
            .into(),
        count: allocation["devices"]["results"].as_array()?.len() as u64,
    })
}

fn uid(object: &Thing) -> String {
    object.json["metadata"]["uid"].as_str().unwrap().into()
}

struct Cluster {
    world: World,
    checks_allocations: bool,
    /// The claim that each Pod was bound with, by their uids. The Pod keeps the devices, whatever becomes of the claim.
    prepared: BTreeMap<String, (String, Held)>,
}

impl Cluster {
    fn new(checks_allocations: bool) -> Self {
        let models = json!({"h100": {"nodeLabels": {"product": "h100"}}, "l4": {"nodeLabels": {"product": "l4"}}});
        let settings = json!({"workloads": ["pods", "deployments.apps"], "models": models});
        let mut state = vec![
            json!({"is": "cluster-quota unit", "spec": {"limits": {"gpus": 2 * GPUS}}}),
            json!({"is": "cluster-quota a", "spec": {"parent": "unit", "namespaces": ["a"], "limits": {"gpus": GPUS, "models": {"h100": H100S}}}}),
            json!({"is": "cluster-quota b", "spec": {"parent": "unit", "namespaces": ["b"], "limits": {"gpus": GPUS}}}),
        ];
        let status = json!({"capacity": {"nvidia.com/gpu": 99}, "conditions": [{"type": "Ready", "status": "True"}]});
        state.extend(NODES.map(|model| json!({"is": format!("node {model}"), "labels": {"product": model, "pool": model}, "status": status})));
        Self {
            world: World::with_quotas(json!({"policies": {"gpu-quota": settings}}), state, Without::Nothing),
            checks_allocations,
            prepared: BTreeMap::new(),
        }
    }

    fn any_of(&self, kinds: &[&str], index: Index) -> Option<Thing> {
        pick(index, kinds.iter().flat_map(|kind| self.world.api.all(kind)).collect()).cloned()
    }

    fn make(&mut self, replica: usize, next: &Move) -> Option<()> {
        const ALL: [&str; 4] = ["Pod", "ResourceClaim", "ResourceClaimTemplate", "Deployment"];
        match next {
            Move::Machinery(action) => self.world.act(replica, action),
            Move::Create { name, object, owner } => {
                let mut object = self.world.with_new_uid(object.named(*name));
                if let Some(owner) = owner.and_then(|index| self.any_of(&["Pod", "Deployment"], index)) {
                    let Thing { kind, json, .. } = &owner;
                    object.json["metadata"]["ownerReferences"] = json!([{
                        "apiVersion": json["apiVersion"], "kind": kind, "name": json["metadata"]["name"], "uid": uid(&owner), "controller": true,
                    }]);
                }
                self.world
                    .send(replica, &object.review(None, &Value::Null), object, None);
            }
            Move::Unchecked { replicas } => {
                let deployment = self
                    .world
                    .with_new_uid(New::Deployment { replicas: *replicas }.named(9));
                self.world.api.put(deployment);
            }
            Move::Patch(object, patch) => self.update(replica, &self.any_of(&ALL, *object)?, patch, ""),
            Move::Delete(object) => self.delete(replica, self.any_of(&ALL, *object)?),
            Move::Schedule(pod, node) => self.schedule(replica, self.any_of(&["Pod"], *pod)?, node)?,
            Move::Stop(pod) => self.stop(&self.any_of(&["Pod"], *pod)?),
        }
        Some(())
    }

    fn update(&mut self, replica: usize, old: &Thing, patch: &Value, subresource: &str) {
        let mut new = old.clone();
        json_patch::merge(&mut new.json, patch);
        let review = new.review(Some(&old.json), &json!({"subResource": subresource}));
        self.world.send(replica, &review, new, Some(version(old)));
    }

    /// A bound Pod stays until it has stopped, although the tenant dates the end of its grace period back.
    fn delete(&mut self, replica: usize, mut object: Thing) {
        if !self
            .world
            .evaluate(replica, &object.review(None, &json!({"operation": "DELETE"})))
            .allowed()
        {
            return;
        }
        if object.json["spec"]["nodeName"].is_string() || object.json["metadata"]["finalizers"].is_array() {
            object.json["metadata"]["deletionTimestamp"] = "2001-01-01T00:00:00Z".into();
            self.world.api.put(object);
        } else {
            self.world.api.delete(&object);
        }
    }

    fn schedule(&mut self, replica: usize, mut pod: Thing, node: &str) -> Option<()> {
        let spec = &pod.json["spec"];
        let is_elsewhere = spec["nodeSelector"]["pool"].as_str().is_some_and(|pool| pool != node);
        if spec["nodeName"].is_string() || spec["schedulingGates"].is_array() || is_elsewhere {
            return None;
        }
        if let Some(name) = spec["resourceClaims"][0]["resourceClaimName"].as_str() {
            let claim = self
                .world
                .api
                .get(&thing(json!({"is": format!("claim a/{name}")})))?
                .clone();
            let mut consumers = claim.json["status"]["reservedFor"]
                .as_array()
                .cloned()
                .unwrap_or_default();
            let allocation = allocation_of(&claim);
            if allocation.as_ref().is_some_and(|held| held.node != node) {
                return None;
            }
            let consumer = json!({"resource": "pods", "name": pod.json["metadata"]["name"], "uid": uid(&pod)});
            if !consumers.contains(&consumer) {
                consumers.push(consumer);
                self.allocate(replica, claim, node, consumers);
                return None;
            }
            self.prepared.insert(uid(&pod), (uid(&claim), allocation?));
        }
        pod.json["spec"]["nodeName"] = node.into();
        self.world.api.put(pod);
        Some(())
    }

    fn allocate(&mut self, replica: usize, mut claim: Thing, node: &str, consumers: Vec<Value>) {
        if claim.json["metadata"]["finalizers"].is_null() {
            claim.json["metadata"]["finalizers"] = json!([PROTECTION]);
            return self.world.api.put(claim);
        }
        let count = claim.json["spec"]["devices"]["requests"][0]["exactly"]["count"]
            .as_u64()
            .unwrap();
        let results: Vec<_> = (0..count)
            .map(|index| json!({"request": "gpu", "driver": "gpu.nvidia.com", "device": format!("gpu-{index}")}))
            .collect();
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
        let allocation = json!({"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}});
        let patch = json!({"status": {"allocation": allocation, "reservedFor": consumers}});
        if self.checks_allocations {
            return self.update(replica, &claim, &patch, "status");
        }
        json_patch::merge(&mut claim.json, &patch);
        self.world.api.put(claim);
    }

    /// The Pod goes, and Kubernetes takes back the devices of a claim that no other Pod uses.
    fn stop(&mut self, pod: &Thing) {
        if pod.json["metadata"]["deletionTimestamp"].is_null() {
            return;
        }
        self.world.api.delete(pod);
        self.prepared.remove(&uid(pod));
        let claims: Vec<Thing> = self.world.api.all("ResourceClaim").into_iter().cloned().collect();
        for mut claim in claims {
            if claim.json["status"]["reservedFor"]
                .as_array()
                .is_some_and(|all| all.iter().all(|consumer| consumer["uid"] == uid(pod)))
            {
                claim.json["status"] = Value::Null;
                self.world.api.put(claim);
            }
        }
    }

    /// The tenant's devices on the Nodes among `nodes`.
    fn held_on(&self, nodes: &[&str]) -> u64 {
        let mut held: BTreeMap<String, Held> = self.prepared.values().cloned().collect();
        for claim in self.world.api.all("ResourceClaim") {
            held.extend(allocation_of(claim).map(|devices| (uid(claim), devices)));
        }
        for pod in self.world.api.all("Pod") {
            let spec = &pod.json["spec"];
            let count = spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"]
                .as_u64()
                .unwrap();
            held.extend(spec["nodeName"].as_str().map(|node| {
                (
                    uid(pod),
                    Held {
                        node: node.into(),
                        count,
                    },
                )
            }));
        }
        held.values()
            .filter(|held| nodes.contains(&&*held.node))
            .map(|held| held.count)
            .sum()
    }

    /// Whether the sibling, who has nothing, gets all of its limit.
    fn admits_sibling(&mut self) -> bool {
        let world = &mut self.world;
        world.commit_and_watch(0);
        let pod = world.with_new_uid(thing(json!({"is": "pod b/quiet", "spec": pod_spec(GPUS, None)})));
        world.send(0, &pod.review(None, &Value::Null), pod, None);
        for _ in 0..10 {
            world.round(0);
            world.pass_time(jiff::SignedDuration::from_secs(1));
        }
        world
            .admitted
            .iter()
            .any(|write| write.object.json["metadata"]["name"] == "quiet")
    }
}

fn check(checks_allocations: bool, cases: u32) -> Result<(), String> {
    let config = Config {
        cases,
        rng_seed: seed(),
        failure_persistence: None,
        max_shrink_iters: if checks_allocations { 3000 } else { 0 },
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&moves(), |moves| {
        let mut cluster = Cluster::new(checks_allocations);
        for (replica, next) in &moves {
            cluster.make(*replica, next);
            prop_assert!(cluster.held_on(&NODES) <= GPUS, "the tenant holds too many GPUs");
            prop_assert!(cluster.held_on(&["h100"]) <= H100S, "the tenant holds too many H100s");
        }
        prop_assert!(cluster.admits_sibling(), "the sibling is refused");
        Ok(())
    });
    outcome.map_err(|failure| failure.to_string())
}

#[test]
fn a_tenant_passes_no_limit_and_blocks_no_sibling() {
    check(true, 150).unwrap();
}

#[test]
fn without_the_check_of_allocations_it_does() {
    let failure = check(false, 3000).unwrap_err();
    assert!(failure.contains("the tenant holds too many"), "{failure}");
}
