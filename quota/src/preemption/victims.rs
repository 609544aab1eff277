//! The choice of the preemptible work that must stop.
//!
//! Say a regular Pod lacks 4 GPUs, and the candidates, in their order, run on 1, 4 and 2. They are taken until there
//! is room, which is after the first two. Then each is given back, the last first, if there is room without it. So
//! only the one of 4 stops.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::Cause;
use super::pool::{Index, Pool};
use super::survey::{State, Survey};
use crate::amount::Amount;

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
            State::Runs | State::Spared => pool.add(survey.leaves_of(running), &running.amount),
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
            pool.remove(&workload.leaves, &survey.running[index].amount);
            chosen.push((index, Some(Cause::Incomplete(survey.quotas.all[quota].id.clone()))));
        }
    }
    chosen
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
                || running.amount.exactly(measure) == 0
                || (spares_guarantees
                    && !survey.workloads[running.workload].is_idle
                    && pool.is_within_guarantee(leaves, quota, measure))
            {
                continue;
            }
            pool.remove(leaves, &running.amount);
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
        pool.try_add(survey.leaves_of(running), &running.amount).is_err()
    });
    taken.reverse();
    taken
}
