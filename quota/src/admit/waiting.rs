//! Which waiting Pods may start, and the room that later Pods must leave them.
//!
//! Say 3 GPUs are free, and a Pod of 4 waits. A new Pod of 1 would fit, but if it always got the room, the first would
//! never start. So the waiting Pod counts like a write in flight against every Pod that comes after it.
//!
//! A Pod beyond what its workload declares is charged nothing while it waits, and may wait for ever, as in a rollout that
//! cannot take a Pod down. So it keeps room only from new work in its own namespace, and never from another rollout.

use std::cell::LazyCell;

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::resource::Key;
use admitd_core::store::{Reader, Undecided};
use jiff::Timestamp;

use super::affected::AffectedWorkload;
use super::change::Change;
use super::checks::Judge;
use super::projected::Proposal;
use crate::tree::Quota;
use crate::usage::UsageView;
use crate::usage::pod_charge::PodCharge;
use crate::usage::reservations::Reservations;
use crate::usage::waiting::{Place, WaitingPod};
use crate::workload::owner_reference::{ObjectId, POD_KIND};

/// A review looks at this many of the workloads that wait in each namespace, and at this many in all.
const AHEAD_IN_NAMESPACE: usize = 4;
const AHEAD: usize = 32;

/// The room that waiting Pods are judged by.
#[derive(Clone, Copy, PartialEq)]
pub enum Room {
    Now,
    AfterPreemption,
}

/// What the leader should do about the waiting Pods of one workload.
#[derive(Default)]
pub struct Turn {
    /// The names of the Pods that have room.
    pub starting: Vec<Box<str>>,
    /// The reason why the next one has none.
    pub obstacle: Option<Violation>,
}

