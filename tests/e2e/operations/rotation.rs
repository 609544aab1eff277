//! Changes under steady load, through which not one call may fail.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::sleep;
use std::time::Duration;

use admitd_certs::{Material, Rotation, certificates};
use admitd_testkit::objects::*;
use admitd_testkit::tls::{identity, serves};
use admitd_testkit::{ControlPlane, Pair, in_parallel, wait_until};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{decoded, launch, validating_configuration, write};

const HOST: &str = "admitd.admitd-system.svc";

/// The load has a rate, so that it leaves CPU for the tests beside it.
const BETWEEN_WRITES: Duration = Duration::from_millis(20);
const BETWEEN_BURSTS: Duration = Duration::from_millis(500);

fn published(plane: &ControlPlane) -> String {
    decoded(&plane.get(&validating_configuration()).unwrap()["webhooks"][0]["clientConfig"]["caBundle"])
}

/// Runs `changes` while clients keep writing. It is given a way to wait for some more writes.
fn under_load(plane: &ControlPlane, changes: impl FnOnce(&dyn Fn())) {
    struct StopOnDrop<'a>(&'a AtomicBool);

    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }

    let stop = AtomicBool::new(false);
    let calls = AtomicUsize::new(0);
    let finished_bursts = AtomicUsize::new(0);
    let write = || plane.dry_run(&isvc("team", "chat"));
    let steady = || {
        let mut failures = Vec::new();
        while !stop.load(SeqCst) {
            let reply = write();
            calls.fetch_add(1, SeqCst);
            if !reply.is_ok() {
                failures.push(reply);
            }
            sleep(BETWEEN_WRITES);
        }
        failures
    };
    // An open connection never sees a new certificate. The API server keeps 25 idle ones, so
    // bursts of more than that bring new handshakes all the time.
    let bursts = || {
        let mut failures = Vec::new();
        while !stop.load(SeqCst) {
            let replies = in_parallel(40, 40, |_| write());
            failures.extend(replies.into_iter().filter(|reply| !reply.is_ok()));
            finished_bursts.fetch_add(1, SeqCst);
            sleep(BETWEEN_BURSTS);
        }
        failures
    };
    let failures: Vec<_> = std::thread::scope(|scope| {
        let stopper = StopOnDrop(&stop);
        let clients = [scope.spawn(steady), scope.spawn(bursts)];
        let some_more = || {
            let enough = calls.load(SeqCst) + 20;
            wait_until("more writes", || calls.load(SeqCst) > enough);
            // The first of these may be under way already.
            let enough = finished_bursts.load(SeqCst) + 2;
            wait_until("more handshakes", || finished_bursts.load(SeqCst) >= enough);
        };
        some_more();
        changes(&some_more);
        some_more();
        drop(stopper);
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    assert!(
        failures.is_empty(),
        "{} of {calls:?} failed, first {:?}",
        failures.len(),
        failures[0]
    );
}

#[test]
fn the_leaf_and_the_ca_rotate_and_the_config_reloads() {
    let plane = ControlPlane::start();
    let rotation = Rotation {
        names: vec![HOST.into()],
        overlap: SignedDuration::ZERO,
    };
    // A certificate is renewed with a third of its life left; these get there in some seconds.
    let due_in = |lifetime: SignedDuration, seconds: i64| {
        Timestamp::now() - lifetime * 2 / 3 + SignedDuration::from_secs(100 + seconds)
    };
    let old = rotation.start(due_in(Rotation::CA_LIFETIME, 18)).unwrap();
    let (_, Material { leaf, authorities }) = rotation
        .advance(&old, true, due_in(Rotation::LEAF_LIFETIME, 6))
        .unwrap()
        .unwrap();
    let data = json!({"tls.crt": leaf.certificate, "tls.key": leaf.key, "ca.crt": authorities.certificate, "ca.key": authorities.key});
    let stored = secret("admitd-system", "admitd-tls", data);
    plane.create_all([&namespace("admitd-system"), &stored]);

    let pair = Pair::start(&plane, launch().args(["--tls-overlap-seconds=3"]));
    under_load(&plane, |some_more| {
        let changed = |key: &str, from: &str| plane.until(&stored, |secret| decoded(&secret["data"][key]) != from);
        changed("tls.crt", &leaf.certificate);
        wait_until("both to serve the new leaf", || {
            pair.replicas.iter().all(|replica| !serves(replica.port, &leaf))
        });
        changed("ca.crt", &authorities.certificate);
        wait_until("the old CA to go", || {
            !published(&plane).contains(&authorities.certificate)
        });
        assert_eq!(certificates(&published(&plane)).unwrap().len(), 1);

        let rule = json!({"id": "r", "match": {"resources": ["inferenceservices.serving.kserve.io"], "namespaceSelector": {"matchLabels": {"a": "b"}}}, "cel": "false"});
        for config in [
            json!({"defaultMode": "warn", "policies": {"gpu-quota": {"mode": "off"}}}),
            json!({"rules": [rule]}),
        ] {
            for replica in pair.replicas.iter() {
                replica.reconfigure(&config);
            }
            some_more();
        }
    });
    let logs = pair.replicas.iter().map(|replica| replica.log()).collect::<String>();
    for (step, count) in [("RenewedLeaf", 2), ("AddedCa", 1), ("DroppedOldCa", 1)] {
        assert_eq!(logs.matches(step).count(), count, "{step}");
    }
}

#[test]
fn two_replicas_agree_on_one_ca_and_restart_one_after_the_other() {
    let plane = ControlPlane::start();
    // The default. On a busy machine, a shorter drain can end before each idle connection has had its last call.
    let mut pair = Pair::start(&plane, launch().args(["--drain-seconds=5"]));
    let secret = plane
        .get(&named("v1", "Secret", "admitd-system", "admitd-tls"))
        .unwrap();
    let leaf = admitd_certs::KeyPair {
        certificate: decoded(&secret["data"]["tls.crt"]),
        key: decoded(&secret["data"]["tls.key"]),
    };
    assert!(pair.replicas.iter().all(|replica| serves(replica.port, &leaf)));
    assert_eq!(published(&plane), decoded(&secret["data"]["ca.crt"]));
    under_load(&plane, |some_more| {
        for index in [0, 1] {
            let mut old = pair.replace(index);
            old.signal("TERM");
            wait_until("it to go unready", || !old.is_ready());
            assert!(admitd_testkit::wait_for("it to exit", || old.exit_status()).success());
            some_more();
        }
    });
    pair.leader();
}

#[test]
fn supplied_files_are_reloaded_and_a_bad_pair_is_not() {
    let plane = ControlPlane::start();
    let folder = tempfile::tempdir().unwrap();
    let supply = |ca: &String, leaf: &admitd_certs::KeyPair| {
        [("cert", &leaf.certificate), ("key", &leaf.key), ("ca", ca)]
            .map(|(name, pem)| format!("--tls-{name}={}", write(&folder, name, pem)))
    };
    let (first_ca, first_leaf) = identity(HOST);
    let (second_ca, second_leaf) = identity(HOST);
    let pair = Pair::start(
        &plane,
        launch()
            .args(supply(&first_ca, &first_leaf))
            .args(["--tls-overlap-seconds=5"]),
    );
    under_load(&plane, |_| {
        write(&folder, "key", &second_leaf.key);
        pair.replicas[0].until_logged("the key does not go with the certificate");
        assert!(serves(pair.replicas[0].port, &first_leaf));
        supply(&second_ca, &second_leaf);
        wait_until("both to serve the new leaf", || {
            pair.replicas.iter().all(|replica| serves(replica.port, &second_leaf))
        });
        assert_eq!(published(&plane), format!("{}{}", second_ca, first_ca));
        wait_until("the previous CA to go", || published(&plane) == second_ca);
    });
    assert!(pair.metric("admitd_certificate_reloads_total", &[("result", "error")]) >= 1.0);
}
