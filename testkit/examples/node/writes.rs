//! Steady writes that go through admitd's webhooks and its ledger.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use admitd_testkit::objects::{isvc, model, namespace, quota, service};
use serde_json::Value;

use crate::cluster::{Cluster, eventually};

const NAMESPACE: &str = "writes";
const PAUSE: Duration = Duration::from_millis(400);
/// Far more than any step has time for.
const MOST_ROUNDS: usize = 3000;

/// Its name is one that every release denies.
pub fn misnamed() -> Value {
    isvc(NAMESPACE, "7b")
}

/// Waits until admitd is being called, and puts the writes under a quota.
pub fn until_guarded(cluster: &Cluster) {
    cluster.create(&namespace(NAMESPACE));
    eventually("a denial", || {
        cluster.dry_run(&misnamed()).is_denial("[isvc-name]").then_some(())
    });
    cluster.create(&quota(NAMESPACE, 10_000));
}

/// Runs `step` under writes, of which none may fail. If `is_guarded`, none may slip past admitd either.
pub fn during(cluster: &Cluster, what: &str, is_guarded: bool, step: impl FnOnce()) {
    let gpus = service(NAMESPACE, "steady", 1);
    cluster.create(&namespace(NAMESPACE));
    cluster.create(&model(NAMESPACE, gpus["spec"]["modelRef"].as_str().unwrap(), 1));
    let (stop, stopped) = mpsc::channel::<()>();
    let write = move || {
        let mut outcomes = Vec::new();
        while outcomes.len() < 3 * MOST_ROUNDS && stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
            for object in [&isvc(NAMESPACE, "steady"), &gpus] {
                let reply = cluster.create(object);
                outcomes.push((reply.is_ok(), reply));
                cluster.delete(object);
            }
            if is_guarded {
                let reply = cluster.dry_run(&misnamed());
                outcomes.push((reply.is_denial("[isvc-name]"), reply));
            }
        }
        outcomes
    };
    let mut outcomes = std::thread::scope(|scope| {
        let writer = scope.spawn(write);
        // Dropped by a panic too.
        let stop = stop;
        step();
        drop(stop);
        writer.join().unwrap()
    });
    let count = outcomes.len();
    outcomes.retain(|(is_right, _)| !is_right);
    println!("  {what}: {} of {count} writes failed", outcomes.len());
    let failures: BTreeSet<_> = outcomes
        .iter()
        .map(|(_, reply)| (reply.code, reply.message()))
        .collect();
    assert!(count > 0 && failures.is_empty(), "{what}: {failures:#?}");
}
