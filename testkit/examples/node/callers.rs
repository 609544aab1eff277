//! What a tenant's Pod and Prometheus get from admitd's ports, and the tokens by which the API server is known.

use admitd_testkit::Prometheus;
use admitd_testkit::objects::{With, gpu_pod, isvc, named, namespace, pod, quota, review, secret};
use serde_json::{Value, json};

use crate::cluster::{BUSYBOX, CHART, Cluster, eventually, usual_values};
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

    call_as_tenant(cluster);
    if cluster.can_dial_pods() {
        scrape_as_the_service_monitor_says(cluster);
    } else {
        println!("  Prometheus was not run, since this host has no route to the Pods");
    }
    change_tokens_under_writes(cluster);
}

fn replica_addresses(cluster: &Cluster) -> Vec<String> {
    let address = |replica: &Value| replica["status"]["podIP"].as_str().unwrap().to_owned();
    cluster.replicas().iter().map(address).collect()
}

/// Posts two forged reviews from a Pod, and asks for the metrics without a token and with the Pod's own.
fn call_as_tenant(cluster: &Cluster) {
    let connected = isvc(VICTIM, "forged").annotated("opendatahub.io/connections", "store");
    let script = r#"
        get() { busybox wget -q -O - --no-check-certificate "$@" 2>&1; echo; }
        get --post-data "$SERVICE" "https://$REPLICA:10250/mutate"
        get --post-data "$GPU_POD" "https://$REPLICA:10250/validate/gpu-quota.pods"
        get "http://$REPLICA:8080/metrics"
        get "https://$REPLICA:8080/metrics"
        token=$(cat /var/run/secrets/kubernetes.io/serviceaccount/token)
        get --header "Authorization: Bearer $token" "https://$REPLICA:8080/metrics"
    "#;
    let env = [
        ("REPLICA", replica_addresses(cluster).remove(0)),
        ("SERVICE", review(&connected, None).to_string()),
        ("GPU_POD", review(&gpu_pod(VICTIM, "forged", 2), None).to_string()),
    ];
    let env = env.map(|(name, value)| json!({"name": name, "value": value}));
    let container = json!({"name": "main", "image": BUSYBOX, "command": ["sh", "-c", script], "env": env});
    cluster.prepare(&namespace("tenant"));
    let caller = pod("tenant", "caller").with_spec(json!({"containers": [container], "restartPolicy": "Never"}));
    cluster.create(&caller).ok();
    cluster.kubectl("wait -n tenant pod/caller --for=jsonpath={.status.phase}=Succeeded --timeout=10m");

    let printed = cluster.kubectl("logs -n tenant caller");
    for (words, times) in [
        ("\"allowed\":false", 2),
        ("--allow-unauthenticated", 2),
        ("\nadmitd_leader ", 2),
        ("403 Forbidden", 1),
        ("\"patch\"", 0),
        (VICTIM, 0),
    ] {
        assert_eq!(printed.matches(words).count(), times, "{words} in {printed}");
    }
    // The forged Pod has reserved nothing.
    cluster.dry_run(&gpu_pod(VICTIM, "real", 2)).ok();
}

/// Does with the chart's ServiceMonitor what the Prometheus operator would.
fn scrape_as_the_service_monitor_says(cluster: &Cluster) {
    let monitor = named("monitoring.coreos.com/v1", "ServiceMonitor", "admitd-system", "admitd");
    let endpoint = cluster.get(&monitor).unwrap()["spec"]["endpoints"][0].take();
    let read = |selector: &Value| {
        let [name, key] = ["name", "key"].map(|field| selector[field].as_str().unwrap());
        cluster.secret_value("admitd-system", name, key)
    };
    let targets: Vec<String> = replica_addresses(cluster)
        .iter()
        .map(|address| format!("{address}:8080"))
        .collect();
    let tls = &endpoint["tlsConfig"];
    let job = json!({
        "job_name": "admitd",
        "scheme": endpoint["scheme"],
        "honor_labels": endpoint["honorLabels"],
        "authorization": {"credentials": read(&endpoint["authorization"]["credentials"])},
        "tls_config": {"server_name": tls["serverName"], "ca": read(&tls["ca"]["secret"])},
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
