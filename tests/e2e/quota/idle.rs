//! Idle GPUs, with stand-ins for the exporters. Which signals mean idle is tested without a cluster.

use std::io::Write;
use std::net::TcpListener;
use std::process::Command;

use admitd_testkit::objects::*;
use admitd_testkit::{Admitd, ControlPlane, Controllers, Mock, exporter, program, run, wait_for, wait_until};
use serde_json::{Value, json};

use super::metering::{ALL_DAYS, cluster_with_a_node, config, report, run_pod};
use crate::{admitd_on, assert_has, json, launch};

fn start(plane: &ControlPlane, idle: Value) -> Admitd {
    let activity = json!({"reconcilers": {"gpu-activity": {"intervalSeconds": 1, "allowStop": true}}});
    let admitd = launch().config(config(1).with(activity)).start_behind(plane);
    let spec = json!({"namespaces": ["team", "rival"], "limits": {"gpus": 8}, "idle": idle});
    plane.create_all([&namespace("rival"), &cluster_quota("pool", spec)]);
    plane.until_denied(&gpu_pod("team", "probe", 9), "exceeded quota");
    admitd
}

fn idle(plane: &ControlPlane) -> Value {
    json(&admitd_on(plane, &["idle", "-o", "json"]).ok())
}

#[track_caller]
fn until_idle(plane: &ControlPlane, expected: &[&str], unknown: u32) {
    wait_until(&format!("{expected:?} to be idle, and {unknown} unknown"), || {
        let report = idle(plane);
        let names = report["workloads"]
            .as_array()
            .unwrap()
            .iter()
            .map(|own| &own["workload"]);
        names.eq(expected) && report["unknownWorkloads"] == unknown
    });
}

/// Answers up to 100 scrapes with the head of a response, and then with `megabytes` of comments.
fn serve_badly(listener: TcpListener, megabytes: usize) {
    std::thread::spawn(move || {
        let (megabyte, mut open) = ("# comment here.\n".repeat(1 << 16), Vec::new());
        for mut stream in listener.incoming().flatten().take(100) {
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            let _ = (0..megabytes).try_for_each(|_| stream.write_all(megabyte.as_bytes()));
            open.push(stream);
        }
    });
}

#[test]
fn only_a_nodes_own_exporter_is_believed_and_bad_ones_harm_nothing() {
    let plane = cluster_with_a_node();
    let admitd = start(&plane, Value::Null);
    let [asleep, busy, silent] = [("asleep", 2), ("busy", 1), ("silent", 1)]
        .map(|(name, gpus)| run_pod(&plane, gpu_pod("team", name, gpus), ago(3600), None));

    until_idle(&plane, &[], 3);
    assert_has(&admitd_on(&plane, &["idle"]).ok(), &["Activity is unknown for all"]);
    wait_until("the bill to say that activity is unknown", || {
        admitd_on(&plane, &[&["usage"], &ALL_DAYS[..]].concat())
            .ok()
            .contains("Activity is unknown")
    });
    assert!(!admitd.log().contains("exporter"), "{}", admitd.log());

    let all_idle: String = [&asleep, &busy, &silent].map(|pod| exporter::series(pod, 0)).concat();
    let of_tenant = exporter::listen();
    exporter::add_pod(&plane, "rival", "big", of_tenant.local_addr().unwrap().ip());
    let of_tenant = Mock::start_on(of_tenant, all_idle.clone(), |text, _| (200, text.clone()));
    let elsewhere = exporter::start(&plane, "other-node", all_idle);
    let redirecting = Mock::start_on(exporter::listen_for(&plane, "big"), (), |(), _| (302, String::new()));
    serve_badly(exporter::listen_for(&plane, "big"), 0);
    serve_badly(exporter::listen_for(&plane, "big"), 1024);
    let honest = exporter::start(
        &plane,
        "big",
        exporter::series(&asleep, 0) + &exporter::series(&busy, 40),
    );

    admitd.until_metric("admitd_gpu_exporters", &[("result", "error")], |count| count == 3.0);
    until_idle(&plane, &["pods/asleep"], 1);
    let listed = &idle(&plane)["workloads"][0];
    assert_eq!((&listed["owner"], &listed["gpus"]), (&json!("admin"), &json!(2)));
    assert!(!elsewhere.calls("/metrics").is_empty());
    assert!(of_tenant.calls("").is_empty() && redirecting.calls("/redirected").is_empty());

    let bill = wait_for("idle hours on the bill", || {
        Some(report(&plane, "workload,owner")).filter(|bill| bill["total"]["idleCost"].as_f64() > Some(0.0))
    });
    for row in bill["rows"].as_array().unwrap() {
        assert_eq!(
            row["idleGpuHours"].as_f64() > Some(0.0),
            row["workload"] == "team/pods/asleep",
            "{row}"
        );
        assert_eq!(row["owner"], "admin");
    }
    drop(honest);
    until_idle(&plane, &[], 3);
}

