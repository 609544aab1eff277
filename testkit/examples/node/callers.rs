//! What a tenant's Pod and Prometheus get from admitd's ports, and the tokens by which the API server is known.

use admitd_testkit::objects::{With, gpu_pod, isvc, named, namespace, pod, quota, review, secret};
use admitd_testkit::{Prometheus, agent};
use serde_json::{Value, json};

use crate::cluster::{BUSYBOX, CHART, Cluster, eventually, is_ready, usual_values};
use crate::writes::{Promise, during, until_guarded};

const VICTIM: &str = "project-x";

pub fn tell_prometheus_from_a_tenant(cluster: &Cluster) {
    let values = usual_values().with(json!({"serviceMonitor": {"enabled": true}}));
    cluster.deploy(CHART, &values);
    until_guarded(cluster);
    cluster.prepare(&namespace(VICTIM));
    let connection = secret(VICTIM, "store", json!({"URI": "https://example.com/m?token=hunter2"}))
        .annotated("opendatahub.io/connection-type-protocol", "uri");
    cluster.create_all([&connection, &quota(VICTIM, 2)]);
    cluster.until_denied(&gpu_pod(VICTIM, "large", 3), "gpuCount");

    if cluster.can_dial_pods() {
        call_as_tenant(cluster);
        scrape_as_the_service_monitor_says(cluster);
    } else {
        println!("  the tenant and Prometheus were not run, since this host has no route to the Pods");
    }
    change_tokens_under_writes(cluster);
}

fn replica_addresses(cluster: &Cluster) -> Vec<String> {
    let address = |replica: &Value| replica["status"]["podIP"].as_str().unwrap().to_owned();
    cluster.replicas().iter().map(address).collect()
}

/// Starts a tenant's Pod that passes connections on to the two ports of a replica, and returns its address.
/// BusyBox's own TLS cannot talk to admitd, so the calls are made here, and come to the replica from that Pod.
fn start_relay(cluster: &Cluster) -> String {
    let replica = replica_addresses(cluster).remove(0);
    let relay = |port: u16| format!("busybox nc -ll -p {port} -e busybox nc {replica} {port}");
    let script = format!("{} & {} & wait", relay(10250), relay(8080));
    let probe = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    let container = json!({"name": "main", "image": BUSYBOX, "command": ["sh", "-c", script], "readinessProbe": probe});
    cluster.prepare(&namespace("tenant"));
    let caller =
        pod("tenant", "caller").with_spec(json!({"containers": [container], "terminationGracePeriodSeconds": 1}));
    cluster.create(&caller).ok();
    let ready = eventually("the tenant's Pod", || cluster.get(&caller).filter(is_ready));
    ready["status"]["podIP"].as_str().unwrap().into()
}

/// Posts two forged reviews through a tenant's Pod, and asks for the metrics without a token and with the Pod's own.
fn call_as_tenant(cluster: &Cluster) {
    let relay = start_relay(cluster);
    let connected = isvc(VICTIM, "forged").annotated("opendatahub.io/connections", "store");
    for (path, object) in [
        ("mutate", connected),
        ("validate/gpu-quota.pods", gpu_pod(VICTIM, "forged", 2)),
    ] {
        let mut reply = agent()
            .post(format!("https://{relay}:10250/{path}"))
            .send(review(&object, None).to_string())
            .unwrap();
        let answer = reply.body_mut().read_to_string().unwrap();
        assert!(
            answer.contains(r#""allowed":false"#) && answer.contains("--allow-unauthenticated"),
            "{answer}"
        );
        assert!(
            !answer.contains(r#""patch""#) && !answer.contains("hunter2"),
            "{answer}"
        );
    }
    for scheme in ["http", "https"] {
        let mut reply = agent().get(format!("{scheme}://{relay}:8080/metrics")).call().unwrap();
        let metrics = reply.body_mut().read_to_string().unwrap();
        assert!(
            metrics.contains("\nadmitd_leader ") && !metrics.contains(VICTIM),
            "{metrics}"
        );
    }
    let token = format!("Bearer {}", cluster.kubectl("create token -n tenant default").trim());
    let with_token = agent()
        .get(format!("https://{relay}:8080/metrics"))
        .header("authorization", token);
    assert_eq!(with_token.call().unwrap().status(), 403);
    cluster.kubectl("delete -n tenant pod/caller");
    // The forged Pod has reserved nothing.
    cluster.dry_run(&gpu_pod(VICTIM, "real", 2)).ok();
}

/// Does with the chart's ServiceMonitor what the Prometheus operator would.
fn scrape_as_the_service_monitor_says(cluster: &Cluster) {
    let monitor = named("monitoring.coreos.com/v1", "ServiceMonitor", "admitd-system", "admitd");
    let endpoint = cluster.get(&monitor).unwrap()["spec"]["endpoints"][0].take();
    let read = |selector: &Value| {
        let [name, key] = ["name", "key"].map(|field| selector[field].as_str().unwrap());
        let secret = named("v1", "Secret", "admitd-system", name);
        eventually("the Secret to be filled", || {
            cluster.get(&secret)?["data"].get(key).map(drop)
        });
        cluster.secret_value("admitd-system", name, key)
    };
    let targets: Vec<String> = replica_addresses(cluster)
        .iter()
        .map(|address| format!("{address}:8080"))
        .collect();
    let tls = &endpoint["tlsConfig"];
    let authority = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&authority, read(&tls["ca"]["secret"])).unwrap();
    let job = json!({
        "job_name": "admitd",
        "scheme": endpoint["scheme"],
        "honor_labels": endpoint["honorLabels"],
        "authorization": {"credentials": read(&endpoint["authorization"]["credentials"])},
        "tls_config": {"server_name": tls["serverName"], "ca_file": authority.path()},
        "static_configs": [{"targets": targets}],
    });
    let prometheus = Prometheus::start(&json!({"global": {"scrape_interval": "3s"}, "scrape_configs": [job]}));
    let limit = format!(r#"admitd_quota_limit{{quota="{VICTIM}/quota", measure="gpus"}} == 2"#);
    eventually("the quota's limit from both replicas", || {
        (prometheus.query(&limit).len() == 2).then_some(())
    });
}

/// Each replica that starts, and each new leader, changes the tokens.
fn change_tokens_under_writes(cluster: &Cluster) {
    let path = || cluster.kubectl("get validatingwebhookconfiguration admitd -o jsonpath={.webhooks[0].clientConfig}");
    let before = path();
    during(cluster, "token change", Promise::RightVerdicts, || {
        cluster.kubectl("rollout restart -n admitd-system deployment/admitd");
        cluster.until_rolled_out();
        eventually("new tokens", || (path() != before).then_some(()));
    });
}
