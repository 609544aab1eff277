//! Lending GPUs and taking them back: the promises in random histories, and the order in examples.

mod cluster;
mod order;

use std::collections::BTreeSet;

use admitd_quota::preemption::{Cause, Plan, Victim};
use jiff::SignedDuration;
use serde_json::json;

use self::cluster::{Cluster, Kind, Pod, STOPPING_TIME, Work};

const POOL: u64 = 16;
/// Each team with its limit, its guarantee, and whether it lends that.
const TEAMS: [(&str, u64, u64, bool); 3] = [("a", 12, 6, true), ("b", 16, 0, true), ("c", 8, 2, false)];

fn organisation() -> Cluster {
    let mut cluster = Cluster::new(&[("pool", json!({"limits": {"gpus": POOL}}))]);
    for (team, limit, guaranteed, lend) in TEAMS {
        let spec =
            json!({"parent": "pool", "limits": {"gpus": limit}, "guaranteed": {"gpus": guaranteed}, "lend": lend});
        cluster.set_quota(team, spec);
    }
    cluster
}

/// Whether the GPUs that `of_team` gives are within all limits, beside the guarantee that is not lent.
fn fits(of_team: impl Fn(&str) -> u64) -> bool {
    let taken =
        |(team, _, guaranteed, lend): &(&str, u64, u64, bool)| of_team(team).max(if *lend { 0 } else { *guaranteed });
    TEAMS.iter().all(|(team, limit, ..)| of_team(team) <= *limit) && TEAMS.iter().map(taken).sum::<u64>() <= POOL
}

fn gpus(cluster: &Cluster, team: &str, is_counted: impl Fn(&Pod) -> bool) -> u64 {
    let pods = cluster
        .pods
        .values()
        .filter(|pod| pod.work.team == team && is_counted(pod));
    pods.map(|pod| pod.work.gpus_of_pod).sum()
}

fn settle(cluster: &mut Cluster) {
    for _ in 0..8 {
        cluster.step();
        cluster.pass_time(STOPPING_TIME);
    }
}

fn ensure(holds: bool, broken: &str) -> Result<(), String> {
    holds.then_some(()).ok_or(broken.into())
}

/// No victim is regular, and none could have stayed beside all regular Pods and the preemptible ones that stay.
fn check_victims(cluster: &Cluster, plan: &Plan) -> Result<(), String> {
    let names = |victim: &Victim| victim.pods.iter().map(|name| name.to_string()).collect::<Vec<_>>();
    let stopped: BTreeSet<String> = plan.victims.iter().flat_map(names).collect();
    ensure(
        stopped.iter().all(|name| cluster.pods[name].work.is_preemptible),
        "regular work is preempted",
    )?;
    for victim in plan
        .victims
        .iter()
        .filter(|victim| matches!(victim.cause, Some(Cause::Room(..))))
    {
        let with_victim = |team: &str| {
            let stays = |(name, pod): &(&String, &Pod)| {
                let is_spared = !stopped.contains(*name) || victim.pods.iter().any(|own| **own == ***name);
                pod.work.team == team
                    && (!pod.work.is_preemptible || (pod.runs() && pod.gone_at.is_none() && is_spared))
            };
            cluster
                .pods
                .iter()
                .filter(stays)
                .map(|(_, pod)| pod.work.gpus_of_pod)
                .sum()
        };
        ensure(!fits(with_victim), "a preemption did not help")?;
    }
    Ok(())
}

fn random_work(random: &mut fastrand::Rng, name: String) -> Work {
    let kind = [Kind::Job, Kind::Job, Kind::Replicas, Kind::BarePod][random.usize(..4)];
    Work {
        team: TEAMS[random.usize(..TEAMS.len())].0.into(),
        name,
        kind,
        pods: if kind == Kind::BarePod { 1 } else { random.u64(1..=3) },
        gpus_of_pod: random.u64(1..=3),
        is_preemptible: random.u8(..5) < 3,
        priority: ["low", "normal", "high"][random.usize(..3)],
        fits_a_node: true,
    }
}

/// Plays one random history. Returns the number of preemptions, or the promise that was broken.
fn play(seed: u64, keeps_freed_room: bool) -> Result<usize, String> {
    let (mut random, mut cluster) = (fastrand::Rng::with_seed(seed), organisation());
    cluster.keeps_freed_room = keeps_freed_room;
    let mut applied: Vec<Work> = Vec::new();
    for step in 0..120 {
        match random.u8(..12) {
            0..=2 => {
                let work = random_work(&mut random, format!("w{step}"));
                let expected = (!work.is_preemptible).then(|| cluster.admits_without_borrowers(&work));
                let is_admitted = cluster.apply(&work).is_ok();
                ensure(
                    expected.is_none_or(|expected| expected == is_admitted),
                    "preemptible work changed a regular verdict",
                )?;
                applied.extend(is_admitted.then_some(work));
            }
            3 if !applied.is_empty() => cluster.delete(&applied.swap_remove(random.usize(..applied.len())).name),
            3..=5 => cluster.run_controllers(random.u64(1..3)),
            6..=7 => cluster.start_regular_pods(),
            8..=9 => {
                let plan = cluster.plan();
                check_victims(&cluster, &plan)?;
                cluster.carry_out(plan);
            }
            _ => cluster.pass_time(SignedDuration::from_secs(20)),
        }
        ensure(fits(|team| gpus(&cluster, team, Pod::runs)), "running passed a limit")?;
    }

    settle(&mut cluster);
    for work in &applied {
        let running = cluster.running(|pod| pod.work.name == work.name);
        ensure(
            work.is_preemptible || running == work.gpus(),
            "a regular Pod still waits",
        )?;
        ensure(
            work.kind != Kind::Job || [0, work.gpus()].contains(&running),
            "half a Job runs",
        )?;
    }
    for pod in cluster.pods.values().filter(|pod| !pod.runs()) {
        let needed = if pod.work.kind == Kind::Job {
            pod.work.gpus()
        } else {
            pod.work.gpus_of_pod
        };
        let with_it = |team: &str| gpus(&cluster, team, Pod::runs) + if team == pod.work.team { needed } else { 0 };
        ensure(!fits(with_it), "work waits beside spare GPUs")?;
    }
    let plan = cluster.plan();
    ensure(
        plan.victims.is_empty() && plan.starts.is_empty() && plan.to_resume.is_empty(),
        "an idle cluster does not settle",
    )?;
    Ok(cluster.preempted.len())
}

/// The same in every run, unless `ADMITD_TEST_SEED` names another start.
fn seeds() -> std::ops::Range<u64> {
    let first = std::env::var("ADMITD_TEST_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap() * 1000);
    first..first + 80
}

#[test]
fn in_any_order_of_events_the_limits_hold_and_regular_work_is_as_if_alone() {
    let preemptions: usize = seeds()
        .map(|seed| play(seed, true).unwrap_or_else(|broken| panic!("seed {seed}: {broken}")))
        .sum();
    assert!(preemptions > 100, "{preemptions}");
}

#[test]
fn without_the_freed_room_kept_for_it_a_regular_pod_waits_for_ever() {
    let broken = seeds().find_map(|seed| play(seed, false).err());
    assert_eq!(broken.as_deref(), Some("a regular Pod still waits"));
}