#[test]
fn idle_work_is_stopped_after_its_notice_and_the_annotations_command_starts_it_if_it_fits() {
    let plane = ControlPlane::without_operators();
    let _admitd = start(&plane, json!({"after": "1s", "action": "Stop", "notice": "2s"}));
    let _controllers = Controllers::start(&plane);
    let [web, batch, busy, bare] = plane.create_all([
        &deployment("team", "web", 2),
        &job("team", "batch", 2),
        &deployment("team", "busy", 2),
        &gpu_pod("team", "bare", 1),
    ]);
    let pods = wait_for("the Pods to run", || {
        let pods = plane.list(&bare);
        (pods.iter().filter(|pod| pod["status"]["phase"] == "Running").count() == 7).then_some(pods)
    });
    // One busy Pod is enough to keep its workload.
    let at_work = pods.iter().find(|pod| pod["metadata"]["labels"]["app"] == "busy");
    let series = |pod| exporter::series(pod, if Some(pod) == at_work { 60 } else { 0 });
    let _exporter = exporter::start(&plane, "gpu-node", pods.iter().map(series).collect());

    assert_has(
        &plane.until_event("team", "Idle", "web"),
        &["has left 2 GPUs idle", "stops it in 2s"],
    );
    assert_has(&plane.until_event("team", "Idle", "bare"), &["asks that it be stopped"]);
    let stopped = [
        plane.until(&web, |web| web["spec"]["replicas"] == 0),
        plane.until(&batch, |batch| batch["spec"]["suspend"] == true),
    ];
    wait_until("their Pods to go", || plane.list(&bare).len() == 3);
    assert_eq!(plane.get(&busy).unwrap()["spec"], busy["spec"]);

    let start_again = |workload: &Value| {
        let note = workload["metadata"]["annotations"]["admitd.dev/stopped"]
            .as_str()
            .unwrap();
        let (_, line) = note.split_once("To start it again: kubectl").unwrap();
        let mut shell: Command = plane.command("sh".as_ref());
        run(
            shell.args(["-c", &format!("\"$0\" {line}")]).arg(program("kubectl")),
            "",
        )
    };
    let filler = gpu_pod("rival", "filler", 5);
    plane.until_admitted(&filler);
    plane.create(&filler).ok();
    plane.until_denied(&gpu_pod("team", "probe", 1), "exceeded quota");
    assert_has(
        &start_again(&stopped[0]).stderr,
        &["exceeded quota: Deployment web needs 2 GPUs"],
    );
    plane.delete(&filler).ok();
    plane.until_admitted(&gpu_pod("team", "probe", 5));
    stopped.iter().for_each(|workload| drop(start_again(workload).ok()));
    let web = plane.until(&web, |web| web["status"]["readyReplicas"] == 2);
    assert_eq!(web["metadata"]["annotations"]["admitd.dev/stopped"], Value::Null);
    let batch = plane.until(&batch, |batch| batch["status"]["ready"] == 2);
    assert_eq!(batch["status"]["failed"], Value::Null);
}
