//! The choice of the preemptible work that starts.
//!
//! Work that has started and lacks a Pod comes first. Then the teams take turns, each time the one that has borrowed
//! least. Work that does not fit is passed, unless it has starved: then its room is kept from all that comes after it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::resource::Key;
use jiff::SignedDuration;

use super::Plan;
use super::pool::{Index, Pool};
use super::survey::Survey;
use super::victims::Chosen;
use super::work::{State, Workload};
use crate::admit::checks::limits::in_words;
use crate::admit::checks::spare::NO_SPARE_GPUS;
use crate::amount::{Amount, Measure};

/// The number of Pods after which no further workload starts in one plan.
const STARTS: usize = 256;

/// The namespaces under one lowest quota.
#[derive(Default)]
struct Team<'a> {
    borrowed_gpus: u64,
    /// The workloads that wait, the next last, each with the number of its Pods that have had their turn.
    queue: Vec<(&'a Workload, usize)>,
}

pub(super) fn choose(survey: &Survey, victims: &Chosen, starvation: SignedDuration, plan: &mut Plan) {
    let mut lasting = survey.regular_pool();
    let mut pool = lasting.clone();
    let mut teams: BTreeMap<Option<Index>, Team> = BTreeMap::new();
    for running in &survey.running {
        let leaves = survey.leaves_of(running);
        pool.add(leaves, &running.amount);
        if running.state == State::Runs && !survey.workloads[running.workload].starts_whole {
            lasting.add(leaves, &running.amount);
        }
        let team = teams.entry(leaves.first().copied()).or_default();
        if running.state != State::Terminating {
            team.borrowed_gpus = team.borrowed_gpus.saturating_add(running.amount.gpus());
        }
    }

    let stopping: HashSet<usize> = victims.iter().map(|(index, _)| *index).collect();
    let may_grow =
        |own: &&Workload| !own.is_being_preempted && own.started.is_none_or(|index| !stopping.contains(&index));
    let mut kept = Vec::new();
    for workload in survey.workloads.iter().filter(may_grow) {
        let mut had_turn = 0;
        if workload.started.is_some() {
            let mut lacking = workload.lacking.clone();
            for (name, amount) in &workload.waiting {
                if amount.gpus() > lacking.gpus() || pool.try_add(&workload.leaves, amount).is_err() {
                    break;
                }
                plan.starts.push(Key::new(&workload.namespace, name));
                lacking = lacking.beyond(amount);
                had_turn += 1;
            }
            kept.push((workload, lacking));
        }
        match &workload.bar {
            _ if had_turn == workload.waiting.len() => {}
            Some((quota, reason)) => plan.wait(
                workload,
                quota,
                reason,
                format!("the quota {quota} lets it borrow nothing now ({reason})"),
            ),
            None => teams
                .entry(workload.leaves.first().copied())
                .or_default()
                .queue
                .push((workload, had_turn)),
        }
    }
    for (workload, lacking) in kept.into_iter().filter(|(_, lacking)| lacking.gpus() > 0) {
        pool.add(&workload.leaves, &lacking);
    }

    let has_starved = |workload: &Workload| survey.now.duration_since(workload.waits_since) > starvation;
    let order = |workload: &Workload| (!has_starved(workload), Reverse(workload.priority), workload.waits_since);
    let turn = |team: &Team| {
        let (may_be_passed, priority, since) = order(team.queue.last()?.0);
        Some((may_be_passed, team.borrowed_gpus, priority, since))
    };
    let mut teams: Vec<Team> = teams.into_values().collect();
    let mut turns = BTreeSet::new();
    for (index, team) in teams.iter_mut().enumerate() {
        team.queue.sort_by_key(|(workload, _)| order(workload));
        team.queue.reverse();
        turns.extend(turn(team).map(|turn| (turn, index)));
    }
    while let Some((_, index)) = turns.pop_first().filter(|_| plan.starts.len() < STARTS) {
        let team = &mut teams[index];
        let Some((workload, first)) = team.queue.pop() else {
            continue;
        };
        let (pods, amount) = workload.next_start(first);
        match pool.try_add(&workload.leaves, &amount) {
            Ok(()) => {
                plan.starts
                    .extend(pods.iter().map(|(name, _)| Key::new(&workload.namespace, name)));
                team.borrowed_gpus = team.borrowed_gpus.saturating_add(amount.gpus());
                let next = first + pods.len();
                team.queue
                    .extend((next < workload.waiting.len()).then_some((workload, next)));
            }
            Err((quota, measure)) => {
                plan.wait_for_room(workload, &survey.quotas.all[quota].id, &amount, measure);
                if has_starved(workload) {
                    keep_room(workload, &amount, &mut lasting, &mut pool);
                }
            }
        }
        turns.extend(turn(team).map(|turn| (turn, index)));
    }
}

/// No room is kept for work that the `lasting` Pods leave too little for: regular ones and replicas, which may never end.
fn keep_room(workload: &Workload, amount: &Amount, lasting: &mut Pool, pool: &mut Pool) {
    if lasting.try_add(&workload.leaves, amount).is_ok() {
        pool.add(&workload.leaves, amount);
    }
}

impl Plan {
    fn wait_for_room(&mut self, workload: &Workload, quota: &QuotaId, amount: &Amount, measure: &Measure) {
        let cause = format!(
            "it needs {}, and the quota {quota} has fewer to spare",
            in_words(amount, measure)
        );
        self.wait(workload, quota, NO_SPARE_GPUS, cause);
    }

    fn wait(&mut self, workload: &Workload, quota: &QuotaId, reason: &'static str, cause: String) {
        let obstacle = Violation {
            quota: Some(quota.clone()),
            ..Violation::new(
                reason,
                "spec",
                format!("{} is preemptible and waits: {cause}", workload.id.name),
            )
        };
        self.waits
            .push((workload.namespace.clone(), workload.id.clone(), obstacle));
    }
}
