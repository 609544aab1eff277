//! Ray Pods get their certificates from the kubelet.

use admitd_certs::{Certificate, certificates};
use admitd_testkit::objects::{With, named, namespace, ray_pod};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cluster::{BUSYBOX, CHART, Cluster, eventually, is_ready, usual_values};

const HEAD: &str = "kserve-container";
const WORKER: &str = "worker-container";

/// A Pod that prints the files that Ray would read, and stays until it is deleted.
fn printing_pod(name: &str, container: &str) -> Value {
    let script = "cat /etc/ray/tls/tls.pem /etc/ray/tls/ca.crt; echo done; trap exit TERM; sleep 1d & wait";
    let container = json!({
        "name": container,
        "image": BUSYBOX,
        "command": ["sh", "-c", script],
        "env": [{"name": "RAY_USE_TLS", "value": "1"}],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let restricted = json!({"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}});
    let spec = json!({"containers": [container], "securityContext": restricted, "restartPolicy": "Never"});
    ray_pod("ray", name).with_spec(spec)
}

/// A running Ray Pod, and the files that it has copied.
pub struct Running {
    pod: Value,
    leaf: Certificate,
    cas: Vec<Certificate>,
}

impl Running {
    /// Waits for the Pod to start, and checks that its certificate is for its own address.
    fn wait(cluster: &Cluster, pod: &Value) -> Self {
        let pod = eventually("a Ray Pod to start", || cluster.get(pod).filter(is_ready));
        let logs = format!("logs -n ray {}", pod["metadata"]["name"].as_str().unwrap());
        let printed = eventually("its files", || {
            Some(cluster.kubectl(&logs)).filter(|printed| printed.ends_with("done\n"))
        });
        let mut cas = certificates(&printed).unwrap();
        let leaf = cas.remove(0);
        assert!(leaf.names.iter().any(|name| pod["status"]["podIP"] == **name));
        let running = Self { pod, leaf, cas };
        assert!(running.trusts(&running));
        running
    }

    fn start(cluster: &Cluster, name: &str, container: &str) -> Self {
        Self::wait(cluster, &cluster.create(&printing_pod(name, container)).ok())
    }

    fn trusts(&self, other: &Self) -> bool {
        self.cas.iter().any(|ca| ca.is_ca && other.leaf.is_signed_by(ca))
    }

    /// For how many seconds its init container ran.
    fn seconds_waited(&self) -> i64 {
        let ran = &self.pod["status"]["initContainerStatuses"][0]["state"]["terminated"];
        let [from, to] =
            ["startedAt", "finishedAt"].map(|field| ran[field].as_str().unwrap().parse::<Timestamp>().unwrap());
        to.duration_since(from).as_secs()
    }
}

fn prepare(cluster: &Cluster) {
    cluster.prepare(&namespace("ray").labelled("pod-security.kubernetes.io/enforce", "restricted"));
}

/// Starts a head under the release that signs for all namespaces with one CA.
pub fn start_before_upgrade(cluster: &Cluster) -> Running {
    prepare(cluster);
    Running::start(cluster, "earlier-head", HEAD)
}

/// The head runs on and can be joined. Once its Pods have turned over, the namespace trusts the shared CA no more.
pub fn check_after_upgrade(cluster: &Cluster, head: &Running) {
    let trusted_cas = || {
        let pem = cluster.secret_value("ray", "ray-tls", "ca.crt");
        certificates(&pem).unwrap().len()
    };
    eventually("the namespace's CA", || (trusted_cas() == 2).then_some(()));
    let worker = Running::start(cluster, "later-worker", WORKER);
    assert!(head.trusts(&worker) && worker.trusts(head));
    assert_eq!(cluster.get(&head.pod).unwrap()["status"], head.pod["status"]);

    cluster.kubectl("delete pod -n ray earlier-head");
    let next_head = Running::start(cluster, "later-head", HEAD);
    assert!(next_head.trusts(&worker) && worker.trusts(&next_head));

    cluster.kubectl("delete pod -n ray later-worker");
    eventually("the shared CA to go", || (trusted_cas() == 1).then_some(()));
    let last = Running::start(cluster, "last-worker", WORKER);
    assert!(last.trusts(&next_head) && next_head.trusts(&last) && !last.trusts(head));
    cluster.kubectl("delete pod -n ray --all");
    cluster.delete(&named("v1", "Secret", "ray", "ray-tls"));
}

pub fn get_certificates(cluster: &Cluster) {
    cluster.deploy(CHART, &usual_values());
    prepare(cluster);
    let mut waits = Vec::new();
    for round in 1..=3 {
        let head = printing_pod(&format!("head-{round}"), HEAD);
        let worker = printing_pod(&format!("worker-{round}"), WORKER);
        let [head, worker] = cluster
            .create_all([&head, &worker])
            .map(|pod| Running::wait(cluster, &pod));
        assert!(head.trusts(&worker) && worker.trusts(&head));
        waits.push([head.seconds_waited(), worker.seconds_waited()]);
    }
    cluster.kubectl("delete pod -n ray --all");
    println!("  seconds that head and worker waited for their certificates: {waits:?}");
}