impl UsageView<'_> {
    /// Adds the room that the Pods ahead of the written one are waiting for.
    pub fn keep_room_ahead_of(&self, proposal: Proposal, kept: &mut Reservations) {
        let Proposal { change, affected, .. } = proposal;
        let Some(own) = self
            .place_of_written(change, affected)
            .filter(|_| !proposal.is_preemptible())
        else {
            return;
        };
        let Self { usage, store } = *self;
        let coverage = usage.coverage(&own.namespace, store);
        let is_shared = |id: &QuotaId, namespace: &str| {
            let is_one_for_all = |quota: &Quota| !quota.spec.is_default && coverage.has(id);
            *namespace == *own.namespace || usage.tree().quota(id).is_some_and(is_one_for_all)
        };

        let is_new_work = LazyCell::new(|| affected.iter().any(|workload| proposal.expands(workload)));
        let keeps_room =
            |place: &&Place| !place.is_beyond_declared || (place.namespace == own.namespace && *is_new_work);

        let mut ahead: Vec<&Place> = Vec::new();
        for (namespace, waiting) in usage.waiting() {
            if *namespace == own.namespace || usage.shares_a_quota(&coverage, namespace, store) {
                let earlier = waiting.places.range(..&own).take(AHEAD_IN_NAMESPACE).filter(keeps_room);
                ahead.extend(earlier.filter(|place| (&place.namespace, &place.pod) != (&own.namespace, &own.pod)));
            }
        }
        if ahead.len() > AHEAD {
            ahead.select_nth_unstable(AHEAD);
            ahead.truncate(AHEAD);
        }
        ahead.retain(|place| {
            let needs_room_here = |judge: &Judge| {
                let obstacles = judge.findings()?.violations;
                let is_here = |obstacle: &Violation| {
                    obstacle
                        .quota
                        .as_ref()
                        .is_some_and(|id| is_shared(id, &place.namespace))
                };
                Ok(judge.would_fit_later(&judge.used.step.after, &obstacles) && obstacles.iter().all(is_here))
            };
            self.judge_start(
                &place.namespace,
                &place.pod,
                None,
                Room::AfterPreemption,
                needs_room_here,
            )
            .unwrap_or(false)
        });
        for place in &ahead {
            self.reserve(&place.namespace, &place.pod, kept);
        }
        kept.are_for_waiting_pods = true;
    }

    /// Gives room to up to `most` Pods of the workload at `place`. `started` has those that got room before, and gets these.
    pub fn take_turn(&self, place: &Place, most: usize, room: Room, started: &mut Reservations) -> Turn {
        let mut turn = Turn::default();
        let waiting = self.usage.waiting().get(&place.namespace);
        let pods = waiting
            .and_then(|waiting| waiting.workloads.get(&place.workload))
            .into_iter()
            .flat_map(|workload| &workload.pods);
        for (_, name) in pods.take(most) {
            let judge = |judge: &Judge| {
                let obstacles = judge.findings()?.violations;
                Ok((
                    judge.would_fit_later(&judge.charge_of_pod(), &obstacles),
                    obstacles.into_iter().next(),
                ))
            };
            let (is_next, obstacle) = match self.judge_start(&place.namespace, name, Some(started), room, judge) {
                Ok(outcome) => outcome,
                Err(Undecided::Failed(obstacle)) => (true, Some(obstacle)),
                // The webhook can look up what the view lacks.
                Err(Undecided::Needs(_)) => (true, None),
            };
            if let Some(obstacle) = obstacle {
                turn.obstacle.get_or_insert(obstacle);
                // A Pod that no free room would help holds up no later one.
                if is_next {
                    break;
                }
                continue;
            }
            self.reserve(&place.namespace, name, started);
            turn.starting.push(name.clone());
        }
        turn
    }

    /// Judges the removal of a Pod's gate: as if it were the only write, or in its turn after the Pods that have `started`.
    fn judge_start<T>(
        &self,
        namespace: &str,
        pod: &str,
        started: Option<&Reservations>,
        room: Room,
        judge: impl FnOnce(&Judge) -> Result<T, Undecided>,
    ) -> Result<T, Undecided> {
        let (usage, read) = (self.usage, Reader::as_is(self.store));
        let change = Change::of_gate_removal(Key::new(namespace, pod), *self)
            .ok_or_else(|| Undecided::because("the Pod is gone"))?;
        let affected = change.affected_workloads(usage, read)?;
        let quotas = if affected.is_empty() {
            Vec::new()
        } else {
            usage.covering(namespace, read)?
        };
        let mut reservations = started.cloned().unwrap_or_default();
        let proposal = Proposal {
            change: &change,
            affected: &affected,
            usage,
            reservations: &Reservations::default(),
            read,
            now: usage.now(),
        };
        // Most Pods that wait have no room even by themselves, which is quick to tell.
        if started.is_some() && Judge::new(proposal, &quotas).after_preemption().has_room() {
            self.keep_room_ahead_of(proposal, &mut reservations);
        }
        let reservations = &reservations;
        let in_turn = Judge::new(
            Proposal {
                reservations,
                ..proposal
            },
            &quotas,
        );
        judge(&if room == Room::Now {
            in_turn
        } else {
            in_turn.after_preemption()
        })
    }

    fn reserve(&self, namespace: &str, name: &str, reservations: &mut Reservations) {
        if let Some(pod) = self
            .usage
            .waiting()
            .get(namespace)
            .and_then(|waiting| waiting.pods.get(name))
        {
            let PodCharge { workload, sums, .. } = &pod.charge;
            reservations.start(
                namespace,
                workload.kind,
                &workload.name,
                ObjectId::new(POD_KIND, name),
                sums,
            );
        }
    }

    /// The place that the written Pod has, or would get, among those that wait. `None` if none wait.
    fn place_of_written(&self, change: &Change, affected: &[AffectedWorkload]) -> Option<Place> {
        let workload = affected
            .first()
            .filter(|_| !self.usage.waiting().is_empty() && change.pod().is_some())?;
        let rise = workload.rise.as_ref()?;
        let pod = WaitingPod {
            since: change.old_pod().map_or(Timestamp::MAX, |pod| pod.created),
            charge: PodCharge {
                sums: rise.after.beyond(&rise.in_view),
                ..PodCharge::none(ObjectId::new(workload.kind, &workload.name))
            },
        };
        Some(
            self.usage
                .place_of(&change.key.namespace, &change.key.name, &pod, &workload.new.demand),
        )
    }
}
