//! A simulated replica: a view that lags, and the server's own rounds at the ledger, one step at a time.

use admitd_core::store::{Feed, Source, Update};
use admitd_quota::admit::change;
use admitd_quota::ledger::round::{Draft, How, Next, Probes, Rounds, Stored};
use admitd_quota::ledger::{Behind, Ledger, Outcome, Probe, ReservationRequest};
use admitd_webhooks::engine::Engine;
use admitd_webhooks::view::View;
use jiff::Timestamp;

use super::api_server::ApiServer;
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
    FairShares,
    /// A round does not go on until the GETs of all overdue writes have succeeded.
    ProbesOffThePath,
    Turns,
    /// The stored ledger has only GPUs and bytes.
    ModelsInEntries,
    /// An allowance goes without leaving its entries behind.
    Settling,
    /// No holder learns that its allowance is wanted back.
    Recall,
}

/// A write between the client and etcd.
pub struct Write {
    pub object: Thing,
    /// The version that it replaces.
    pub base: Option<u64>,
    pub started: Timestamp,
}

pub struct Replica {
    pub view: View,
    without: Without,
    /// For each source, how many events its watch has seen.
    seen: Vec<usize>,
    pub waiting: Vec<(ReservationRequest, Write)>,
    pub rounds: Rounds<u64>,
    /// The writes that it has admitted from allowances.
    pub from_allowances: Vec<change::Write>,
    /// `None` between rounds.
    next: Option<Next<u64>>,
}

