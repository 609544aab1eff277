//! How long the choice of what to preempt takes, and what lending gains in a simulated week.

#[path = "../tests/policies/spare/cluster.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod cluster;
#[path = "../tests/policies/harness.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod harness;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use admitd_quota::preemption::Survey;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use self::cluster::{Cluster, STARVATION, Work};

const TEAMS: usize = 12;
const POOL: u64 = 600;
const GUARANTEE: u64 = 40;
const TICK: SignedDuration = SignedDuration::from_secs(10);
const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
/// How often a Job that was refused is applied again.
const RETRY: SignedDuration = SignedDuration::from_mins(10);
/// The work that a Job loses when it is preempted, as if it saved its state every half hour.
const LOST: SignedDuration = SignedDuration::from_mins(15);

fn main() {
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    for (name, run) in [("choice", choice as fn()), ("week", week)] {
        if wanted.as_deref().is_none_or(|wanted| wanted == name) {
            run();
        }
    }
}

/// 10,000 preemptible Jobs of one GPU fill 1,000 teams' pool, whose limit then falls by 512.
fn choice() {
    let mut cluster = Cluster::new(&[("pool", json!({"limits": {"gpus": 10_000}}))]);
    for department in 0..10 {
        cluster.set_quota(&format!("d{department}"), json!({"parent": "pool"}));
    }
    for team in 0..1000 {
        let name = format!("t{team}");
        cluster.set_quota(
            &name,
            json!({"parent": format!("d{}", team % 10), "limits": {"gpus": 16}, "guaranteed": {"gpus": 8}}),
        );
        for job in 0..10 {
            cluster
                .apply(&Work::job(&name, &format!("{name}-{job}"), 1, 1).preemptible())
                .unwrap();
        }
    }
    cluster.run_controllers(1);
    cluster.set_quota("pool", json!({"limits": {"gpus": 10_000 - 512}}));

    let view = cluster.view.usage_view().unwrap();
    let mut runs: Vec<[Duration; 3]> = Vec::new();
    for _ in 0..21 {
        let began = Instant::now();
        let (mut survey, namespaces) = (Survey::new(view, &[]), Survey::namespaces(view));
        let mut longest_lock = began.elapsed();
        for namespace in namespaces {
            let locked = Instant::now();
            survey.add_namespace(view, &namespace, true, &|_| false);
            longest_lock = longest_lock.max(locked.elapsed());
        }
        let copied = began.elapsed();
        assert_eq!(survey.decide(STARVATION).victims.len(), 512);
        runs.push([began.elapsed(), copied, longest_lock]);
    }
    runs.sort();
    let [all, copying, longest_lock] = runs[runs.len() / 2];
    println!(
        "choosing 512 of 10,000 workloads under 1,011 quotas: {all:.1?}, of which {copying:.1?} copy from the view; longest lock {longest_lock:.1?}"
    );
}

struct Job {
    work: Work,
    left: SignedDuration,
    /// The time at which it is next applied, until it is admitted.
    due: Option<Timestamp>,
    /// The time at which it was admitted within its team's guarantee, until it runs.
    guaranteed_since: Option<Timestamp>,
}

/// Each team is busy on a day with a chance of one in three. It then wants about 140 GPUs, and otherwise about 9.
fn arrivals(start: Timestamp) -> Vec<Job> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut jobs = Vec::new();
    for (day, team) in (0..7).flat_map(|day| (0..TEAMS).map(move |team| (day, team))) {
        for _ in 0..if random.u8(..3) == 0 { 64 } else { 4 } {
            let (pods, gpus_of_pod) = [(1, 1), (1, 2), (1, 4), (1, 8), (2, 8), (4, 8)][random.usize(..6)];
            jobs.push(Job {
                work: Work::job(&format!("t{team}"), &format!("j{}", jobs.len()), pods, gpus_of_pod),
                left: SignedDuration::from_mins(random.i64(60..=540)),
                due: Some(start + SignedDuration::from_mins(day * 1440 + random.i64(0..1440))),
                guaranteed_since: None,
            });
        }
    }
    jobs
}

fn week() {
    for lends in [false, true] {
        let mut cluster = Cluster::new(&[("pool", json!({"limits": {"gpus": POOL}}))]);
        for team in 0..TEAMS {
            cluster.set_quota(
                &format!("t{team}"),
                json!({"parent": "pool", "limits": {"gpus": 200}, "guaranteed": {"gpus": GUARANTEE}}),
            );
        }
        let (end, mut jobs) = (cluster.now + WEEK, arrivals(cluster.now));
        let (all, mut seen) = (jobs.len(), None);
        let (mut gpu_ticks, mut longest_wait, mut preemptions) = (0, SignedDuration::ZERO, 0);
        while cluster.now < end {
            let now = cluster.now;
            for job in jobs.iter_mut().filter(|job| job.due.is_some_and(|due| due <= now)) {
                apply(job, lends, &mut cluster);
            }
            while seen.replace(cluster.view.usage().unwrap().revision()) != seen {
                cluster.step();
            }
            preemptions += cluster.preempted.len();
            let preempted = std::mem::take(&mut cluster.preempted);
            let mut running: BTreeMap<&str, u64> = BTreeMap::new();
            for pod in cluster.pods.values().filter(|pod| pod.runs() && pod.gone_at.is_none()) {
                *running.entry(&pod.work.name).or_default() += pod.work.gpus_of_pod;
            }
            for job in jobs.iter_mut().filter(|job| job.due.is_none()) {
                if running.get(&*job.work.name) == Some(&job.work.gpus()) {
                    job.left -= TICK;
                    gpu_ticks += job.work.gpus();
                    longest_wait = longest_wait.max(now.duration_since(job.guaranteed_since.take().unwrap_or(now)));
                } else if preempted.contains(&job.work.name) {
                    job.left += LOST;
                }
            }
            for job in jobs.extract_if(.., |job| !job.left.is_positive()) {
                cluster.delete(&job.work.name);
            }
            cluster.pass_time(TICK);
        }
        let share = 100.0 * gpu_ticks as f64 * TICK.as_secs_f64() / (POOL as f64 * WEEK.as_secs_f64());
        println!(
            "a week {} the label: {share:.1} % of the GPUs in use, {} of {all} Jobs done, {preemptions} preemptions, longest wait within a guarantee {longest_wait:#}",
            if lends { "with" } else { "without" },
            all - jobs.len()
        );
    }
}

/// With `lends`, a Job that its team's guarantee has no room for is preemptible.
fn apply(job: &mut Job, lends: bool, cluster: &mut Cluster) {
    let of_team = cluster
        .workloads
        .values()
        .filter(|(work, _)| work.team == job.work.team && !work.is_preemptible);
    let is_guaranteed = of_team.map(|(work, _)| work.gpus()).sum::<u64>() + job.work.gpus() <= GUARANTEE;
    job.work.is_preemptible = lends && !is_guaranteed;
    job.due = cluster.apply(&job.work).is_err().then(|| cluster.now + RETRY);
    job.guaranteed_since = is_guaranteed.then(|| job.guaranteed_since.unwrap_or(cluster.now));
}
