//! End to end through a real API server, beside what Kubernetes has built in.

mod activity;
mod burst;
mod idle;
mod latency;
mod overhead;
mod size;
mod waiting;

use std::sync::atomic::{AtomicUsize, Ordering};

use admitd_testkit::objects::namespace;
use admitd_testkit::{Admitd, ControlPlane, Launch};
use serde_json::Value;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";

fn launch() -> Launch {
    Launch::new(admitd_testkit::measure::program_to_measure())
}

/// Starts admitd as the webhook of `plane`, without the policy by which `start_behind` tells that it is called.
fn start_with_few_policies(plane: &ControlPlane, config: Value) -> Admitd {
    let launch = launch().config(config).kubeconfig(&plane.kubeconfig("admitd"));
    launch.registering().start()
}

fn new_namespace(plane: &ControlPlane) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let name = format!("bench-{}", COUNT.fetch_add(1, Ordering::Relaxed));
    plane.create(&namespace(&name)).ok();
    name
}

fn main() {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    let parts: [(&str, fn()); 15] = [
        ("latency", latency::of_a_service),
        ("pod-latency", latency::of_a_pod_without_gpus),
        ("overhead", overhead::of_pods),
        ("job-overhead", overhead::of_jobs),
        ("distant-etcd", overhead::with_distant_etcd),
        ("pod-burst", burst::pods),
        ("release", waiting::release),
        ("preemption", waiting::preemption),
        ("rollouts", waiting::rollouts),
        ("publish", size::writes_after_a_change),
        ("watch", size::memory_by_watch),
        ("pod-watch", size::memory_with_pods),
        ("exporters", activity::exporters),
        ("overview", activity::overview),
        ("largest", size::largest),
    ];
    for (name, run) in parts {
        if wanted.is_empty() || wanted.iter().any(|part| part == name) {
            run();
        }
    }
}
