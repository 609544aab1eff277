//! Ray Pods get their certificates from the kubelet.

use admitd_certs::Certificate;
use admitd_testkit::objects::{With, namespace, ray_pod};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cluster::{BUSYBOX, CHART, Cluster, eventually, usual_values};

/// It prints the files that Ray would read.
fn printing_pod(name: &str, container: &str) -> Value {
    let container = json!({
        "name": container,
        "image": BUSYBOX,
        "command": ["cat", "/etc/ray/tls/tls.pem", "/etc/ray/tls/ca.crt"],
        "env": [{"name": "RAY_USE_TLS", "value": "1"}],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let restricted = json!({"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}});
    let spec = json!({"containers": [container], "securityContext": restricted, "restartPolicy": "Never"});
    ray_pod("ray", name).with_spec(spec)
}

/// Checks its certificate, and returns for how many seconds its init container ran.
fn seconds_waited(cluster: &Cluster, pod: &Value) -> i64 {
    let has_ended = |pod: &Value| pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed";
    let pod = eventually("a Ray Pod to end", || cluster.get(pod).filter(has_ended));
    assert_eq!(pod["status"]["phase"], "Succeeded", "{}", pod["status"]);
    let printed = cluster.kubectl(&format!("logs -n ray {}", pod["metadata"]["name"].as_str().unwrap()));
    let starts: Vec<usize> = printed
        .match_indices("-----BEGIN CERTIFICATE")
        .map(|(at, _)| at)
        .collect();
    let [leaf, ca] = [0, 1].map(|index| Certificate::first_in(&printed[starts[index]..]).unwrap());
    assert!(ca.is_ca && leaf.is_signed_by(&ca));
    assert!(
        leaf.names.iter().any(|name| pod["status"]["podIP"] == **name),
        "{:?}",
        leaf.names
    );
    let ran = &pod["status"]["initContainerStatuses"][0]["state"]["terminated"];
    let [from, to] =
        ["startedAt", "finishedAt"].map(|field| ran[field].as_str().unwrap().parse::<Timestamp>().unwrap());
    to.duration_since(from).as_secs()
}

pub fn get_certificates(cluster: &Cluster) {
    cluster.deploy(CHART, &usual_values());
    cluster.prepare(&namespace("ray").labelled("pod-security.kubernetes.io/enforce", "restricted"));
    let mut waits = Vec::new();
    for round in 1..=5 {
        let head = printing_pod(&format!("head-{round}"), "kserve-container");
        let worker = printing_pod(&format!("worker-{round}"), "worker-container");
        waits.push(
            cluster
                .create_all([&head, &worker])
                .map(|pod| seconds_waited(cluster, &pod)),
        );
    }
    println!("  seconds that head and worker waited for their certificates: {waits:?}");
}
