//! The same cluster, with bursts and so much room that replicas take allowances.

use admitd_quota::ledger::Allowance;
use jiff::SignedDuration;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, TestRunner};
use serde_json::json;

use super::action::{Action, machinery};
use super::replica::{HOSTILE, Without};
use super::tree::workload;
use super::world::{World, pick};
use super::{seed, settle};

/// The teams `a` and `b` share the pool, and `b` has a guarantee.
const POOL: i64 = 100;
const GUARANTEED: i64 = 32;

#[derive(Clone, Debug)]
enum Move {
    Machinery(Action),
    Round,
    Moment,
    /// Bare Pods if each has one replica, else Deployments.
    Burst {
        team: &'static str,
        count: u8,
        replicas: u8,
    },
    /// One Deployment for all that `a` has room for by this replica's view, or nearly.
    TakeTheRest {
        less: u8,
    },
    Delete(Index),
}

fn moves() -> impl Strategy<Value = Vec<(usize, Move)>> {
    let one = prop_oneof![
        40 => machinery().prop_map(Move::Machinery),
        14 => Just(Move::Round),
        4 => Just(Move::Moment),
        12 => (select(&["a", "a", "b"][..]), 1..5_u8, 1..3_u8).prop_map(|(team, count, replicas)| Move::Burst { team, count, replicas }),
        2 => (0..4_u8).prop_map(|less| Move::TakeTheRest { less }),
        3 => any::<Index>().prop_map(Move::Delete),
    ];
    prop::collection::vec((0..2_usize, one), 0..150)
}

fn world(without: Without) -> World {
    let quotas = vec![
        json!({"is": "cluster-quota pool", "spec": {"limits": {"gpus": POOL}}}),
        json!({"is": "cluster-quota a", "spec": {"parent": "pool", "namespaces": ["a"]}}),
        json!({"is": "cluster-quota b", "spec": {"parent": "pool", "namespaces": ["b"], "guaranteed": {"gpus": GUARANTEED}}}),
    ];
    let config = json!({"policies": {"gpu-quota": {"workloads": ["pods", "deployments.apps"]}}});
    let mut world = World::with_quotas(config, quotas, without);
    world.api.config_map_bytes = 1 << 20;
    (0..2).for_each(|replica| world.act(replica, &Action::Crash));
    world
}

impl World {
    /// The GPUs that `a` could still take, by what is really stored.
    fn left_in_pool(&self) -> i64 {
        POOL - self.used_by("a")[0] - self.used_by("b")[0].max(GUARANTEED)
    }

    fn create_many(&mut self, replica: usize, team: &str, count: u8, replicas: u8) {
        (0..count).for_each(|_| self.create_workload(replica, workload(team, replicas, None)));
    }

    fn make_with_room(&mut self, replica: usize, next: &Move) {
        match *next {
            Move::Machinery(ref action) => self.act(replica, action),
            Move::Round => self.round(replica),
            Move::Moment => self.pass_time(SignedDuration::from_millis(300)),
            Move::Burst { team, count, replicas } => self.create_many(replica, team, count, replicas),
            Move::TakeTheRest { less } => {
                self.create_many(replica, "a", 1, (self.left_in_pool() as u8).saturating_sub(less));
            }
            Move::Delete(index) => {
                if let Some(object) = pick(index, self.workloads()).cloned() {
                    self.api.delete(&object);
                }
            }
        }
    }

    fn allowances(&self) -> &[Allowance] {
        &self.api.config_map.ledger.allowances
    }

    /// Lets the replica take an allowance for Pods of `a`, and use it once.
    fn start_a_burst(&mut self, replica: usize) {
        self.create_many(replica, "a", 2, 1);
        self.round(replica);
        self.create_many(replica, "a", 1, 1);
        assert_eq!(self.replicas[replica].from_allowances.len(), 1);
    }
}

/// Returns the number of writes that were admitted from allowances.
fn check(cases: u32) -> Result<usize, String> {
    let config = Config {
        cases,
        rng_seed: seed(),
        failure_persistence: None,
        ..Config::default()
    };
    let from_allowances = std::cell::Cell::new(0);
    let outcome = TestRunner::new(config).run(&moves(), |moves| {
        let mut world = world(Without::Nothing);
        for (replica, next) in &moves {
            world.make_with_room(*replica, next);
            prop_assert!(world.left_in_pool() >= 0, "a quota is overrun");
        }
        from_allowances.update(|count| count + world.replicas[0].from_allowances.len());

        settle(&mut world);
        settle(&mut world);
        let ledger = &world.api.config_map.ledger;
        prop_assert!(ledger.entries.is_empty() && ledger.allowances.is_empty(), "room leaks");
        // More come than fit, one at a time, so that allowances are taken and must come back.
        for index in 0..world.left_in_pool() as usize + 8 {
            world.create_many(index % 2, "a", 1, 1);
            for replica in [0, 1, 0, 1] {
                world.round(replica);
                world.commit_and_watch(replica);
            }
        }
        prop_assert_eq!(world.left_in_pool(), 0, "room stays unused");
        Ok(())
    });
    outcome
        .map(|()| from_allowances.get())
        .map_err(|failure| failure.to_string())
}