impl Replica {
    pub fn start(engine: &Engine, api: &ApiServer, without: Without, identity: u64) -> Self {
        let capacity = if without == Without::FairShares {
            usize::MAX
        } else {
            api.config_map_bytes * 7 / 8
        };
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
            rounds: Rounds::new(identity, capacity),
            from_allowances: Vec::new(),
            next: None,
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

    /// Drops the requests whose reviews are over.
    pub fn retain_waiting(&mut self, is_open: impl Fn(&Write) -> bool) {
        if !self.waiting.iter().all(|(_, write)| is_open(write)) {
            self.waiting.retain(|(_, write)| is_open(write));
            self.next = None;
        }
    }

    pub fn admit_from_allowance(&mut self, request: &ReservationRequest, now: Timestamp) -> bool {
        let is_admitted = self
            .rounds
            .admit(request, self.view.usage_view().unwrap(), now)
            .is_some();
        self.from_allowances.extend(is_admitted.then(|| request.change.write()));
        is_admitted
    }

    pub fn is_in_a_round(&self) -> bool {
        self.next.is_some()
    }

    /// One step of a round: read, judge or swap. Returns the writes that it admits.
    /// If a swap's `answer_is_lost`, the replica judges the same requests again.
    pub fn step(&mut self, api: &mut ApiServer, now: Timestamp, answer_is_lost: bool) -> Vec<Write> {
        let begin = || self.rounds.begin(!self.waiting.is_empty(), now);
        self.next = match self.next.take().unwrap_or_else(begin) {
            Next::Read(how) => Some(self.read(api, how, now)),
            Next::Judge(draft) => self.judge(api, draft, now),
            Next::Swap(stored, outcomes) => self.swap(api, stored, outcomes, now, answer_is_lost),
            Next::Reach(..) | Next::Answer(_) => unreachable!("these take no step of their own"),
        };
        match self.next.take_if(|next| matches!(next, Next::Answer(_))) {
            Some(Next::Answer(outcomes)) => self.deliver(outcomes),
            _ => Vec::new(),
        }
    }

    fn read(&mut self, api: &mut ApiServer, how: How, now: Timestamp) -> Next<u64> {
        if let How::AskingForTurn(note) = how
            && self.without != Without::Turns
        {
            api.config_map.version += 1;
            api.config_map.turn = Some(note);
        }
        self.rounds.was_read(api.config_map.clone(), now)
    }

    fn judge(&mut self, api: &ApiServer, mut draft: Draft<u64>, now: Timestamp) -> Option<Next<u64>> {
        let requests: Vec<ReservationRequest> = self.waiting.iter().map(|(request, _)| request.clone()).collect();
        loop {
            let mut gets = Gets {
                api,
                view: &self.view,
                without: self.without,
                now,
                have_failed: false,
            };
            match self
                .rounds
                .judge(draft, self.view.usage_view(), &requests, &mut gets, now)
            {
                _ if gets.have_failed && self.without == Without::ProbesOffThePath => return None,
                Next::Reach(Behind { source, version }, behind) => {
                    self.reach(api, api.index_of(&source), version, now);
                    draft = behind;
                    if version > api.events.len() as u64 {
                        draft.reset(&source);
                    }
                }
                next => return Some(next),
            }
        }
    }

    fn swap(
        &mut self,
        api: &mut ApiServer,
        mut stored: Stored<u64>,
        outcomes: Vec<Outcome>,
        now: Timestamp,
        answer_is_lost: bool,
    ) -> Option<Next<u64>> {
        if stored.version != api.config_map.version {
            self.rounds.lost_swap(now);
            return None;
        }
        self.assert_only_granted_requests_add(&api.config_map.ledger, &stored.ledger, &outcomes);
        if stored.ledger.to_json().unwrap().len() > api.config_map_bytes {
            return Some(Next::Answer(vec![Outcome::Denied(Vec::new()); outcomes.len()]));
        }
        if self.without == Without::Watermark {
            stored.ledger.watermark.clear();
        }
        if self.without == Without::ModelsInEntries {
            let charges = stored.ledger.entries.iter_mut().flat_map(|entry| &mut entry.charges);
            charges.for_each(|reserved| reserved.used.models.clear());
        }
        if self.without == Without::Settling {
            stored
                .ledger
                .entries
                .retain(|entry| !self.from_allowances.contains(&entry.write));
        }
        if self.without == Without::Recall {
            stored
                .ledger
                .allowances
                .iter_mut()
                .for_each(|allowance| allowance.recall = None);
        }
        stored.version += 1;
        api.config_map = stored.clone();
        (!answer_is_lost).then(|| self.rounds.was_swapped(stored, outcomes, now))
    }

    fn assert_only_granted_requests_add(&self, before: &Ledger, after: &Ledger, outcomes: &[Outcome]) {
        let judged = self.waiting.iter().map(|(request, _)| request).zip(outcomes);
        let granted = judged.filter(|(request, outcome)| **outcome == Outcome::Granted && !request.dry_run);
        let writes: Vec<_> = granted.map(|(request, _)| request.change.write()).collect();
        for entry in &after.entries {
            assert!(
                before.entries.contains(entry)
                    || writes.contains(&entry.write)
                    || self.from_allowances.contains(&entry.write)
            );
        }
    }

    fn deliver(&mut self, outcomes: Vec<Outcome>) -> Vec<Write> {
        let judged: Vec<_> = self.waiting.drain(..outcomes.len()).zip(outcomes).collect();
        let mut admitted = Vec::new();
        for ((request, write), outcome) in judged {
            match outcome {
                Outcome::Granted if !request.dry_run => admitted.push(write),
                Outcome::Crowded | Outcome::Recalled if request.change.key.namespace != HOSTILE => {
                    self.waiting.push((request, write))
                }
                _ => {}
            }
        }
        admitted
    }
}

/// The GETs of overdue writes. They are answered at once, but for those in the hostile namespace.
struct Gets<'a> {
    api: &'a ApiServer,
    view: &'a View,
    without: Without,
    now: Timestamp,
    have_failed: bool,
}

impl Probes for Gets<'_> {
    fn expire(&mut self, ledger: &mut Ledger) {
        let overdue = ledger.overdue(self.view.usage_view().unwrap(), self.now);
        ledger.expire_probed(|write| {
            let (source, _) = overdue.iter().find(|(_, overdue)| overdue == write)?;
            let version = match self.without {
                Without::GetAtDeadline => None,
                _ => self.api.version_of(source, &write.object),
            };
            (write.object.namespace != HOSTILE).then_some(Probe {
                started: self.now,
                version,
            })
        });
    }

    fn start(&mut self, overdue: Vec<(Source, change::Write)>) {
        self.have_failed = !overdue.is_empty();
    }
}
