//! The meter beside a plain sum over random Pod lives, with takeovers, rival leaders and lost writes.

use std::collections::{BTreeMap, BTreeSet};

use admitd_quota::api::month::day_of;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::rig::{Records, Replica, asking, claim, finished, pod, time, using, with};

/// The most by which a watch lags.
const LAG: i64 = 140;
const PRICE: f64 = 3.0;
/// The most Pods on one card.
const PODS: usize = 4;

/// How the Pods of one card, or of one set of whole cards, ask for it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Card {
    /// Only its first Pod runs, on this many cards.
    Whole(u64),
    /// Each Pod has this percentage.
    Shared(u64),
    /// Each Pod has a quarter.
    Sliced,
    Claimed,
}

#[derive(Clone, Debug)]
struct PodRun {
    card: (usize, Card),
    from: i64,
    to: i64,
    /// Else it finishes, and its object stays.
    is_deleted: bool,
    /// Halfway through, its tenant deletes it with this `deletionTimestamp` and grace period. It runs on.
    hostile: Option<(&'static str, i64)>,
}

impl PodRun {
    fn running(&self, name: &str) -> Value {
        let pod = pod(name, 0, self.from);
        match self.card {
            (_, Card::Whole(gpus)) => asking(pod, json!({"nvidia.com/gpu": gpus})),
            (_, Card::Shared(percent)) => asking(pod, json!({"nvidia.com/gpumem-percentage": percent})),
            (_, Card::Sliced) => asking(pod, json!({"nvidia.com/mig-2g.20gb": 1})),
            (index, Card::Claimed) => using(pod, &format!("card-{index}")),
        }
    }

    /// Its object, as a watch that lags by `lag` shows it. A deletion has no timestamp, so that is seen on time.
    fn seen(&self, name: &str, now: i64, lag: i64) -> Option<Value> {
        let now = if self.is_deleted { now } else { now - lag };
        let mut running = self.running(name);
        if let Some((end, grace)) = self.hostile.filter(|_| now >= self.from.midpoint(self.to)) {
            running = with(
                running,
                json!({"metadata": {"deletionTimestamp": end, "deletionGracePeriodSeconds": grace}}),
            );
        }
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
    /// It stops to lead, and keeps running.
    StepDown,
    /// It starts anew.
    Crash,
    /// It starts anew with a watch that lags, and the other replica takes over before this one can, as the Lease has it.
    FailOver {
        lag: i64,
    },
    /// It starts to lead if it does not, whether the other has stopped or not.
    Lead,
}

struct Process {
    replica: Replica,
    leads: bool,
    lag: i64,
    told_up_to: i64,
}

impl Process {
    fn start(runs: &[PodRun], now: i64, lag: i64) -> Self {
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let node = json!({"is": "node big", "labels": {"product": "h100"}, "status": ready});
        let claims = runs.iter().map(|run| claim(&format!("card-{}", run.card.0)));
        let state: Vec<_> = claims.chain([node]).collect();
        let seen = |(index, run): (usize, &PodRun)| run.seen(&index.to_string(), now, lag);
        let pods: Vec<_> = runs.iter().enumerate().filter_map(seen).collect();
        let mut replica = Replica::standing_by(&state, &pods, now);
        replica.billing.prices.insert("h100".into(), PRICE.into());
        // Here, a day may pass between two steps.
        replica.billing.remember_seconds = 10_000_000;
        Self {
            replica,
            leads: false,
            lag,
            told_up_to: now,
        }
    }

    fn lead(&mut self, records: &Records) {
        self.replica.take_over(records);
        self.leads = true;
    }

