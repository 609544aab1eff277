//! A simulated replica: a view that lags, and the rounds of its ledger writer, one step at a time.

use admitd_webhooks::engine::Engine;
use admitd_webhooks::quota::Claim;
use admitd_webhooks::quota::ledger::{Behind, Ledger, Outcome, Probe, Turns};
use admitd_webhooks::view::{Feed, Update, View};
use jiff::Timestamp;

use super::api_server::{ApiServer, CONFIG_MAP_BYTES, ConfigMap};
use crate::harness::{NOW, Thing};

/// Its writes are admitted but never stored, and every GET of its objects fails.
pub const HOSTILE: &str = "hostile";

/// A rule of the design to leave out, to show that the tests would notice.
#[derive(Clone, Copy, PartialEq)]
pub enum Without {
    Nothing,
    Watermark,
    WaitForScaleBase,
    GetAtDeadline,
    Shares,
    /// A round does not go on until the GETs of all overdue writes have succeeded.
    ProbesOffThePath,
    Turns,
    /// The stored ledger has only GPUs and bytes.
    ModelsInEntries,
}

/// A write between the client and etcd.
pub struct Write {
    pub object: Thing,
    /// The version that it replaces.
    pub base: Option<u64>,
    pub started: Timestamp,
}

#[derive(Default)]
enum Round {
    #[default]
    Idle,
    Read(ConfigMap),
    Judged {
        read: ConfigMap,
        ledger: Ledger,
        outcomes: Vec<Outcome>,
    },
}

pub struct Replica {
    pub view: View,
    without: Without,
    /// For each source, how many events its watch has seen.
    seen: Vec<usize>,
    pub waiting: Vec<(Claim, Write)>,
    round: Round,
    turns: Turns,
    own_note: String,
}

impl Replica {
    pub fn start(engine: &Engine, api: &ApiServer, without: Without) -> Self {
        let mut view = View::default();
        view.declare(engine.view_spec(), |source| {
            if api.sources.contains(source) {
                Feed::Watch
            } else {
                Feed::Complete
            }
        });
        let mut replica = Self {
            view,
            without,
            seen: vec![0; api.sources.len()],
            waiting: Vec::new(),
            round: Round::Idle,
            turns: Turns::default(),
            own_note: String::new(),
        };
        for source in 0..api.sources.len() {
            replica.relist(api, source, NOW);
        }
        replica
    }

    pub fn relist(&mut self, api: &ApiServer, source: usize, now: Timestamp) {
        let list = Update::List(api.list(source), api.events.len() as u64);
        self.view.apply(&api.sources[source], list, now);
        self.seen[source] = api.events.len();
    }

    /// Lets the watch of one source pass `count` more versions.
    pub fn watch(&mut self, api: &ApiServer, source: usize, count: u64, now: Timestamp) {
        self.reach(api, source, count.saturating_add(self.seen[source] as u64), now);
    }

    /// Delivers the events of one source up to `version`, and no further.
    pub fn reach(&mut self, api: &ApiServer, index: usize, version: u64, now: Timestamp) {
        let source = api.sources[index];
        while (self.seen[index] as u64) < version
            && let Some(event) = api.events.get(self.seen[index])
        {
            self.seen[index] += 1;
            if event.source != index {
                continue;
            }
            let update = match &event.json {
                Some(json) => Update::Put(event.key.clone(), source.row(json).unwrap().1),
                None => Update::Delete(event.key.clone(), self.seen[index] as u64),
            };
            self.view.apply(&source, update, now);
        }
    }

    /// Drops the claims whose reviews are over.
    pub fn retain_waiting(&mut self, is_open: impl Fn(&Write) -> bool) {
        if !self.waiting.iter().all(|(_, write)| is_open(write)) {
            self.waiting.retain(|(_, write)| is_open(write));
            self.round = Round::Idle;
        }
    }

    /// One step of a round: read, judge or swap. Returns the writes that it admits.
    /// If a swap's `answer_is_lost`, the replica judges the same claims again.
    pub fn step(&mut self, api: &mut ApiServer, now: Timestamp, answer_is_lost: bool) -> Vec<Write> {
        match std::mem::take(&mut self.round) {
            Round::Idle => self.read(api, now),
            Round::Read(read) => self.judge(api, read, now),
            Round::Judged { read, ledger, outcomes } => {
                if let Some(outcomes) = self.swap(api, &read, ledger, outcomes)
                    && !answer_is_lost
                {
                    return self.deliver(outcomes);
                }
            }
        }
        Vec::new()
    }

