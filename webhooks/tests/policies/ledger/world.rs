//! An API server and two replicas, each of which moves only when it is told to.

use admitd_core::admission::hook::Phase;
use admitd_core::store::{Answer, Answers, Need};
use admitd_webhooks::engine::Engine;
use admitd_webhooks::engine::verdict::Verdict;
use jiff::{SignedDuration, Timestamp};
use proptest::sample::Index;
use serde_json::{Value, json};

use super::action::{Action, Apply, Spec};
use super::api_server::{ApiServer, version};
use super::replica::{HOSTILE, Replica, Without, Write};
use crate::harness::{NOW, Thing, engine, evaluate, thing};

pub const CAP_OF_A_AND_B: i64 = 8;
pub const CAP_OF_A: i64 = 6;
/// A namespace with room for anything.
pub const BUSY: &str = "busy";
/// How long the API server lets a write take.
const WRITE_TIME: SignedDuration = SignedDuration::from_secs(34);

pub struct World {
    without: Without,
    engine: Engine,
    now: Timestamp,
    pub api: ApiServer,
    pub replicas: [Replica; 2],
    pub admitted: Vec<Write>,
    uids: u64,
    /// How often a replica has started, which gives each its identity.
    starts: u64,
}

pub fn pick<T>(index: Index, items: Vec<T>) -> Option<T> {
    let position = index.index(items.len().max(1));
    items.into_iter().nth(position)
}

fn is_honest(write: &Write) -> bool {
    write.object.json["metadata"]["namespace"] != HOSTILE
}

impl World {
    pub fn new(without: Without) -> Self {
        Self::with_config(json!({}), without)
    }

