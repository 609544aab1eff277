//! End to end through a real API server, beside what Kubernetes has built in.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use admitd_testkit::measure::{fleet, heading, median, percentile};
use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, Launch, Pair, in_parallel, wait_until};
use serde_json::{Value, json};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";

fn launch() -> Launch {
    Launch::new(env!("CARGO_BIN_EXE_admitd"))
}

fn new_namespace(plane: &ControlPlane) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let name = format!("bench-{}", COUNT.fetch_add(1, Ordering::Relaxed));
    plane.create(&namespace(&name)).ok();
    name
}

/// The milliseconds of each of a thousand creates, one after the other.
fn creates(plane: &ControlPlane) -> Vec<f64> {
    let team = new_namespace(plane);
    let timed = |index| {
        let (object, started) = (isvc(&team, &format!("s{index}")), Instant::now());
        plane.create(&object).ok();
        started.elapsed().as_secs_f64() * 1e3
    };
    (0..1200).map(timed).collect::<Vec<_>>().split_off(200)
}

fn latency() {
    let plane = ControlPlane::start();
    let bare = creates(&plane);

    let rule = json!({"apiGroups": ["serving.kserve.io"], "apiVersions": ["*"], "resources": ["inferenceservices"], "operations": ["CREATE"]});
    let expression = "size(object.metadata.name) <= 53 && object.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')";
    let [_, binding] = plane.create_all([
        &named(ADMISSION, "ValidatingAdmissionPolicy", "", "name").with_spec(
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]}),
        ),
        &named(ADMISSION, "ValidatingAdmissionPolicyBinding", "", "name")
            .with_spec(json!({"policyName": "name", "validationActions": ["Deny"]})),
    ]);
    wait_until("the policy to apply", || {
        plane
            .dry_run(&isvc("team", "7b"))
            .message()
            .contains("ValidatingAdmissionPolicy")
    });
    let built_in = creates(&plane);
    plane.delete(&binding).ok();

    let _admitd = launch().start_behind(&plane);
    plane.until_denied(&isvc("team", "7b"), "[isvc-name]");
    let ours = creates(&plane);
    heading(
        "A create through the API server",
        "name rule | p50 ms | added ms | p99 ms",
    );
    for (title, samples) in [
        ("none", &bare),
        ("ValidatingAdmissionPolicy", &built_in),
        ("admitd, all policies on", &ours),
    ] {
        println!(
            "| {title} | {:.2} | {:.2} | {:.2} |",
            median(samples),
            median(samples) - median(&bare),
            percentile(samples, 0.99)
        );
    }
}

/// The median milliseconds of 200 admitted creates from 32 clients, under the quota that `impose` sets.
fn bursts(plane: &ControlPlane, impose: impl Fn(&str)) -> f64 {
    let burst = |_| {
        let team = new_namespace(plane);
        impose(&team);
        let started = Instant::now();
        in_parallel(200, 32, |index| {
            drop(plane.create(&service(&team, &format!("s{index}"), 1)).ok())
        });
        started.elapsed().as_secs_f64() * 1e3
    };
    median(&(0..12).map(burst).collect::<Vec<_>>()[3..])
}

fn quota_burst() {
    let resource_quota = |plane: &ControlPlane, team: &str| {
        let limit = |count: &str| json!({"count/inferenceservices.inference.llmkube.dev": count});
        let quota = plane
            .create(&named("v1", "ResourceQuota", team, "quota").with_spec(json!({"hard": limit("200")})))
            .ok();
        // There is no controller to do this.
        plane
            .patch_at(
                &quota,
                "status",
                json!({"status": {"hard": limit("200"), "used": limit("0")}}),
            )
            .ok();
        plane.until_admitted(&service(team, "probe", 1));
    };
    let gpu_quota = |plane: &ControlPlane, team: &str| {
        plane.create(&quota(team, 200)).ok();
        plane.until(&quota(team, 200), |quota| quota["status"].is_object());
    };
    let plane = ControlPlane::start();
    let (none, built_in) = (
        bursts(&plane, |_| {}),
        bursts(&plane, |team| resource_quota(&plane, team)),
    );
    drop(plane);
    let plane = ControlPlane::start();
    let one = (
        launch().start_behind(&plane),
        bursts(&plane, |team| gpu_quota(&plane, team)),
    )
        .1;
    drop(plane);
    let plane = ControlPlane::start();
    let two = (
        Pair::start(&plane, launch()),
        bursts(&plane, |team| gpu_quota(&plane, team)),
    )
        .1;

    heading("200 admitted creates from 32 clients", "quota | ms | ÷ ResourceQuota");
    for (title, millis) in [
        ("none", none),
        ("ResourceQuota", built_in),
        ("admitd, one replica", one),
        ("admitd, two replicas", two),
    ] {
        println!("| {title} | {millis:.0} | {:.2} |", millis / built_in);
    }
}

fn memory_by_watch() {
    let (plane, objects) = (ControlPlane::start(), fleet(10_000));
    (0..100).for_each(|index| drop(plane.create(&namespace(&format!("team-{index}"))).ok()));
    in_parallel(objects.len(), 16, |index| {
        drop(
            plane
                .create(&objects[index].with(json!({"metadata": {"uid": Value::Null, "resourceVersion": null}})))
                .ok(),
        )
    });
    let started = Instant::now();
    let admitd = launch().start_behind(&plane);
    let startup = started.elapsed().as_secs_f64();
    plane.until(&quota("team-99", 0), |quota| quota["status"]["usedGPUCount"] == 100);
    heading("With 10,000 services in view, by watch", "start-up s | MiB | peak MiB");
    println!(
        "| {startup:.2} | {:.0} | {:.0} |",
        admitd.memory("VmRSS"),
        admitd.memory("VmHWM")
    );
}

fn main() {
    latency();
    quota_burst();
    memory_by_watch();
}
