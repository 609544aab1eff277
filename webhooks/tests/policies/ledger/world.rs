//! An API server, a ledger and two replicas, each of which moves only when it is told to.

use std::collections::BTreeMap;

use admitd_webhooks::admission::hook::Phase;
use admitd_webhooks::engine::Engine;
use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::quota::Claim;
use admitd_webhooks::quota::ledger::{Ledger, Outcome, Step};
use admitd_webhooks::view::{Answers, Feed, Need, Source, Update, View};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::{NOW, Thing, engine, evaluate, thing};

/// One quota covers both namespaces, and another only the first.
const CAPS: [(&[&str], i64); 2] = [(&["a", "b"], 8), (&["a"], 6)];
const WRITE_TIME: SignedDuration = SignedDuration::from_secs(34);

/// A rule of the design to leave out, to show that the test would notice.
#[derive(Clone, Copy, PartialEq)]
pub enum Sabotage {
    None,
    NoWatermark,
    NoWaitForScaleBase,
    NoGetAtDeadline,
}

/// A write between the client and etcd.
struct Write {
    object: Thing,
    /// The version that it replaces.
    base: Option<u64>,
    started: Timestamp,
}

struct Replica {
    view: View,
    /// For each source, how much of the log its watch has seen.
    cursors: Vec<usize>,
    waiting: Vec<(Claim, Write)>,
    round: Round,
}

#[derive(Default)]
enum Round {
    #[default]
    Idle,
    Read(Ledger, u64),
    Decided(Ledger, u64, Vec<Outcome>),
}

pub struct World {
    rng: Rng,
    sabotage: Sabotage,
    engine: Engine,
    now: Timestamp,
    /// By source and key.
    stored: BTreeMap<(usize, Key), Thing>,
    /// The event at index `i` has version `i + 1`.
    log: Vec<(usize, Key, Option<String>)>,
    pub ledger: Ledger,
    swaps: u64,
    replicas: Vec<Replica>,
    admitted: Vec<Write>,
}