    fn catch_up(&mut self, runs: &[PodRun], now: i64) {
        for (index, run) in runs.iter().enumerate() {
            let name = index.to_string();
            if run.is_deleted && (self.told_up_to + 1..=now).contains(&run.to) {
                let last = run.seen(&name, run.to - 1, 0).unwrap_or_else(|| run.running(&name));
                self.replica.put(&last, run.to);
                self.replica.delete(&name, run.to);
            }
            let new = run.seen(&name, now, self.lag);
            if let Some(new) = new.filter(|new| Some(new) != run.seen(&name, self.told_up_to, self.lag).as_ref()) {
                self.replica.put(&new, now);
            }
        }
        self.told_up_to = now;
        if !self.leads {
            self.replica.remember(now);
        }
    }
}

/// The GPU-seconds by `<workload> <model> <day>`, and the seconds in which each card was in use.
fn plain_sum(runs: &[PodRun]) -> (BTreeMap<String, f64>, BTreeMap<usize, f64>) {
    // The clock starts on a full hour, so no hour spans midnight.
    let hours = (0..runs.iter().map(|run| run.to).max().unwrap()).step_by(3600);
    let cuts: BTreeSet<i64> = runs.iter().flat_map(|run| [run.from, run.to]).chain(hours).collect();
    let (mut sums, mut in_use) = (BTreeMap::new(), BTreeMap::new());
    for (from, to) in cuts.iter().zip(cuts.iter().skip(1)) {
        let live = || {
            runs.iter()
                .enumerate()
                .filter(|(_, run)| (run.from..run.to).contains(from))
        };
        for (index, run) in live() {
            let on_card = live().filter(|(_, other)| other.card == run.card).count() as f64;
            let gpus = match run.card.1 {
                Card::Whole(gpus) => gpus as f64,
                Card::Shared(percent) => percent as f64 / 100.0,
                Card::Sliced => 0.25,
                Card::Claimed => 1.0 / on_card,
            };
            let key = format!("pods/{index} h100 {}", day_of(time(*from)));
            *sums.entry(key).or_default() += gpus * (to - from) as f64;
            *in_use.entry(run.card.0).or_default() += gpus.max(1.0) * (to - from) as f64 / on_card;
        }
    }
    (sums, in_use)
}

/// At the end, the second replica leads.
fn play(runs: &[PodRun], steps: &[(i64, usize, Action)]) -> Records {
    let mut records = Records::default();
    let mut processes = [0, 1].map(|_| Process::start(runs, -1, 0));
    processes[0].lead(&records);
    let mut now = 0;
    for &(pause, index, action) in steps {
        now += pause;
        processes.iter_mut().for_each(|process| process.catch_up(runs, now));
        let process = &mut processes[index];
        match (action, process.leads) {
            (Action::Crash, _) => *process = Process::start(runs, now, 0),
            (Action::FailOver { lag }, _) => {
                *process = Process::start(runs, now, lag);
                processes[1 - index].lead(&records);
                processes[1 - index].replica.flush(&mut records, now);
            }
            (Action::Lead, false) => process.lead(&records),
            (Action::StepDown, true) => {
                process.replica.meter.drop_records();
                process.leads = false;
            }
            (Action::Advance, true) => process.replica.advance(now),
            (Action::Write | Action::WriteUnanswered, true) => {
                process.replica.advance(now);
                process.replica.write(&mut records, matches!(action, Action::Write));
            }
            _ => {}
        }
    }
    now = runs.iter().map(|run| run.to).fold(now, i64::max) + LAG;
    let [_, mut last] = processes;
    last.catch_up(runs, now);
    last.lead(&records);
    last.replica.flush(&mut records, now);
    records
}

fn pod_runs() -> impl Strategy<Value = Vec<PodRun>> {
    let card = prop_oneof![
        (1..9_u64).prop_map(Card::Whole),
        (1..=25_u64).prop_map(Card::Shared),
        Just(Card::Sliced),
        Just(Card::Claimed),
    ];
    let start = prop_oneof![0..1000_i64, 6500..7500_i64, 0..100_000_i64];
    let hostile = prop_oneof![
        4 => Just(None),
        1 => Just(Some(("2020-01-01T00:00:00Z", 0))),
        1 => Just(Some(("1759-05-02T04:46:15Z", 9_999_999_999))),
        1 => Just(Some(("2300-01-01T00:00:00Z", 9_000_000_000))),
    ];
    let lives = prop::collection::vec((0..300_i64, seconds(), any::<bool>(), hostile), 1..=PODS);
    prop::collection::vec((card, start, lives), 1..4).prop_map(|cards| {
        let mut runs = Vec::new();
        for (index, (card, start, lives)) in cards.into_iter().enumerate() {
            let pods = if matches!(card, Card::Whole(_)) { 1 } else { PODS };
            runs.extend(
                lives
                    .into_iter()
                    .take(pods)
                    .map(|(delay, length, is_deleted, hostile)| PodRun {
                        card: (index, card),
                        from: start + delay,
                        to: start + delay + length,
                        is_deleted,
                        hostile,
                    }),
            );
        }
        runs
    })
}

fn seconds() -> impl Strategy<Value = i64> {
    prop_oneof![4 => 0..200_i64, 2 => 0..2000_i64, 1 => 0..40_000_i64]
}

/// `may_differ` tells the Pods that need not be billed as the plain sum says; it is given all Pods too.
fn check(actions: impl Strategy<Value = (usize, Action)>, may_differ: impl Fn(&PodRun, &[PodRun]) -> bool) {
    let step = (seconds(), actions).prop_map(|(pause, (replica, action))| (pause, replica, action));
    let config = Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let scenario = (pod_runs(), prop::collection::vec(step, 0..40));
    let outcome = TestRunner::new(config).run(&scenario, |(runs, steps)| {
        let records = play(&runs, &steps);
        let run_of = |key: &str| {
            &runs[key["pods/".len()..]
                .split(' ')
                .next()
                .unwrap()
                .parse::<usize>()
                .unwrap()]
        };
        let metered = records.seconds();
        let (expected, in_use) = plain_sum(&runs);
        for key in metered.keys().chain(expected.keys()) {
            let [metered, expected] = [&metered, &expected].map(|sums| sums.get(key).copied().unwrap_or(0.0));
            // A third of a claim is 333,333 millionths.
            let is_right = (metered - expected).abs() <= expected * 2e-6;
            prop_assert!(
                is_right || may_differ(run_of(key), &runs),
                "{key}: {metered}, not {expected}"
            );
        }
        for (card, seconds) in in_use {
            let own = records
                .metered()
                .into_iter()
                .filter(|(key, _)| run_of(key).card.0 == card);
            // Each line's cost is rounded to a millionth.
            let cost: f64 = own.map(|(_, metered)| f64::from(metered.cost) - 1e-6).sum();
            prop_assert!(
                cost <= PRICE * seconds / 3600.0,
                "card {card} is billed {cost} for {seconds} s"
            );
        }
        Ok(())
    });
    outcome.unwrap();
}

fn leading() -> impl Strategy<Value = Action> {
    prop_oneof![
        2 => Just(Action::Advance),
        2 => Just(Action::Write),
        2 => Just(Action::WriteUnanswered),
        1 => Just(Action::StepDown),
        2 => Just(Action::Lead),
    ]
}

#[test]
fn every_second_is_billed_once_whatever_becomes_of_the_writes_and_the_lease() {
    check((0..2_usize, leading()), |_, _| false);
}

#[test]
fn so_it_is_across_crashes_while_one_replica_stays_up() {
    let fail_over = (0..LAG).prop_map(|lag| (0, Action::FailOver { lag }));
    check(prop_oneof![6 => (0..2_usize, leading()), 1 => fail_over], |_, _| false);
}

#[test]
fn if_all_crash_no_card_costs_more_than_its_price_and_only_deleted_pods_can_be_missed() {
    check(
        (0..2_usize, prop_oneof![6 => leading(), 1 => Just(Action::Crash)]),
        |run, runs| {
            // The Pods that are left pay for a claim.
            let shares_with = |other: &&PodRun| other.card == run.card && run.card.1 == Card::Claimed;
            run.is_deleted || runs.iter().filter(shares_with).any(|other| other.is_deleted)
        },
    );
}
