//! The meter beside a plain sum over random Pod lives, with crashes, rival leaders and lost writes.

use std::collections::BTreeMap;

use admitd_quota::api::month::day_of;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use super::rig::{Leader, Records, finished, pod, time};

/// The most by which a watch lags.
const LAG: i64 = 140;

#[derive(Clone, Debug)]
struct PodRun {
    gpus: u64,
    from: i64,
    to: i64,
    /// Else it finishes, and its object stays.
    is_deleted: bool,
}

impl PodRun {
    /// Its object, as a watch that lags by `lag` shows it. A deletion has no timestamp, so that is seen on time.
    fn seen(&self, name: &str, now: i64, lag: i64) -> Option<Value> {
        let now = if self.is_deleted { now } else { now - lag };
        let running = pod(name, self.gpus, self.from);
        match (now >= self.from, now >= self.to) {
            (false, _) => None,
            (true, false) => Some(running),
            (true, true) => (!self.is_deleted).then(|| finished(running, self.to)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Advance,
    Write,
    WriteUnanswered,
    Crash,
    /// It starts to lead if it does not, whether the other has stopped or not.
    Lead {
        lag: i64,
    },
}

struct Replica {
    leader: Leader,
    lag: i64,
    told_up_to: i64,
}

impl Replica {
    fn start(records: &Records, runs: &[PodRun], now: i64, lag: i64) -> Self {
        let seen = |(index, life): (usize, &PodRun)| life.seen(&index.to_string(), now, lag);
        let pods: Vec<_> = runs.iter().enumerate().filter_map(seen).collect();
        Self {
            leader: Leader::new(records, &[], &pods, now),
            lag,
            told_up_to: now,
        }
    }

    fn catch_up(&mut self, runs: &[PodRun], now: i64) {
        for (index, life) in runs.iter().enumerate() {
            let name = index.to_string();
            let has_just_ended = (self.told_up_to + 1..=now).contains(&life.to);
            if life.is_deleted && has_just_ended {
                self.leader.put(&pod(&name, life.gpus, life.from), life.to);
                self.leader.delete(&name, life.to);
            }
            let new = life.seen(&name, now, self.lag);
            if let Some(new) = new.filter(|new| Some(new) != life.seen(&name, self.told_up_to, self.lag).as_ref()) {
                self.leader.put(&new, now);
            }
        }
        self.told_up_to = now;
    }
}

fn plain_sum(runs: &[PodRun], now: i64) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for (index, life) in runs.iter().enumerate() {
        let mut second = life.from;
        while second < life.to.min(now) {
            // The clock starts on a full hour, so no hour spans midnight.
            let next = ((second / 3600 + 1) * 3600).min(life.to).min(now);
            let key = format!("pods/{index} h100 {}", day_of(time(second)));
            *sums.entry(key).or_default() += life.gpus * next.abs_diff(second);
            second = next;
        }
    }
    sums
}

/// Returns the records, and the time that they run through.
fn play(runs: &[PodRun], steps: &[(i64, usize, Action)]) -> (Records, i64) {
    let mut records = Records::default();
    let mut replicas = [Some(Replica::start(&records, runs, -1, 0)), None];
    let mut now = 0;
    for &(pause, index, action) in steps {
        now += pause;
        for replica in replicas.iter_mut().flatten() {
            replica.catch_up(runs, now);
        }
        match (action, &mut replicas[index]) {
            (Action::Lead { lag }, vacant @ None) => *vacant = Some(Replica::start(&records, runs, now, lag)),
            (Action::Crash, replica) => *replica = None,
            (Action::Advance, Some(replica)) => replica.leader.advance(now),
            (Action::Write | Action::WriteUnanswered, Some(replica)) => {
                replica.leader.advance(now);
                replica.leader.write(&mut records, matches!(action, Action::Write));
            }
            _ => {}
        }
    }
    now = runs.iter().map(|life| life.to).fold(now, i64::max) + LAG;
    let [first, _] = replicas;
    let mut last = first.unwrap_or_else(|| Replica::start(&records, runs, now, 0));
    last.catch_up(runs, now);
    last.leader.flush(&mut records, now);
    // A rival may have had the last word on a record of which this one had nothing more to say.
    Replica::start(&records, runs, now, 0).leader.flush(&mut records, now);
    (records, now)
}

fn check(actions: impl Strategy<Value = (usize, Action)>, holds: impl Fn(&PodRun, u64, u64) -> bool) {
    let seconds = || prop_oneof![4 => 0..200_i64, 2 => 0..2000_i64, 1 => 0..40_000_i64];
    let start = prop_oneof![0..1000_i64, 6500..7500_i64, 0..100_000_i64];
    let life = (1..9_u64, start, seconds(), any::<bool>()).prop_map(|(gpus, from, length, is_deleted)| PodRun {
        gpus,
        from,
        to: from + length,
        is_deleted,
    });
    let step = (seconds(), actions).prop_map(|(pause, (replica, action))| (pause, replica, action));
    let config = Config {
        cases: 250,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let scenario = (prop::collection::vec(life, 1..8), prop::collection::vec(step, 0..40));
    let outcome = TestRunner::new(config).run(&scenario, |(runs, steps)| {
        let (records, now) = play(&runs, &steps);
        let metered = records.seconds();
        let expected = plain_sum(&runs, now);
        for key in metered.keys().chain(expected.keys()) {
            let index: usize = key["pods/".len()..].split(' ').next().unwrap().parse().unwrap();
            let [metered, expected] = [&metered, &expected].map(|sums| sums.get(key).copied().unwrap_or(0));
            prop_assert!(
                holds(&runs[index], metered, expected),
                "{key}: {metered}, not {expected}"
            );
        }
        Ok(())
    });
    outcome.unwrap();
}

fn writing() -> impl Strategy<Value = Action> {
    prop_oneof![
        Just(Action::Advance),
        Just(Action::Write),
        Just(Action::WriteUnanswered)
    ]
}

#[test]
fn one_leader_counts_every_second_once_whatever_becomes_of_its_writes() {
    check((Just(0), writing()), |_, metered, expected| metered == expected);
}

#[test]
fn across_crashes_and_rivals_nothing_counts_twice_and_only_deleted_pods_can_fall_short() {
    let action = prop_oneof![
        6 => writing(),
        1 => Just(Action::Crash),
        2 => (0..LAG).prop_map(|lag| Action::Lead { lag }),
    ];
    check((0..2_usize, action), |life, metered, expected| {
        metered == expected || (life.is_deleted && metered < expected)
    });
}
