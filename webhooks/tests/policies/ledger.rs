//! The ledger's promises, in a simulated cluster where everything happens in random order.

mod action;
mod allowances;
mod api_server;
mod entries;
mod pods;
mod replica;
mod tenant;
mod tree;
mod world;

use admitd_quota::ledger::Entry;
use jiff::SignedDuration;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use self::action::{History, history};
use self::replica::{HOSTILE, Without};
use self::world::{BUSY, World};

type Promise = fn(World, &History) -> Result<(), TestCaseError>;

/// The same in every run, unless `ADMITD_TEST_SEED` names another, so that a longer run can try other histories.
fn seed() -> RngSeed {
    RngSeed::Fixed(std::env::var("ADMITD_TEST_SEED").map_or(1, |seed| seed.parse().unwrap()))
}

/// Returns the smallest history found that breaks `promise`.
fn check(promise: Promise, without: Without, cases: u32, longest: usize) -> Result<(), String> {
    let mut config = Config {
        cases,
        rng_seed: seed(),
        failure_persistence: None,
        ..Config::default()
    };
    if without != Without::Nothing {
        config.max_shrink_iters = 0;
    }
    let outcome = TestRunner::new(config).run(&history(longest), |history| promise(World::new(without), &history));
    outcome.map_err(|failure| failure.to_string())
}

#[track_caller]
fn assert_breaks(promise: Promise, without: Without, longest: usize, words: &str) {
    let failure = check(promise, without, 3000, longest).unwrap_err();
    assert!(failure.contains(words), "{failure}");
}

fn play(world: &mut World, history: &History) {
    for (replica, action) in history {
        world.act(*replica, action);
    }
}

/// Two minutes go by, with nothing but sweeps.
fn settle(world: &mut World) {
    for _ in 0..2 {
        world.pass_time(SignedDuration::from_secs(60));
        for replica in 0..2 {
            world.commit_and_watch(replica);
            world.round(replica);
            world.round(replica);
        }
    }
}

fn never_over(mut world: World, history: &History) -> Result<(), TestCaseError> {
    for (replica, action) in history {
        world.act(*replica, action);
        prop_assert!(world.room() >= 0, "a quota is overrun");
    }
    Ok(())
}

#[test]
fn no_order_of_events_overruns_a_quota() {
    check(never_over, Without::Nothing, 150, 600).unwrap();
}

#[test]
fn without_the_watermark_one_does() {
    assert_breaks(never_over, Without::Watermark, 600, "a quota is overrun");
}

#[test]
fn without_the_wait_for_a_scales_base_one_does() {
    assert_breaks(never_over, Without::WaitForScaleBase, 600, "a quota is overrun");
}

#[test]
fn without_the_get_at_the_deadline_one_does() {
    assert_breaks(never_over, Without::GetAtDeadline, 600, "a quota is overrun");
}

/// Whatever went before, nothing leaks, and a burst gets exactly the room: also beside a namespace
/// that fills the ledger with entries that can never be settled.
fn a_quiet_tenant_gets_its_room(mut world: World, history: &History) -> Result<(), TestCaseError> {
    play(&mut world, history);
    for name_length in [253; 40].into_iter().chain([1; 10]) {
        world.create(0, HOSTILE, &"x".repeat(name_length));
        world.round(0);
    }
    settle(&mut world);
    let entries = &world.api.config_map.ledger.entries;
    let is_hostile = |entry: &Entry| entry.write.object.namespace == HOSTILE;
    prop_assert!(entries.iter().any(is_hostile), "the hostile namespace holds nothing");
    prop_assert!(entries.iter().all(is_hostile), "the quiet tenant's reservations stay");

    let burst = world.room() as usize + 3;
    for index in 0..burst {
        world.create(index % 2, "a", &format!("burst-{index}"));
    }
    for _ in 0..burst {
        // The two replicas' rounds overlap, so one loses its swap.
        for replica in [0, 1, 1, 0, 0, 1] {
            world.step(replica, false);
        }
        world.commit_and_watch(0);
        world.commit_and_watch(1);
    }
    prop_assert_eq!(world.room(), 0, "the quiet tenant's room stays unused");
    Ok(())
}

#[test]
fn no_tenant_can_stop_another() {
    check(a_quiet_tenant_gets_its_room, Without::Nothing, 40, 300).unwrap();
}

#[test]
fn without_shares_one_can() {
    assert_breaks(
        a_quiet_tenant_gets_its_room,
        Without::FairShares,
        300,
        "the quiet tenant",
    );
}

#[test]
fn with_the_gets_in_the_way_of_requests_one_can() {
    assert_breaks(
        a_quiet_tenant_gets_its_room,
        Without::ProbesOffThePath,
        300,
        "the quiet tenant",
    );
}

/// The near replica gets 25 creates a second. Each step of the far one takes 50 ms.
fn a_far_replica_admits_in_time(mut world: World, history: &History) -> Result<(), TestCaseError> {
    const NEAR: usize = 0;
    const FAR: usize = 1;
    play(&mut world, history);
    settle(&mut world);
    // Near a limit, each of its requests needs a swap.
    world.replicas[NEAR].rounds.give_back_allowances();
    world.create(FAR, BUSY, "far");
    for tick in 0..150 {
        world.pass_time(SignedDuration::from_millis(10));
        if tick % 4 == 0 {
            world.create(NEAR, BUSY, &format!("near-{tick}"));
        }
        world.round(NEAR);
        world.commit_and_watch(NEAR);
        if tick % 5 == 0 {
            world.step(FAR, false);
        }
    }
    prop_assert!(world.replicas[FAR].waiting.is_empty(), "the far replica starves");
    prop_assert_eq!(world.api.gpus_in(&[BUSY]), 1 + 38, "the near replica falls behind");
    Ok(())
}

#[test]
fn no_replica_starves() {
    check(a_far_replica_admits_in_time, Without::Nothing, 20, 200).unwrap();
}

#[test]
fn without_turns_the_far_one_does() {
    assert_breaks(
        a_far_replica_admits_in_time,
        Without::Turns,
        200,
        "the far replica starves",
    );
}

#[test]
fn waiting_requests_share_one_swap() {
    let mut world = World::new(Without::Nothing);
    for index in 0..3 {
        world.create(0, "a", &index.to_string());
    }
    world.round(0);
    assert_eq!(world.admitted.len(), 3);
    assert_eq!(world.api.config_map.version, 1);
}

#[test]
fn a_watermark_from_before_a_restore_is_reset_and_stored_at_once() {
    let mut world = World::new(Without::Nothing);
    world.api.config_map.ledger.watermark.insert("pods".into(), 1_000_000);
    world.round(0);
    assert_eq!(world.api.config_map.ledger.watermark.get("pods"), None);
}
