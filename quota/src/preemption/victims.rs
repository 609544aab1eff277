//! The choice of the preemptible work that must stop.
//!
//! Say a regular Pod lacks 4 GPUs, and the candidates, in their order, run on 1, 4 and 2. They are taken until there
//! is room, which is after the first two. Then each is given back, the last first, if there is room without it. So
//! only the one of 4 stops.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use jiff::SignedDuration;

use super::Cause;
use super::pool::{Index, Pool};
use super::survey::Survey;
use super::work::{Running, State};
use crate::amount::Amount;

/// The time that a preemptible Pod gets to find a Node while others wait. An autoscaler may have to add one.
const SCHEDULING_TIME: SignedDuration = SignedDuration::from_mins(15);

/// A position among the running, and why that one stops. One without a cause had been chosen before.
pub(super) type Chosen = Vec<(usize, Option<Cause>)>;

pub(super) fn choose(survey: &Survey) -> Chosen {
    // The room of the Pods that are on their way out counts as free, so that none stops for it a second time.
    let mut pool = survey.regular_pool();
    let (mut chosen, mut candidates) = (Chosen::new(), Vec::new());
    for (index, running) in survey.running.iter().enumerate() {
        match &running.state {
            State::Terminating => {}
            State::Targeted => chosen.push((index, None)),
            State::OutOfBudget(quota) => chosen.push((index, Some(Cause::Budget(quota.clone())))),
            State::Runs | State::Spared => pool.add(survey.leaves_of(running), &running.allocated),
        }
        candidates.extend((running.state == State::Runs).then_some(index));
    }
    let for_room = for_room(survey, &mut pool, candidates);
    let mut stays: Vec<bool> = survey
        .running
        .iter()
        .map(|running| running.state == State::Runs)
        .collect();
    for_room.iter().for_each(|(index, _)| stays[*index] = false);
    chosen.extend(for_room);

    for workload in &survey.workloads {
        let Some(index) = workload.started.filter(|index| stays[*index]) else {
            continue;
        };
        // Pods beyond what the workload declares can wait for ever without harm.
        let waiting: Amount = workload.waiting.iter().map(|(_, amount)| amount.clone()).sum();
        let needed = waiting.beyond(waiting.beyond(&workload.lacking));
        if let Err((quota, _)) = pool.try_add(&workload.leaves, &needed) {
            pool.remove(&workload.leaves, &survey.running[index].allocated);
            stays[index] = false;
            chosen.push((index, Some(Cause::Incomplete(survey.quotas.all[quota].id.clone()))));
        }
    }
    chosen.extend(unscheduled(survey, &stays));
    chosen
}

/// The work that no Node has taken for a long time, if other work could start in its room. Such Pods are not billed,
/// so a selector that nothing matches would keep spare GPUs from everyone for free.
fn unscheduled(survey: &Survey, stays: &[bool]) -> Chosen {
    let is_stuck = |(index, running): &(usize, &Running)| {
        let has_had_its_time = |since| survey.now.duration_since(since) > SCHEDULING_TIME;
        stays[*index] && running.unbound_since.is_some_and(has_had_its_time)
    };
    let stuck: Vec<_> = survey.running.iter().enumerate().filter(is_stuck).collect();
    if stuck.is_empty() {
        return Chosen::new();
    }
    let mut pool = survey.regular_pool();
    for (running, _) in survey
        .running
        .iter()
        .zip(stays)
        .filter(|(running, stays)| **stays || running.state == State::Spared)
    {
        pool.add(survey.leaves_of(running), &running.amount);
    }
    let mut without_stuck = pool.clone();
    for (_, running) in &stuck {
        without_stuck.remove(survey.leaves_of(running), &running.amount);
    }

    let owners: HashSet<usize> = stuck.iter().map(|(_, running)| running.workload).collect();
    let mut short = HashSet::new();
    for (index, workload) in survey.workloads.iter().enumerate() {
        if workload.waiting.is_empty() || workload.bar.is_some() || owners.contains(&index) {
            continue;
        }
        let (_, amount) = workload.next_start(0);
        if without_stuck.fits(&workload.leaves, &amount).is_ok() {
            short.extend(pool.fits(&workload.leaves, &amount).err().map(|(quota, _)| quota));
        }
    }
    let under_short_quota = |(index, running): (usize, &Running)| {
        let mut quotas = survey.leaves_of(running).iter().flat_map(|leaf| pool.chain(*leaf));
        let quota = quotas.find(|quota| short.contains(quota))?;
        Some((index, Some(Cause::Unscheduled(survey.quotas.all[quota].id.clone()))))
    };
    stuck.into_iter().filter_map(under_short_quota).collect()
}

/// Takes out of `pool` the fewest of `candidates` that bring it within its limits, or as near as they can.
fn for_room(survey: &Survey, pool: &mut Pool, mut candidates: Vec<usize>) -> Chosen {
    let overruns = pool.overruns();
    if overruns.is_empty() {
        return Chosen::new();
    }
    candidates.sort_by_key(|index| {
        let running = &survey.running[*index];
        let workload = &survey.workloads[running.workload];
        (!workload.is_idle, workload.priority, Reverse(running.since))
    });
    let mut under: HashMap<Index, Vec<usize>> = overruns.iter().map(|(quota, _)| (*quota, Vec::new())).collect();
    for index in candidates {
        for quota in survey
            .leaves_of(&survey.running[index])
            .iter()
            .flat_map(|leaf| pool.chain(*leaf))
        {
            under.entry(quota).and_modify(|all| all.push(index));
        }
    }

    let mut is_taken = vec![false; survey.running.len()];
    let mut taken = Chosen::new();
    for (quota, measure) in overruns {
        let all = &under[&quota];
        let in_two_rounds = [true, false]
            .into_iter()
            .flat_map(|spares| all.iter().map(move |index| (spares, *index)));
        for (spares_guarantees, index) in in_two_rounds {
            let (excess, running) = (pool.excess(quota, measure), &survey.running[index]);
            let leaves = survey.leaves_of(running);
            if excess == 0 {
                break;
            }
            if is_taken[index]
                || running.allocated.exactly(measure) == 0
                || (spares_guarantees
                    && !survey.workloads[running.workload].is_idle
                    && pool.is_within_guarantee(leaves, quota, measure))
            {
                continue;
            }
            pool.remove(leaves, &running.allocated);
            is_taken[index] = true;
            taken.push((
                index,
                Some(Cause::Room(survey.quotas.all[quota].id.clone(), measure.clone())),
            ));
        }
    }
    taken.reverse();
    taken.retain(|(index, _)| {
        let running = &survey.running[*index];
        pool.try_add(survey.leaves_of(running), &running.allocated).is_err()
    });
    taken.reverse();
    taken
}
