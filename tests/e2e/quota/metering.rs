//! GPU-hours in a cluster: Pods with back-dated timestamps, leaders that die, and budgets.

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, Controllers, Pair, path_of, wait_until};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{admitd, admitd_on, assert_has, json, launch};

const HOUR: i64 = 3600;
/// Whatever the day, these hold all that a test has back-dated.
pub(super) const ALL_DAYS: [&str; 2] = ["--from=2026-01-01", "--to=2200-01-01"];

pub(super) fn config(flush_seconds: u32) -> Value {
    with_two_models().with(json!({
        "policies": {"gpu-quota": {"models": {"h100": {"hourlyCost": 3}}}},
        "reconcilers": {"gpu-usage": {"flushSeconds": flush_seconds, "labels": ["cost-center"]}},
    }))
}

pub(super) fn cluster_with_a_node() -> ControlPlane {
    with_a_node(ControlPlane::without_operators())
}

pub(super) fn with_a_node(plane: ControlPlane) -> ControlPlane {
    plane
        .create(&named("v1", "Node", "", "big").labelled("product", "h100"))
        .ok();
    plane
}

pub(super) fn run_pod(plane: &ControlPlane, pod: Value, from: Timestamp, to: Option<Timestamp>) -> Value {
    let pod = plane.create(&pod.with_spec(json!({"schedulerName": "none"}))).ok();
    plane.patch_at(&pod, "status", ran(from, to)).ok();
    // Bound last, so that the meter never sees other times.
    let binding = json!({"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": "big"}});
    let path = format!("{}/binding", path_of(&pod));
    plane.call("POST", &path, "application/json", &binding).ok();
    pod
}

pub(super) fn report(plane: &ControlPlane, by: &str) -> Value {
    json(&admitd_on(plane, &[&["usage", "-o", "json", "--by", by], &ALL_DAYS[..]].concat()).ok())
}

pub(super) fn seconds_of(plane: &ControlPlane, pod: &str) -> i64 {
    let report = report(plane, "namespace,workload");
    let mut rows = report["rows"].as_array().unwrap().iter();
    let row = rows.find(|row| row["workload"] == format!("pods/{pod}"));
    row.map_or(0, |row| (row["gpuHours"].as_f64().unwrap() * 3600.0).round() as i64)
}

pub(super) fn until_seconds(plane: &ControlPlane, pod: &str, expected: i64) {
    wait_until(&format!("{expected} GPU-seconds of {pod}"), || {
        seconds_of(plane, pod) == expected
    });
}

#[test]
fn the_total_is_that_of_the_pods_timestamps_across_a_killed_leader() {
    let plane = cluster_with_a_node();
    let mut pair = Pair::start(&plane, launch().config(config(1)));
    let start = ago(30 * HOUR);
    let [through, meanwhile] = [("through", 2), ("meanwhile", 4)]
        .map(|(name, gpus)| run_pod(&plane, gpu_pod("team", name, gpus), start, None));
    run_pod(
        &plane,
        gpu_pod("team", "before", 8),
        start,
        Some(start + jiff::SignedDuration::from_secs(1001)),
    );
    plane.create(&gpu_pod("team", "pending", 8)).ok();
    until_seconds(&plane, "before", 8 * 1001);
    wait_until("the running Pods", || seconds_of(&plane, "through") >= 2 * 30 * HOUR);

    let leader = pair.leader();
    pair.replicas[leader].kill();
    let ended = ago(0);
    plane.patch_at(&meanwhile, "status", ran(start, Some(ended))).ok();
    let since_start = |end: Timestamp| end.as_second() - start.as_second();
    until_seconds(&plane, "meanwhile", 4 * since_start(ended));
    let end = ago(2);
    plane.patch_at(&through, "status", ran(start, Some(end))).ok();
    until_seconds(&plane, "through", 2 * since_start(end));
    assert_eq!(seconds_of(&plane, "before"), 8 * 1001);
    assert_eq!(seconds_of(&plane, "pending"), 0);
    assert_eq!(report(&plane, "day")["gaps"], json!([]));
    let by_model = report(&plane, "model");
    assert_eq!(
        by_model["rows"],
        json!([by_model["total"].clone().with(json!({"model": "h100"}))])
    );
}