    fn read(&mut self, api: &mut ApiServer, now: Timestamp) {
        let stored = &mut api.config_map;
        if self.without != Without::Turns && !self.waiting.is_empty() && self.turns.asks() {
            stored.version += 1;
            self.own_note = stored.version.to_string();
            stored.turn = Some(self.own_note.clone());
        }
        let has_anothers_note = stored.turn.as_ref().is_some_and(|note| *note != self.own_note);
        if !self.turns.must_wait(has_anothers_note, now) {
            self.round = Round::Read(stored.clone());
        }
    }

    fn judge(&mut self, api: &ApiServer, read: ConfigMap, now: Timestamp) {
        let mut ledger = read.ledger.clone();
        if self.without == Without::Watermark {
            ledger.watermark.clear();
        }
        if self.without == Without::ModelsInEntries {
            for entry in &mut ledger.entries {
                entry.charges.iter_mut().for_each(|reserved| reserved.models.clear());
            }
        }
        self.probe(api, &mut ledger, now);
        while let Err(Behind { source, version }) = ledger.catch_up(&self.view, now) {
            self.reach(api, api.index_of(&source), version, now);
        }
        if self.without == Without::ProbesOffThePath && !ledger.overdue(&self.view, now).is_empty() {
            return;
        }
        let claims: Vec<Claim> = self.waiting.iter().map(|(claim, _)| claim.clone()).collect();
        let capacity = if self.without == Without::Shares {
            usize::MAX
        } else {
            CONFIG_MAP_BYTES * 7 / 8
        };
        let outcomes = ledger.judge(&self.view, &claims, now, capacity);

        let judged = claims.iter().zip(&outcomes);
        let granted = judged.filter(|(claim, outcome)| **outcome == Outcome::Granted && !claim.dry_run);
        let writes: Vec<_> = granted.map(|(claim, _)| claim.change.write()).collect();
        for entry in ledger
            .entries
            .iter()
            .filter(|_| self.without != Without::ModelsInEntries)
        {
            assert!(
                read.ledger.entries.contains(entry) || writes.contains(&entry.write),
                "only admitted growth is added"
            );
        }
        self.round = Round::Judged { read, ledger, outcomes };
    }

    fn probe(&self, api: &ApiServer, ledger: &mut Ledger, now: Timestamp) {
        let overdue = ledger.overdue(&self.view, now);
        ledger.expire_probed(|write| {
            let (source, _) = overdue.iter().find(|(_, overdue)| overdue == write)?;
            let version = match self.without {
                Without::GetAtDeadline => None,
                _ => api.version_of(source, &write.object),
            };
            (write.object.namespace != HOSTILE).then_some(Probe { started: now, version })
        });
    }

    /// Returns the outcomes that hold; none if another replica wrote first.
    fn swap(
        &mut self,
        api: &mut ApiServer,
        read: &ConfigMap,
        ledger: Ledger,
        outcomes: Vec<Outcome>,
    ) -> Option<Vec<Outcome>> {
        let ends_own_turn = read.turn.as_ref() == Some(&self.own_note);
        if ledger.entries == read.ledger.entries && !ends_own_turn {
            return Some(outcomes);
        }
        if read.version != api.config_map.version {
            self.turns.lost();
            return None;
        }
        if ledger.to_json().unwrap().len() > CONFIG_MAP_BYTES {
            return Some(vec![Outcome::Denied(Vec::new()); outcomes.len()]);
        }
        api.config_map = ConfigMap {
            ledger,
            turn: None,
            version: read.version + 1,
        };
        Some(outcomes)
    }

    fn deliver(&mut self, outcomes: Vec<Outcome>) -> Vec<Write> {
        self.turns.finished();
        let judged: Vec<_> = self.waiting.drain(..outcomes.len()).zip(outcomes).collect();
        let mut admitted = Vec::new();
        for ((claim, write), outcome) in judged {
            match outcome {
                Outcome::Granted if !claim.dry_run => admitted.push(write),
                Outcome::Crowded if claim.change.key.namespace != HOSTILE => self.waiting.push((claim, write)),
                _ => {}
            }
        }
        admitted
    }
}
