//! What the next leader knows of the Pods that the last one never stored.

use serde_json::json;

use super::assert_seconds;
use super::rig::{Records, Replica, pod, time};

/// Two Pods come and go. The leader stores the first, and then dies.
fn crash_after_two_pods(standby: &mut Replica) -> Records {
    let mut records = Records::default();
    let mut leader = Replica::new(&records, &[], &[], 0);
    for (name, from, to) in [("stored", 10, 20), ("unstored", 30, 45)] {
        for replica in [&mut leader, &mut *standby] {
            replica.put(&pod(name, 1, from), from);
            replica.delete(name, to);
        }
        standby.remember(to);
        leader.advance(to);
        if name == "stored" {
            leader.flush(&mut records, to);
        }
    }
    records
}

#[test]
fn a_replica_that_stood_by_bills_them() {
    let mut standby = Replica::standing_by(&[], &[], 0);
    let mut records = crash_after_two_pods(&mut standby);
    standby.take_over(&records);
    standby.flush(&mut records, 60);
    assert_seconds(
        &records,
        json!({"pods/stored h100 2026-12-31": 10, "pods/unstored h100 2026-12-31": 15}),
    );
    assert_eq!(records.gaps(), []);
}

#[test]
fn one_that_started_since_or_has_forgotten_them_names_the_gap() {
    let mut standby = Replica::standing_by(&[], &[], 0);
    let mut records = crash_after_two_pods(&mut standby);
    Replica::new(&records, &[], &[], 55).flush(&mut records, 60);
    assert_seconds(&records, json!({"pods/stored h100 2026-12-31": 10}));
    assert_eq!(
        json!(records.gaps()),
        json!([{"from": time(20), "to": time(55), "pods": 0}])
    );

    let mut records = crash_after_two_pods(&mut standby);
    standby.remember(5000);
    standby.take_over(&records);
    standby.flush(&mut records, 5000);
    assert_eq!(
        json!(records.gaps()),
        json!([{"from": time(20), "to": time(45), "pods": 0}])
    );
}

#[test]
fn a_long_break_in_the_leaders_own_watch_is_a_gap_too() {
    let mut records = Records::default();
    let pods = [pod("train", 1, 0)];
    let mut leader = Replica::new(&records, &[], &pods, 0);
    for (counted, listed) in [(10, 12), (20, 200)] {
        leader.flush(&mut records, counted);
        leader.list(&pods, listed);
    }
    leader.flush(&mut records, 200);
    assert_eq!(
        json!(records.gaps()),
        json!([{"from": time(20), "to": time(200), "pods": 0}])
    );
}

#[test]
fn an_idle_meter_writes_every_ten_minutes_and_an_unused_one_never() {
    let mut records = Records::default();
    let mut leader = Replica::new(&records, &[], &[], 0);
    leader.flush(&mut records, 1000);
    assert!(records.0.is_empty());

    leader.put(&pod("train", 1, 1000), 1000);
    leader.delete("train", 1010);
    let mut writes_by = |now| {
        leader.flush(&mut records, now);
        records.0.values().map(|(_, version)| version).sum::<u64>()
    };
    assert_eq!([1010, 1300, 1600, 1700, 1800].map(&mut writes_by), [2, 2, 2, 3, 3]);
}
