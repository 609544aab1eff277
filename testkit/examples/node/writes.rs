//! Steady writes that go through admitd's webhooks and its ledger.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use admitd_testkit::Reply;
use admitd_testkit::objects::{config_map, isvc, model, namespace, pod, quota, service};
use serde_json::{Value, json};

use crate::cluster::{Cluster, eventually};

const NAMESPACE: &str = "writes";
const CAP: u32 = 100;
const PAUSE: Duration = Duration::from_millis(400);
/// Far more than any step has time for.
const MOST_ROUNDS: usize = 3000;

/// What admitd promises while a step runs. A write that it does not guard succeeds in any case.
#[derive(Clone, Copy, PartialEq)]
pub enum Promise {
    /// Valid writes succeed.
    NoFailure,
    /// Valid writes succeed, and the others are denied.
    RightVerdicts,
    /// Two releases run side by side. Nothing invalid is admitted, but a guarded write may have to be tried again.
    NoWrongAdmission,
}

/// Its name is one that every release denies.
pub fn misnamed() -> Value {
    isvc(NAMESPACE, "7b")
}

/// Waits until admitd is being called, and puts the writes under a quota.
pub fn until_guarded(cluster: &Cluster) {
    cluster.prepare(&namespace(NAMESPACE));
    eventually("a denial", || {
        cluster.dry_run(&misnamed()).is_denial("[isvc-name]").then_some(())
    });
    cluster.create(&quota(NAMESPACE, CAP));
    cluster.until_denied(&too_large(), "gpuCount");
}

fn too_large() -> Value {
    service(NAMESPACE, "large", CAP + 1)
}

/// Whether a replica has refused a call that was registered by the other release. The released one cannot say
/// to try again, since it answers a path that it does not know with a 404. Nor can it read a newer ledger.
fn is_from_other_release(reply: &Reply) -> bool {
    reply.is_denial("try again")
        || reply.is_denial("it has format 2")
        || reply.message().ends_with("could not find the requested resource")
}

/// The outcomes of the writes during one step.
#[derive(Default)]
struct Outcomes {
    count: usize,
    failures: BTreeSet<(u16, String)>,
    /// When a guarded write had to be tried again.
    refusals: Vec<Instant>,
}

impl Outcomes {
    fn add(&mut self, reply: Reply, is_right: bool, may_be_refused: bool) {
        self.count += 1;
        if !is_right && may_be_refused && is_from_other_release(&reply) {
            self.refusals.push(Instant::now());
        } else if !is_right {
            self.failures.insert((reply.code, reply.message().into()));
        }
    }

    /// Makes one write of each sort.
    fn add_round(&mut self, cluster: &Cluster, promise: Promise) {
        let is_mixed = promise == Promise::NoWrongAdmission;
        for unguarded in [config_map(NAMESPACE, "plain", json!({})), pod(NAMESPACE, "plain")] {
            let reply = cluster.dry_run(&unguarded);
            let is_right = reply.is_ok();
            self.add(reply, is_right, false);
        }
        for guarded in [isvc(NAMESPACE, "steady"), service(NAMESPACE, "steady", 1)] {
            let reply = cluster.create(&guarded);
            let is_right = reply.is_ok();
            self.add(reply, is_right, is_mixed);
            cluster.delete(&guarded);
        }
        if promise != Promise::NoFailure {
            for (invalid, words) in [(misnamed(), "[isvc-name]"), (too_large(), "gpuCount")] {
                let reply = cluster.create(&invalid);
                let is_right = reply.is_denial(words);
                self.add(reply, is_right, is_mixed);
            }
        }
    }
}

/// Runs `step` under steady writes, and checks that admitd keeps its `promise`.
pub fn during(cluster: &Cluster, what: &str, promise: Promise, step: impl FnOnce()) {
    cluster.prepare(&namespace(NAMESPACE));
    let model_name = too_large()["spec"]["modelRef"].take();
    cluster.create(&model(NAMESPACE, model_name.as_str().unwrap(), 1));
    let (stop, stopped) = mpsc::channel::<()>();
    let write = move || {
        let mut outcomes = Outcomes::default();
        for _ in (0..MOST_ROUNDS).take_while(|_| stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout)) {
            outcomes.add_round(cluster, promise);
        }
        outcomes
    };
    let outcomes = std::thread::scope(|scope| {
        let writer = scope.spawn(write);
        // Dropped by a panic too.
        let stop = stop;
        step();
        drop(stop);
        writer.join().unwrap()
    });
    assert!(
        outcomes.count > 0 && outcomes.failures.is_empty(),
        "{what}: {:#?}",
        outcomes.failures
    );
    println!("  {what}: none of {} writes went wrong", outcomes.count);
    if let (Some(first), Some(last)) = (outcomes.refusals.first(), outcomes.refusals.last()) {
        let (count, seconds) = (outcomes.refusals.len(), (*last - *first).as_secs());
        println!("  {what}: {count} guarded writes had to be tried again, within {seconds} s");
    }
}