    pub fn with_config(config: Value, without: Without) -> Self {
        let a_and_b = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["a", "b"]}]});
        let mut quotas =
            vec![json!({"is": "quota ops/both", "spec": {"selector": a_and_b, "gpuCount": CAP_OF_A_AND_B}})];
        for (namespace, cap) in [("a", CAP_OF_A), (BUSY, 1000), (HOSTILE, 1000)] {
            quotas.push(
                json!({"is": format!("quota {namespace}/own"), "spec": {"namespaceRef": namespace, "gpuCount": cap}}),
            );
        }
        Self::with_quotas(config, quotas, without)
    }

    pub fn with_quotas(config: Value, quotas: Vec<Value>, without: Without) -> Self {
        let engine = engine(config);
        let mut api = ApiServer::new(engine.view_spec().charges.as_ref().unwrap().sources());
        for quota in quotas {
            api.put(thing(quota));
        }
        let replicas = [0, 1].map(|index| Replica::start(&engine, &api, without, index));
        Self {
            without,
            engine,
            now: NOW,
            api,
            replicas,
            admitted: Vec::new(),
            uids: 0,
            starts: 2,
        }
    }

    /// How many GPUs namespace `a` could still take, by what is really stored.
    pub fn room(&self) -> i64 {
        let shared = CAP_OF_A_AND_B - self.api.gpus_in(&["a", "b"]);
        shared.min(CAP_OF_A - self.api.gpus_in(&["a"]))
    }

    pub fn act(&mut self, replica: usize, action: &Action) {
        match *action {
            Action::Step { answer_is_lost } => self.step(replica, answer_is_lost),
            Action::Apply(ref apply) => self.apply(replica, apply),
            Action::Scale { service, replicas } => self.scale(replica, service, replicas),
            Action::Commit(write) if !self.admitted.is_empty() => self.commit(write.index(self.admitted.len())),
            Action::Commit(_) => {}
            Action::LoseWrite => self.admitted.truncate(self.admitted.len().saturating_sub(1)),
            Action::Watch { source, versions } => {
                let source = source.get(&self.api.events).source;
                self.replicas[replica].watch(&self.api, source, versions, self.now);
            }
            Action::Relist { source } => {
                let source = source.get(&self.api.events).source;
                self.replicas[replica].relist(&self.api, source, self.now);
            }
            Action::Delete(service) => {
                if let Some(service) = pick(service, self.api.all("InferenceService")).cloned() {
                    self.api.delete(&service);
                }
            }
            Action::AddModel => {
                let is = format!("model a/m{}", self.api.events.len());
                self.api
                    .put(thing(json!({"is": is, "spec": {"hardware": {"gpu": {"count": 2}}}})));
            }
            Action::HostileCreate { name_length } => self.create(replica, HOSTILE, &"x".repeat(name_length)),
            Action::HalfAMinute => self.pass_time(SignedDuration::from_secs(31)),
            Action::Crash => {
                self.starts += 1;
                self.replicas[replica] = Replica::start(&self.engine, &self.api, self.without, self.starts);
            }
        }
    }

    pub fn step(&mut self, replica: usize, answer_is_lost: bool) {
        let admitted = self.replicas[replica].step(&mut self.api, self.now, answer_is_lost);
        self.admitted.extend(admitted.into_iter().filter(is_honest));
    }

    /// The steps of a round, to its end unless it has to wait for another replica's turn.
    pub fn round(&mut self, replica: usize) {
        for _ in 0..4 {
            self.step(replica, false);
            if !self.replicas[replica].is_in_a_round() {
                break;
            }
        }
    }

    /// Stores all admitted writes, and lets one replica see everything.
    pub fn commit_and_watch(&mut self, replica: usize) {
        while !self.admitted.is_empty() {
            self.commit(0);
        }
        for source in 0..self.api.sources.len() {
            self.replicas[replica].watch(&self.api, source, u64::MAX, self.now);
        }
    }

    pub fn pass_time(&mut self, duration: SignedDuration) {
        self.now += duration;
        let is_open = |write: &Write| self.now.duration_since(write.started) <= WRITE_TIME;
        self.admitted.retain(is_open);
        for replica in &mut self.replicas {
            replica.retain_waiting(is_open);
        }
    }

    /// Sends the create of a service of one GPU.
    pub fn create(&mut self, replica: usize, namespace: &str, name: &str) {
        let spec = json!({"modelRef": "none", "replicas": 1, "resources": {"gpu": 1}});
        let service = self.with_new_uid(thing(
            json!({"is": format!("service {namespace}/{name}"), "spec": spec}),
        ));
        let review = service.review(None, &Value::Null);
        self.send(replica, &review, service, None);
    }

    pub fn with_new_uid(&mut self, mut object: Thing) -> Thing {
        self.uids += 1;
        object.json["metadata"]["uid"] = self.uids.to_string().into();
        object
    }

    fn apply(&mut self, replica: usize, apply: &Apply) {
        let Apply { namespace, name, .. } = apply;
        let object = thing(match apply.spec {
            Spec::Kserve { gpus } => {
                let model = json!({"resources": {"limits": {"amd.com/gpu": gpus}}});
                json!({"is": format!("isvc {namespace}/s{name}"), "spec": {"predictor": {"model": model}}})
            }
            Spec::LlmKube { replicas, gpus, model } => {
                let models = if *namespace == "a" {
                    self.api.all("Model")
                } else {
                    Vec::new()
                };
                let model = model
                    .and_then(|index| pick(index, models))
                    .map(|model| &model.json["metadata"]["name"]);
                let spec = json!({"modelRef": model, "replicas": replicas, "resources": {"gpu": gpus}});
                json!({"is": format!("service {namespace}/s{name}"), "spec": spec})
            }
        });
        let mut object = self.with_new_uid(object);
        let old = self.api.get(&object).cloned();
        if let Some(old) = &old {
            object.json["metadata"]["uid"] = old.json["metadata"]["uid"].clone();
        }
        let review = object.review(old.as_ref().map(|old| &old.json), &json!({"dryRun": apply.dry_run}));
        self.send(replica, &review, object, old.as_ref().map(version));
    }

    fn scale(&mut self, replica: usize, service: Index, replicas: u8) {
        let mut scalable = self.api.all("InferenceService");
        scalable.retain(|service| service.json["spec"]["replicas"].is_number());
        let Some(old) = pick(service, scalable).cloned() else {
            return;
        };
        let mut object = old.clone();
        object.json["spec"]["replicas"] = replicas.into();
        let mut review = object.review(Some(&old.json), &json!({"subResource": "scale"}));
        for side in ["object", "oldObject"] {
            let scale = &mut review["request"][side];
            scale["spec"] = json!({"replicas": scale["spec"]["replicas"]});
        }
        self.send(replica, &review, object, Some(version(&old)));
    }

    pub fn send(&mut self, replica: usize, review: &Value, object: Thing, base: Option<u64>) {
        let verdict = self.evaluate(replica, review);
        let write = Write {
            object,
            base,
            started: self.now,
        };
        match verdict.reservation {
            Some(reservation) if self.replicas[replica].admit_from_allowance(&reservation, self.now) => {
                self.admitted.extend(Some(write).filter(is_honest));
            }
            Some(reservation) => self.replicas[replica].waiting.push((reservation, write)),
            None if verdict.allowed() && review["request"]["dryRun"] != true => self.admitted.push(write),
            None => {}
        }
    }

    /// The first pass, against the view alone.
    pub fn evaluate(&mut self, replica: usize, review: &Value) -> Verdict {
        let replica = &mut self.replicas[replica];
        let skips_waits = self.without == Without::WaitForScaleBase && review["request"]["subResource"] == "scale";
        let mut answers = Answers::default();
        loop {
            let need = match evaluate(&self.engine, Phase::Validate, review, &replica.view, &answers) {
                Ok(verdict) => return verdict,
                Err(need) => need,
            };
            let (source, version) = match &need {
                Need::Version(source, _) if skips_waits => (source, 0),
                Need::Version(source, version) => (source, *version),
                Need::Object(source, key) => (source, self.api.version_of(source, key).unwrap_or(0)),
                Need::Permission(..) => panic!("the quota is {need}"),
            };
            replica.reach(&self.api, self.api.index_of(source), version, self.now);
            answers.record(need, Ok(Answer::Object(None)));
        }
    }

    fn commit(&mut self, index: usize) {
        let Write { object, base, .. } = self.admitted.swap_remove(index);
        if self.api.get(&object).map(version) == base {
            self.api.put(object);
        }
    }
}