#[test]
fn with_allowances_no_order_of_events_overruns_a_quota_or_wastes_its_room() {
    let from_allowances = check(30).unwrap();
    assert!(from_allowances > 20, "{from_allowances}");
}

/// One replica's allowance goes back while its writes are in flight, and the other is asked for their room too.
fn left_after_settling(without: Without) -> i64 {
    let mut world = world(without);
    world.start_a_burst(0);
    world.pass_time(SignedDuration::from_secs(1));
    world.round(0);
    for replicas in [66, 65] {
        world.create_many(1, "a", 1, replicas);
    }
    world.round(1);
    world.commit_and_watch(1);
    world.left_in_pool()
}

#[test]
fn without_settling_a_quota_is_overrun() {
    assert_eq!(left_after_settling(Without::Nothing), 0);
    assert_eq!(left_after_settling(Without::Settling), -1);
}

/// One replica holds an allowance and goes on using it, while the other is asked for all the rest.
fn gets_the_rest_beside_a_burst(without: Without) -> bool {
    let mut world = world(without);
    world.start_a_burst(0);
    world.commit_and_watch(1);
    world.create_many(1, "a", 1, world.left_in_pool() as u8);
    for replica in [1, 0, 1] {
        world.pass_time(SignedDuration::from_millis(100));
        world.round(replica);
        world.commit_and_watch(replica);
    }
    world.left_in_pool() == 0
}

#[test]
fn a_request_that_lacks_only_the_room_of_an_allowance_gets_that_back_but_not_without_the_recall() {
    assert!(gets_the_rest_beside_a_burst(Without::Nothing));
    assert!(!gets_the_rest_beside_a_burst(Without::Recall));
}

/// The survivor's watch of Pods lags all along. Returns what is left once it has been asked for more than there is.
fn left_after_a_crash(without: Without) -> i64 {
    let mut world = world(without);
    world.create_many(0, "a", 2, 1);
    world.round(0);
    world.commit_and_watch(0);
    world.commit_and_watch(1);
    world.pass_time(SignedDuration::from_secs(1));
    world.round(1);
    world.create_many(0, "a", 5, 1);
    world.commit_and_watch(0);
    assert!(world.allowances()[0].amount.gpus as i64 <= (POOL - GUARANTEED) / 4);
    world.act(0, &Action::Crash);

    world.pass_time(SignedDuration::from_secs(62));
    for replicas in [62, 61] {
        world.create_many(1, "a", 1, replicas);
    }
    world.round(1);
    world.commit_and_watch(0);
    world.left_in_pool()
}

#[test]
fn a_dead_replicas_allowance_goes_only_once_the_view_has_what_it_admitted() {
    assert_eq!(left_after_a_crash(Without::Nothing), 0);
    assert_eq!(left_after_a_crash(Without::GetAtDeadline), -1);
}

#[test]
fn a_burst_needs_no_swap_and_its_allowance_goes_back_when_it_is_idle() {
    let mut world = world(Without::Nothing);
    world.start_a_burst(0);
    world.create_many(0, "a", 5, 1);
    assert_eq!((world.admitted.len(), world.api.config_map.version), (8, 1));
    world.pass_time(SignedDuration::from_millis(500));
    world.round(0);
    assert_eq!(
        (world.allowances().len(), world.api.config_map.ledger.entries.len()),
        (0, 8)
    );
}

#[test]
fn an_allowance_ends_with_the_limit_that_it_was_taken_under() {
    assert_allowance_ends_with(json!({"is": "cluster-quota pool", "spec": {"limits": {"gpus": GUARANTEED + 3}}}));
}

#[test]
fn an_allowance_ends_when_a_sibling_is_guaranteed_its_room() {
    let spec = json!({"parent": "pool", "namespaces": ["b"], "guaranteed": {"gpus": POOL - 3}});
    assert_allowance_ends_with(json!({"is": "cluster-quota b", "spec": spec}));
}

/// `quota` leaves the team `a` no room beyond the three GPUs that started its burst.
#[track_caller]
fn assert_allowance_ends_with(quota: serde_json::Value) {
    let mut world = world(Without::Nothing);
    world.start_a_burst(0);
    world.api.put(crate::harness::thing(quota));
    let in_flight = std::mem::take(&mut world.admitted);
    world.commit_and_watch(0);
    world.create_many(0, "a", 1, 1);
    (0..3).for_each(|_| world.round(0));
    assert_eq!(
        (in_flight.len(), world.admitted.len(), world.replicas[0].waiting.len()),
        (3, 0, 0)
    );
}

#[test]
fn writes_that_are_never_stored_get_no_more_of_the_ledger_through_allowances() {
    let entries_after_flood = |takes_allowances: bool| {
        let mut world = World::new(Without::Nothing);
        world.api.config_map_bytes = 1 << 18;
        world.act(0, &Action::Crash);
        if !takes_allowances {
            world.replicas[0].rounds.give_back_allowances();
        }
        for _ in 0..150 {
            world.create(0, HOSTILE, &"x".repeat(250));
            world.round(0);
            world.pass_time(SignedDuration::from_millis(20));
        }
        assert_eq!(world.replicas[0].from_allowances.is_empty(), !takes_allowances);
        world.api.config_map.ledger.entries.len()
    };
    let [with, without] = [true, false].map(entries_after_flood);
    assert!(with <= without * 3 / 2, "{with}, {without}");
}
