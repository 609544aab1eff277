//! A small company's cluster with something of everything, for the demo and the tests of `admitd ui`.

use std::path::Path;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::objects::{With, ago, applied_quota, cluster_quota, gpu_pod, pod, ran};
use crate::{ControlPlane, Mock, Process, exporter, wait_for};

const QUOTAS: &str = include_str!("showcase/quotas.yaml");
const WORKLOADS: &str = include_str!("showcase/workloads.yaml");
const WAITING: &str = include_str!("showcase/waiting.yaml");
const TEAMS: [&str; 3] = ["robotics", "genomics", "support"];
/// The Pods of `WORKLOADS` that get a Node.
const RUNNING_PODS: usize = 14;
const HOUR: i64 = 3600;

/// The exporters stop when this is dropped.
pub struct Showcase {
    _exporters: Vec<Mock<String>>,
}

impl Showcase {
    /// Needs [`crate::Controllers`], and admitd with `testdata/config.yaml`.
    pub fn start(plane: &ControlPlane) -> Self {
        plane.kubectl(&["create", "-f", "-"], QUOTAS).ok();
        plane.kubectl_line("taint nodes h100-a l4-a node.kubernetes.io/not-ready-");
        plane.until_denied(&gpu_pod("support", "probe", 99), "exceeded quota");
        add_past(plane);
        let from = Timestamp::from_second(ago(0).as_second() / HOUR * HOUR).unwrap() + SignedDuration::from_hours(72);
        let until = from + SignedDuration::from_hours(96);
        let booking = json!({"models": {"h100": 4}, "from": from, "until": until, "reason": "paper deadline"});
        plane
            .patch(
                &cluster_quota("genomics", json!({})),
                json!({"spec": {"bookings": [booking]}}),
            )
            .ok();
        plane.kubectl(&["create", "-f", "-"], WORKLOADS).ok();

        let pods = wait_for("the Pods to run", || {
            let all = TEAMS.iter().flat_map(|team| plane.list(&pod(team, "")));
            let running: Vec<Value> = all.filter(|pod| pod["status"]["phase"] == "Running").collect();
            (running.len() == RUNNING_PODS).then_some(running)
        });
        plane.kubectl(&["create", "-f", "-"], WAITING).ok();
        let of_node = |node| {
            let here = pods.iter().filter(|pod| pod["spec"]["nodeName"] == node);
            let percent = |pod: &Value| {
                if pod["metadata"]["labels"]["app"] == "notebook" {
                    0
                } else {
                    87
                }
            };
            exporter::start(
                plane,
                node,
                here.map(|pod| exporter::series(pod, percent(pod))).collect(),
            )
        };
        let exporters = ["h100-a", "l4-a"].map(of_node).into();
        plane.until(&applied_quota("genomics", "genomics"), |applied| {
            applied["status"]["workloads"].to_string().contains(r#""idle""#)
        });
        Self { _exporters: exporters }
    }
}

/// Pods that say they ran on the last twenty days, so that the bill has a history.
fn add_past(plane: &ControlPlane) {
    for day in 1..=20 {
        for (team, node, gpus, hours) in [
            ("robotics", "h100-a", 4, 9 + day * 7 % 13),
            ("genomics", "h100-a", 2, 2 + day * 5 % 17),
        ] {
            let pod = gpu_pod(team, &format!("run-{day}"), gpus)
                .with_spec(json!({"schedulerName": "none", "nodeSelector": {"kubernetes.io/hostname": node}}));
            plane.create(&pod.annotated("owner", &format!("{team}-ci"))).ok();
            let began = day * 24 * HOUR;
            plane
                .patch_at(&pod, "status", ran(ago(began), Some(ago(began - hours * HOUR))))
                .ok();
            // Bound last, so that nothing takes it for a Pod that starts now.
            let binding = json!({"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node}});
            let path = format!("{}/binding", crate::path_of(&pod));
            plane.call("POST", &path, "application/json", &binding).ok();
        }
    }
}

/// A running `admitd ui`.
pub struct Ui {
    pub url: String,
    pub process: Process,
}

impl Ui {
    /// `command` runs `admitd ui`, and `log` gets its output.
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let mut process = Process::spawn(command, log);
        let printed = || std::fs::read_to_string(log).unwrap();
        process.wait_until("the page's URL", || printed().ends_with("/\n"));
        Self {
            url: printed().trim().into(),
            process,
        }
    }
}
