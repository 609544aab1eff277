//! What admission adds to one create.

use std::time::Instant;

use admitd_testkit::measure::{heading, median, percentile};
use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, wait_until};
use serde_json::{Value, json};

use crate::idle::IdleWebhook;
use crate::{ADMISSION, launch, new_namespace};

/// Prints a row for each cluster, and compares them with the first. Each has 1,000 creates, one after the other.
fn compare(title: &str, clusters: &[(&str, &ControlPlane)], object: fn(&str, &str) -> Value) {
    const WARM_UP: usize = 200;
    const TURN: usize = 50;
    let mut millis = vec![Vec::new(); clusters.len()];
    let teams: Vec<String> = clusters.iter().map(|(_, plane)| new_namespace(plane)).collect();
    // They take turns, since the speed of a shared machine drifts.
    for first in (0..WARM_UP + 1000).step_by(TURN) {
        for (((_, plane), team), millis) in clusters.iter().zip(&teams).zip(&mut millis) {
            for index in first..first + TURN {
                let object = object(team, &format!("s{index}"));
                let started = Instant::now();
                plane.create(&object).ok();
                millis.push(started.elapsed().as_secs_f64() * 1e3);
            }
        }
    }
    heading(title, "admission | p50 ms | added ms | ÷ the first | p99 ms");
    let bare = median(&millis[0][WARM_UP..]);
    for ((title, _), millis) in clusters.iter().zip(&millis) {
        let p50 = median(&millis[WARM_UP..]);
        let p99 = percentile(&millis[WARM_UP..], 0.99);
        println!(
            "| {title} | {p50:.2} | {:.2} | {:.2} | {p99:.2} |",
            p50 - bare,
            p50 / bare
        );
    }
}

fn creates_of_services() -> Value {
    json!({"apiGroups": ["serving.kserve.io"], "apiVersions": ["*"], "resources": ["inferenceservices"], "operations": ["CREATE"]})
}

fn impose_admission_policy(plane: &ControlPlane) {
    let expression = "size(object.metadata.name) <= 53 && object.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')";
    let policy = named(ADMISSION, "ValidatingAdmissionPolicy", "", "name").with_spec(
        json!({"matchConstraints": {"resourceRules": [creates_of_services()]}, "validations": [{"expression": expression}]}),
    );
    let binding = named(ADMISSION, "ValidatingAdmissionPolicyBinding", "", "name")
        .with_spec(json!({"policyName": "name", "validationActions": ["Deny"]}));
    plane.create_all([&policy, &binding]);
    wait_until("the policy to apply", || {
        let reply = plane.dry_run(&isvc("team", "7b"));
        reply.message().contains("ValidatingAdmissionPolicy")
    });
}

pub fn of_a_service() {
    let [bare, built_in, idle, ours] = [(); 4].map(|()| ControlPlane::start());
    impose_admission_policy(&built_in);
    let admitd = launch().start_behind(&ours);
    ours.until_denied(&isvc("team", "7b"), "[isvc-name]");
    let _idle = IdleWebhook::start(&idle, &isvc("team", "probe"));
    let clusters = [
        ("none", &bare),
        ("ValidatingAdmissionPolicy", &built_in),
        ("a webhook that does nothing", &idle),
        ("admitd, all policies on", &ours),
    ];
    compare("A create of a service, with a rule on its name", &clusters, isvc);

    let calls = || admitd.metric("admitd_admission_requests_total", &[]);
    let before = calls();
    ours.create(&isvc("team", "counted")).ok();
    println!("\nCalls to admitd for one create: {}", calls() - before);
}

/// One entry in each phase, whose condition is `false`. That is the least that a webhook on Pods can cost.
fn impose_false_conditions(plane: &ControlPlane) {
    let entry = json!({
        "name": "never.example.com",
        "clientConfig": {"url": "https://127.0.0.1:1/"},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        "matchConditions": [{"name": "never", "expression": "false"}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        plane
            .create(&named(ADMISSION, kind, "", "never").with(json!({"webhooks": [entry]})))
            .ok();
    }
}

pub fn of_a_pod_without_gpus() {
    let [floor, bare, usual, only_entries] = [(); 4].map(|()| ControlPlane::without_operators());
    impose_false_conditions(&floor);
    let _usual = launch().start_behind(&usual);
    launch().start_behind(&only_entries).kill();
    let clusters = [
        ("a false condition in each phase", &floor),
        ("none", &bare),
        ("admitd", &usual),
        ("admitd's entries, with no replica to watch Pods", &only_entries),
    ];
    compare("A create of a Pod without GPUs", &clusters, pod);
}
