//! Kubernetes' own controllers and scheduler, with one Node that has GPUs.

use std::process::Command;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::objects::{With, named};
use crate::{Api, ControlPlane, PodWatch, Process, program};

const CONTROLLERS: &str = "deployment,replicaset,statefulset,job,cronjob,horizontalpodautoscaling,\
    resourceclaim-controller,resourcequota,garbagecollector,namespace,clusterrole-aggregation";

/// The annotation that says how long a Pod takes to stop. Without it, the Pod is gone as soon as it is deleted.
pub const STOPPING_MILLISECONDS: &str = "example.com/stopping-milliseconds";

/// They stop when this is dropped. No container runs: a Pod is marked ready as soon as it is scheduled.
pub struct Controllers {
    pub pods: PodWatch,
    _manager: Process,
    _scheduler: Process,
}

impl Controllers {
    pub fn start(plane: &ControlPlane) -> Self {
        let capacity = json!({"cpu": "64", "memory": "512Gi", "pods": "1000", "nvidia.com/gpu": "1000"});
        let node = named("v1", "Node", "", "gpu-node");
        let status = json!({"status": {"capacity": capacity, "allocatable": capacity, "conditions": [{"type": "Ready", "status": "True"}]}});
        plane.create(&node.with(status)).ok();
        plane.patch(&node, json!({"spec": {"taints": null}})).ok();

        Self {
            pods: PodWatch::start(plane, act_as_kubelet),
            _manager: start_component(
                plane,
                "kube-controller-manager",
                &[&format!("--controllers={CONTROLLERS}")],
            ),
            _scheduler: start_component(plane, "kube-scheduler", &[]),
        }
    }

    /// The Job controller alone, with no limit on its requests.
    pub fn only_jobs(plane: &ControlPlane) -> Process {
        let flags = ["--controllers=job", "--kube-api-qps=10000", "--kube-api-burst=10000"];
        start_component(plane, "kube-controller-manager", &flags)
    }
}

/// The controller manager or the scheduler.
pub(crate) fn start_component(plane: &ControlPlane, name: &str, flags: &[&str]) -> Process {
    let mut command = Command::new(program(name));
    command
        .arg("--kubeconfig")
        .arg(plane.kubeconfig("system:kube-controller-manager"));
    command.args(["--leader-elect=false", "--secure-port=0"]).args(flags);
    Process::spawn(command.env("NO_PROXY", "*"), &plane.path(&format!("{name}.log")))
}

fn act_as_kubelet(api: &Api, event: &Value) {
    let pod = &event["object"];
    if event["type"] == "DELETED" || pod["spec"]["nodeName"].is_null() {
        return;
    }
    if pod["metadata"]["deletionTimestamp"].is_string() {
        // The uid keeps a late event from deleting a new Pod of the same name.
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}});
        let (api, path) = (api.clone(), crate::path_of(pod));
        let stopping = pod["metadata"]["annotations"][STOPPING_MILLISECONDS]
            .as_str()
            .map_or(0, |text| text.parse().unwrap());
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(stopping));
            api.call("DELETE", &path, "application/json", &options);
        });
    } else if pod["status"]["phase"] == "Pending" {
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        // The version keeps a late event from reviving a Pod that a test has ended. A conflict means another event.
        let metadata = json!({"resourceVersion": pod["metadata"]["resourceVersion"]});
        api.patch_at(pod, "status", json!({"metadata": metadata, "status": status}));
    }
}