#[test]
fn records_outlive_their_namespace_and_admitd_and_a_backup_restores_them() {
    let plane = cluster_with_a_node();
    let _controllers = Controllers::start(&plane);
    let [expired, foreign] = plane.create_all([
        &past_usage("2020-01", "old", 1, 60),
        &past_usage(&ago(0).strftime("%Y-%m").to_string(), "newer", 1, 60).with_spec(json!({"format": 3})),
    ]);
    plane.create_all([&namespace("gone").labelled("cost-center", "cc-7"), &namespace("newer")]);
    let retention = json!({"reconcilers": {"gpu-usage": {"retentionMonths": 25}}});
    let mut server = launch().config(config(3600).with(retention)).start_behind(&plane);
    plane.until_gone(&expired);
    run_pod(&plane, gpu_pod("newer", "job", 1), ago(2), None);
    server.until_logged("it has format 3");
    assert_eq!(plane.get(&foreign).as_ref(), Some(&foreign));
    assert_has(&admitd_on(&plane, &["usage"]).stderr, &[".newer", "it has format 3"]);
    plane.kubectl_line("delete pod -n newer job --force");
    plane.delete(&foreign).ok();

    // After one write the record rests for an hour, so only a leader that resigns writes it again.
    let end = ago(0);
    let first = run_pod(&plane, gpu_pod("gone", "first", 1), end, None);
    wait_until("the first write", || seconds_of(&plane, "first") > 0);
    plane.patch_at(&first, "status", ran(end, Some(end))).ok();
    run_pod(
        &plane,
        gpu_pod("gone", "job", 2),
        end - jiff::SignedDuration::from_hours(5),
        Some(end),
    );
    plane.delete(&namespace("gone")).ok();
    plane.until_gone(&gpu_pod("gone", "job", 2));
    let month = end.strftime("%Y-%m").to_string();
    assert_eq!(
        plane.get(&gpu_usage(&month, "gone")).unwrap()["metadata"]["generation"],
        1
    );
    server.stop();
    plane.kubectl_line("delete validatingwebhookconfiguration,mutatingwebhookconfiguration admitd");
    admitd_on(&plane, &["cleanup"]).ok();

    let by = "namespace,label:cost-center";
    let live = report(&plane, by);
    let expected = json!({"namespace": "gone", "label:cost-center": "cc-7", "gpuHours": 10.0, "cost": 30.0});
    assert_eq!(live["rows"][0], expected);
    let offline = [&["usage", "-o", "json", "--by", by, "--state", "-"], &ALL_DAYS[..]].concat();
    for format in ["json", "yaml"] {
        let backup = plane.kubectl_line(&format!("get gpuusages -o {format}"));
        assert_eq!(json(&admitd(&offline, &backup).ok()), live);
        plane.kubectl_line("delete gpuusages --all");
        assert_eq!(report(&plane, by)["rows"], json!([]));
        plane.kubectl(&["create", "-f", "-"], backup).ok();
        assert_eq!(report(&plane, by), live);
    }
}