fn version(object: &Thing) -> u64 {
    object.json["metadata"]["resourceVersion"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap()
}

impl World {
    pub fn new(seed: u64, sabotage: Sabotage) -> Self {
        let (stored, log, ledger, replicas, admitted) = Default::default();
        let (rng, engine) = (Rng::with_seed(seed), engine(json!({})));
        let mut world = Self {
            rng,
            sabotage,
            engine,
            now: NOW,
            stored,
            log,
            ledger,
            swaps: 0,
            replicas,
            admitted,
        };
        world.put(thing(
            json!({"is": "quota ops/all", "spec": {"selector": {}, "gpuCount": CAPS[0].1}}),
        ));
        world.put(thing(
            json!({"is": "quota a/own", "spec": {"namespaceRef": "a", "gpuCount": CAPS[1].1}}),
        ));
        world.replicas = vec![world.new_replica(), world.new_replica()];
        world
    }

    /// How many GPUs namespace `a` could still take, by what is really stored.
    pub fn room(&self) -> i64 {
        let gpus = |Thing { json, group, kind, .. }: &Thing| match (*group, *kind) {
            ("inference.llmkube.dev", "InferenceService") => {
                let model = self
                    .stored
                    .values()
                    .find(|model| model.json["metadata"]["name"] == json["spec"]["modelRef"]);
                let each = model.map_or(&json["spec"]["resources"]["gpu"], |model| {
                    &model.json["spec"]["hardware"]["gpu"]["count"]
                });
                each.as_i64().unwrap() * json["spec"]["replicas"].as_i64().unwrap()
            }
            _ => json["spec"]["predictor"]["model"]["resources"]["limits"]["amd.com/gpu"]
                .as_i64()
                .unwrap_or(0),
        };
        let used = |covered: &[&str]| {
            self.stored
                .iter()
                .filter(|((_, key), _)| covered.contains(&&*key.namespace))
                .map(|(_, o)| gpus(o))
                .sum::<i64>()
        };
        CAPS.into_iter()
            .map(|(covered, cap)| cap - used(covered))
            .min()
            .unwrap()
    }

    /// One thing happens.
    pub fn chaos(&mut self) {
        let replica = self.rng.usize(..2);
        match self.rng.u8(..100) {
            0..16 => self.write_something(replica),
            16..24 => self.scale_something(replica),
            24..64 => self.work(replica, true),
            64..80 => self.commit_one(),
            80..90 => self.deliver_some(replica),
            90..93 => self.delete_something(),
            93..95 => self.pass_time(31),
            95..96 => drop(self.admitted.pop()),
            96..97 => self.add_model(),
            97..98 => self.replicas[replica] = self.new_replica(),
            _ => {
                let source = self.any_source();
                let mut taken = self.replicas.remove(replica);
                self.relist(&mut taken, source);
                self.replicas.insert(replica, taken);
            }
        }
    }

    /// Two minutes go by, with nothing but sweeps.
    pub fn settle(&mut self) {
        self.pass_time(120);
        for replica in 0..2 {
            (0..self.sources().len()).for_each(|source| self.reach(replica, source, u64::MAX));
            (0..6).for_each(|_| self.work(replica, false));
        }
    }

    /// `count` creates of one GPU race each other, under lag and conflicts but with no losses.
    pub fn burst(&mut self, count: i64) {
        let mut names = (0..count).map(|index| format!("service a/burst-{index}")).peekable();
        while names.peek().is_some() || !self.admitted.is_empty() || self.replicas.iter().any(|r| !r.waiting.is_empty())
        {
            let replica = self.rng.usize(..2);
            match self.rng.u8(..5) {
                0 => names
                    .next()
                    .into_iter()
                    .for_each(|is| self.start(replica, one_gpu(&is), None, false)),
                1 => self.commit_one(),
                2 => self.deliver_some(replica),
                _ => self.work(replica, true),
            }
        }
    }

    /// `count` creates wait at one replica. Returns how many one round admits, and its swaps.
    pub fn batch(&mut self, count: usize) -> (usize, u64) {
        (0..count).for_each(|index| self.start(0, one_gpu(&format!("service a/{index}")), None, false));
        (0..3).for_each(|_| self.work(0, false));
        (self.admitted.len(), self.swaps)
    }

    fn sources(&self) -> Vec<Source> {
        self.engine.contents().tariff.as_ref().unwrap().sources()
    }

    fn slot(&self, object: &Thing) -> (usize, Key) {
        let source = self
            .sources()
            .iter()
            .position(|s| (s.resource.group, s.resource.kind) == (object.group, object.kind));
        let text = |key: &str| object.json["metadata"][key].as_str().unwrap();
        (source.unwrap(), Key::new(text("namespace"), text("name")))
    }

    fn any_source(&mut self) -> usize {
        let event = self.rng.usize(..self.log.len());
        self.log[event].0
    }

    fn any_stored(&mut self, suits: fn(&Thing) -> bool) -> Option<Thing> {
        self.rng
            .choice(self.stored.values().filter(|object| suits(object)).collect::<Vec<_>>())
            .cloned()
    }

    fn put(&mut self, mut object: Thing) {
        object.json["metadata"]["resourceVersion"] = (self.log.len() + 1).to_string().into();
        let (source, key) = self.slot(&object);
        self.log.push((source, key.clone(), Some(object.json.to_string())));
        self.stored.insert((source, key), object);
    }

    fn add_model(&mut self) {
        self.put(thing(
            json!({"is": format!("model a/m{}", self.log.len()), "spec": {"hardware": {"gpu": {"count": 2}}}}),
        ));
    }

    fn delete_something(&mut self) {
        let Some(object) = self.any_stored(|object| object.kind == "InferenceService") else {
            return;
        };
        let (source, key) = self.slot(&object);
        self.stored.remove(&(source, key.clone()));
        self.log.push((source, key, None));
    }

    fn pass_time(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
        let in_time = |write: &Write| self.now.duration_since(write.started) <= WRITE_TIME;
        self.admitted.retain(in_time);
        for replica in self
            .replicas
            .iter_mut()
            .filter(|replica| !replica.waiting.iter().all(|(_, write)| in_time(write)))
        {
            replica.waiting.retain(|(_, write)| in_time(write));
            replica.round = Round::Idle;
        }
    }

    /// A create, or an update if the name is taken. There are few names, so they are reused.
    fn write_something(&mut self, replica: usize) {
        let (namespace, name) = (["a", "b"][self.rng.usize(..2)], self.rng.u8(..2));
        let model = self
            .any_stored(|object| object.kind == "Model")
            .filter(|_| namespace == "a" && self.rng.bool());
        let spec = json!({"modelRef": model.map(|m| m.json["metadata"]["name"].clone()), "replicas": self.rng.u8(..3), "resources": {"gpu": self.rng.u8(..3)}});
        let object = thing(match self.rng.u8(..4) {
            0 => {
                json!({"is": format!("isvc {namespace}/s{name}"), "spec": {"predictor": {"model": {"resources": {"limits": {"amd.com/gpu": self.rng.u8(..5)}}}}}})
            }
            _ => json!({"is": format!("service {namespace}/s{name}"), "spec": spec}),
        });
        let old = self.stored.get(&self.slot(&object)).cloned();
        self.start(replica, object, old, false);
    }

    fn scale_something(&mut self, replica: usize) {
        let Some(old) = self.any_stored(|object| object.json["spec"]["replicas"].is_number()) else {
            return;
        };
        let mut object = old.clone();
        object.json["spec"]["replicas"] = self.rng.u8(..6).into();
        self.start(replica, object, Some(old), true);
    }

    /// The first pass, against the view alone.
    fn start(&mut self, replica: usize, mut object: Thing, old: Option<Thing>, is_scale: bool) {
        object.json["metadata"]["uid"] = old.as_ref().map_or(self.rng.u64(..).to_string().into(), |old| {
            old.json["metadata"]["uid"].clone()
        });
        let dry_run =
            self.swaps > 0 && self.rng.u8(..10) == 0 && !object.json["metadata"]["name"].to_string().contains("burst");
        let mut review = object.review(old.as_ref().map(|old| &old.json), &json!({"dryRun": dry_run}));
        if is_scale {
            review["request"]["subResource"] = "scale".into();
            for side in ["object", "oldObject"] {
                review["request"][side]["spec"] = json!({"replicas": review["request"][side]["spec"]["replicas"]});
            }
        }
        let mut answers = Answers::default();
        let verdict = loop {
            let need = match evaluate(
                &self.engine,
                Phase::Validate,
                &review,
                &self.replicas[replica].view,
                &answers,
            ) {
                Ok(verdict) => break verdict,
                Err(need) => need,
            };
            let (source, wanted) = match &need {
                Need::Version(..) if is_scale && self.sabotage == Sabotage::NoWaitForScaleBase => {
                    (&self.sources()[0], 0)
                }
                Need::Version(source, version) => (source, *version),
                Need::Object(source, key) => (source, self.live_version(source, key).unwrap_or(0)),
            };
            self.reach(replica, self.index_of(source), wanted);
            answers.record(need, Ok(None));
        };
        let write = Write {
            object,
            base: old.as_ref().map(version),
            started: self.now,
        };
        match verdict.claim {
            Some(claim) => self.replicas[replica].waiting.push((claim, write)),
            None if verdict.allowed() && !dry_run => self.admitted.push(write),
            None => {}
        }
    }

    /// One step of a replica's round: read, decide or swap.
    fn work(&mut self, replica: usize, may_lose_answer: bool) {
        self.replicas[replica].round = match std::mem::take(&mut self.replicas[replica].round) {
            Round::Idle => Round::Read(self.ledger.clone(), self.swaps),
            Round::Read(ledger, read_at) => self.decide(replica, ledger, read_at),
            Round::Decided(_, read_at, _) if read_at != self.swaps => Round::Idle,
            Round::Decided(ledger, _, outcomes) => {
                if ledger.entries != self.ledger.entries {
                    (self.ledger, self.swaps) = (ledger, self.swaps + 1);
                }
                if !may_lose_answer || self.rng.u8(..10) > 0 {
                    let answered = self.replicas[replica].waiting.drain(..outcomes.len()).zip(outcomes);
                    let granted =
                        answered.filter(|((claim, _), outcome)| *outcome == Outcome::Granted && !claim.dry_run);
                    self.admitted.extend(granted.map(|((_, write), _)| write));
                }
                Round::Idle
            }
        };
    }

    fn decide(&mut self, replica: usize, mut ledger: Ledger, read_at: u64) -> Round {
        let claims: Vec<Claim> = self.replicas[replica]
            .waiting
            .iter()
            .map(|(claim, _)| claim.clone())
            .collect();
        let before = ledger.entries.clone();
        if self.sabotage == Sabotage::NoWatermark {
            ledger.watermark.clear();
        }
        loop {
            match ledger.step(&self.replicas[replica].view, &claims, self.now) {
                Step::Reach(source, version) => self.reach(replica, self.index_of(&source), version),
                Step::Probe(writes) => writes.iter().for_each(|(source, write)| {
                    let found = self.live_version(source, &write.object);
                    ledger.expire(write, found.filter(|_| self.sabotage != Sabotage::NoGetAtDeadline));
                }),
                Step::Decided(outcomes) => {
                    // Only admitted growth adds to the ledger.
                    let granted = claims
                        .iter()
                        .zip(&outcomes)
                        .filter(|(claim, outcome)| **outcome == Outcome::Granted && !claim.dry_run);
                    let writes: Vec<_> = granted.map(|(claim, _)| claim.change.write()).collect();
                    assert!(
                        ledger
                            .entries
                            .iter()
                            .all(|entry| before.contains(entry) || writes.contains(&entry.write))
                    );
                    return Round::Decided(ledger, read_at, outcomes);
                }
            }
        }
    }

    fn commit_one(&mut self) {
        let Some(index) = self.rng.choice(0..self.admitted.len()) else {
            return;
        };
        let Write { object, base, .. } = self.admitted.swap_remove(index);
        if self.stored.get(&self.slot(&object)).map(version) == base {
            self.put(object);
        }
    }

    fn index_of(&self, source: &Source) -> usize {
        self.sources().iter().position(|known| known == source).unwrap()
    }

    fn live_version(&self, source: &Source, key: &Key) -> Option<u64> {
        self.stored.get(&(self.index_of(source), key.clone())).map(version)
    }

    fn deliver_some(&mut self, replica: usize) {
        let source = self.any_source();
        let version = self.replicas[replica].cursors[source] as u64 + self.rng.u64(1..8);
        self.reach(replica, source, version);
    }

    /// Delivers the events of one source up to `version`, and no further.
    fn reach(&mut self, replica: usize, index: usize, version: u64) {
        let (source, Replica { view, cursors, .. }) = (self.sources()[index], &mut self.replicas[replica]);
        while let Some((of, key, text)) = self
            .log
            .get(cursors[index])
            .filter(|_| (cursors[index] as u64) < version)
        {
            cursors[index] += 1;
            match text {
                _ if *of != index => {}
                Some(text) => view.apply(&source, Update::Put(key.clone(), source.row(text).unwrap().1), self.now),
                None => view.apply(&source, Update::Delete(key.clone(), cursors[index] as u64), self.now),
            }
        }
    }

    fn relist(&self, replica: &mut Replica, index: usize) {
        let source = self.sources()[index];
        let rows = self
            .stored
            .iter()
            .filter(|((of, _), _)| *of == index)
            .map(|(_, o)| source.row(&o.json.to_string()).unwrap());
        replica
            .view
            .apply(&source, Update::List(rows.collect(), self.log.len() as u64), self.now);
        replica.cursors[index] = self.log.len();
    }

    fn new_replica(&self) -> Replica {
        let mut replica = Replica {
            view: View::default(),
            cursors: vec![0; self.sources().len()],
            waiting: Vec::new(),
            round: Round::Idle,
        };
        replica.view.configure(self.engine.contents(), |source| {
            if self.sources().contains(source) {
                Feed::Watch
            } else {
                Feed::Complete
            }
        });
        (0..self.sources().len()).for_each(|index| self.relist(&mut replica, index));
        replica
    }
}

fn one_gpu(is: &str) -> Thing {
    let spec: Value = json!({"modelRef": "none", "replicas": 1, "resources": {"gpu": 1}});
    thing(json!({"is": is, "spec": spec}))
}
