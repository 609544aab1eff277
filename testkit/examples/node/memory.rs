//! Large objects against the chart's memory limit, which the kernel enforces here.

use admitd_testkit::in_parallel;
use admitd_testkit::objects::{With, namespace, ray_pod, review, service};
use serde_json::{Value, json};

use crate::cluster::{CHART, Cluster, eventually, usual_values};

fn large_service(name: &str, bytes: usize) -> Value {
    service("large", name, 0).with_spec(json!({"extraArgs": ["x".repeat(bytes)]}))
}

/// Sends a request again while a slow or a full replica turns it away.
fn until_answered(what: &str, mut is_answered: impl FnMut() -> bool) {
    eventually(what, || is_answered().then_some(()));
}

fn assert_no_restart(cluster: &Cluster) {
    for replica in cluster.replicas() {
        let container = &replica["status"]["containerStatuses"][0];
        assert_eq!(
            replica["spec"]["containers"][0]["resources"]["limits"]["memory"],
            "512Mi"
        );
        assert!(
            container["restartCount"] == 0 && container["ready"] == true,
            "{container}"
        );
    }
}

/// Each replica's, as the kernel counts it.
fn peak_mebibytes(cluster: &Cluster) -> Vec<u64> {
    let node = &cluster.replicas()[0]["spec"]["nodeName"];
    let path = format!("/api/v1/nodes/{}/proxy/metrics/cadvisor", node.as_str().unwrap());
    let metrics = cluster.kubectl(&format!("get --raw {path}"));
    let is_peak =
        |line: &&str| line.starts_with("container_memory_max_usage") && line.contains(r#"container="admitd""#);
    let mebibytes = |line: &str| Some(line.rsplit(' ').nth(1)?.parse::<f64>().ok()? as u64 >> 20);
    metrics.lines().filter(is_peak).filter_map(mebibytes).collect()
}

fn patch_heavy_pods(cluster: &Cluster) {
    let mut pod = ray_pod("large", "heavy");
    let env = pod["spec"]["containers"][0]["env"].as_array_mut().unwrap();
    env.extend(vec![json!({"name": "A"}); 60_000]);
    in_parallel(8, 8, |_| cluster.dry_run(&pod));
    until_answered("a patch", || {
        cluster.dry_run(&pod).body["spec"]["initContainers"].is_array()
    });
}

/// Straight to one replica, since the API server takes no object of this size.
fn send_large_reviews(cluster: &Cluster) {
    let replica = &cluster.replicas()[0]["metadata"]["name"];
    // The registered path has the token, which may change after a rollout.
    let path = || {
        format!(
            "/api/v1/namespaces/admitd-system/pods/https:{}:10250/proxy{}?timeout=30s",
            replica.as_str().unwrap(),
            cluster.kubectl(
                "get validatingwebhookconfiguration admitd -o jsonpath={.webhooks[0].clientConfig.service.path}"
            )
        )
    };
    for (bytes, clients) in [(30_000_000, 12), (1_900_000, 64), (12_000_000, 12), (3_000_000, 40)] {
        let body = review(&large_service("large", bytes), None);
        let send = |path: &str| cluster.call("POST", path, "application/json", &body);
        let current = path();
        in_parallel(clients, clients, |_| send(&current).code);
        until_answered("a large review", || {
            send(&path()).body["response"]["allowed"].is_boolean()
        });
    }
}

fn store_large_services(cluster: &Cluster) {
    in_parallel(160, 2, |index| {
        let large = large_service(&format!("s{index}"), 1_000_000);
        until_answered("a large service", || matches!(cluster.create(&large).code, 201 | 409));
    });
}

pub fn stay_under_the_limit(cluster: &Cluster) {
    cluster.deploy(CHART, &usual_values());
    cluster.prepare(&namespace("large"));
    patch_heavy_pods(cluster);
    send_large_reviews(cluster);
    store_large_services(cluster);
    cluster.until_rolled_out();
    assert_no_restart(cluster);
    println!("  the replicas' peaks under load: {:?} MiB", peak_mebibytes(cluster));

    // New replicas have to list all that is stored.
    cluster.kubectl("rollout restart -n admitd-system deployment/admitd");
    cluster.until_rolled_out();
    assert_no_restart(cluster);
}