#[test]
fn a_spent_budget_stops_growth_but_neither_a_replacement_nor_a_rollout() {
    let plane = cluster_with_a_node();
    let pair = Pair::start(&plane, launch().config(config(1)));
    let _controllers = Controllers::start(&plane);
    // In its first minutes, a month would have too few seconds for one GPU to spend anything.
    let spend = |name: &str, gpus| {
        let end = ago(0);
        run_pod(
            &plane,
            gpu_pod("team", name, gpus),
            end - jiff::SignedDuration::from_secs(1),
            Some(end),
        );
    };
    let quota = cluster_quota(
        "unit",
        json!({"namespaces": ["team"], "budget": {"gpuHours": 500, "cost": 30}}),
    );
    let web = deployment("team", "web", 2).with_spec(json!({"strategy": {"rollingUpdate": {"maxUnavailable": 0}}}));
    plane.create_all([&quota, &web]);
    // Its Pods land on a Node of no model, and so cost nothing.
    let until_spent = |cost: f64| {
        for replica in &pair.replicas {
            replica.until_metric("admitd_quota_spent", &[("measure", "cost")], |spent| spent == cost);
        }
    };
    until_spent(0.0);
    spend("most", 8 * 3600);
    until_spent(24.0);
    let warned = plane.kubectl(&["scale", "-n", "team", "deployment/web", "--replicas=3"], "");
    assert_has(
        &warned.stderr,
        &["budget.cost of ClusterGPUQuota unit is 30, and 24.00 is spent"],
    );
    spend("rest", 2 * 3600);
    until_spent(30.0);

    plane.create(&gpu_pod("team", "more", 1)).denied("and 30.00 is spent");
    plane
        .patch(&web, json!({"spec": {"replicas": 4}}))
        .denied("budget.cost");
    let web_pods = || {
        let mut pods = plane.list(&pod("team", ""));
        pods.retain(|pod| pod["metadata"]["labels"]["app"] == "web");
        pods
    };
    wait_until("three Pods", || web_pods().len() == 3);
    let victim = pod("team", web_pods()[0]["metadata"]["name"].as_str().unwrap());
    plane.delete(&victim).ok();
    plane.until_gone(&victim);
    wait_until("a replacement", || web_pods().len() == 3);
    plane.kubectl_line("set image -n team deployment/web main=newer");
    wait_until("the rollout's first Pod", || web_pods().len() == 4);

    let applied = plane.until(&applied_quota("team", "unit"), |applied| {
        applied["status"]["spentHere"]["cost"] == 30 && applied["status"]["spent"]["cost"] == 30
    });
    assert_eq!(applied["status"]["available"]["gpus"], 0);
    assert_has(
        &admitd_on(&plane, &["quota", "-n", "team"]).ok(),
        &["cost/month      30.0  30.0  30", "GPU-hours, costing 30.00"],
    );
    let labels = [("quota", "unit"), ("model", "h100")];
    assert!(pair.metric("admitd_gpu_seconds_total", &labels) >= 36_000.0);
    plane.patch(&quota, json!({"spec": {"budget": {"cost": 60}}})).ok();
    plane.until_admitted(&gpu_pod("team", "more", 1));
}

#[test]
fn by_default_pods_are_metered_and_no_record_is_too_old_to_keep() {
    let plane = cluster_with_a_node();
    let old = plane.create(&past_usage("2001-01", "old", 1, 60)).ok();
    let mut server = launch().start_behind(&plane);
    run_pod(&plane, gpu_pod("team", "job", 1), ago(2), None);
    wait_until("the first write", || seconds_of(&plane, "job") > 0);
    server.stop();
    assert_eq!(plane.get(&old), Some(old));
}

#[test]
fn a_record_that_cannot_be_written_shows_in_the_metric_that_the_alert_reads() {
    let plane = cluster_with_a_node();
    let api = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": ["admitd.dev"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["gpuusages"]});
    let [_, binding] = plane.create_all([
        &named(api, "ValidatingAdmissionPolicy", "", "no-usage").with_spec(
            json!({"validations": [{"expression": "false"}], "matchConstraints": {"resourceRules": [rule]}}),
        ),
        &named(api, "ValidatingAdmissionPolicyBinding", "", "no-usage")
            .with_spec(json!({"policyName": "no-usage", "validationActions": ["Deny"]})),
    ]);
    let admitd = launch().config(config(1)).start_behind(&plane);
    run_pod(&plane, gpu_pod("team", "train", 1), ago(600), None);
    let failing = || admitd.metric("admitd_reconcile_failing", &[("reconciler", "gpu-usage")]);
    wait_until("the failure to show", || failing() > 0.0);
    plane.delete(&binding).ok();
    wait_until("the record to be written", || failing() == 0.0);
}
