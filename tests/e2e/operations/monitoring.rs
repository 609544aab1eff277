//! The dashboard and the alerts, on a real Prometheus.

use admitd_testkit::objects::*;
use admitd_testkit::{Prometheus, exporter, wait_until};
use serde_json::json;

use crate::{guarded, json};

/// The names of our metrics in a query.
fn metrics_in(query: &str) -> impl Iterator<Item = &str> {
    query
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("admitd_") || word.starts_with("llmkube_"))
}

#[test]
fn every_query_parses_and_names_metrics_that_exist() {
    let (plane, admitd) = guarded(json!({
    "policies": {"isvc-name": {"mode": "warn"}},
    "reconcilers": {"gpu-activity": {"intervalSeconds": 1}},
    }));
    let unit = cluster_quota(
        "unit",
        json!({"namespaces": ["team"], "guaranteed": {"gpus": 1}, "budget": {"gpuHours": 9}}),
    );
    plane.create_all([&quota("team", 2), &unit, &isvc("team", "7b")]);
    plane.until_denied(&service("team", "chat", 3), "gpuCount");
    plane.create(&service("team", "chat", 1)).ok();
    let bound = gpu_pod("team", "bound", 1).with_spec(json!({"nodeName": "node"}));
    let _exporter = exporter::start(&plane, "node", exporter::series(&plane.create(&bound).ok(), 50));

    let scrape =
        json!({"job_name": "admitd", "static_configs": [{"targets": [format!("127.0.0.1:{}", admitd.metrics_port)]}]});
    let alerts = std::path::absolute("manifests/chart/files/alerts.yaml").unwrap();
    let config = json!({"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": [alerts], "scrape_configs": [scrape]});
    let prometheus = Prometheus::start(&config);
    wait_until("a scrape", || !prometheus.query("up == 1").is_empty());

    let dashboard = json(&std::fs::read_to_string("manifests/chart/files/dashboard.json").unwrap());
    // Those series are only about GPUQuotas.
    assert!(!dashboard.to_string().contains("llmkube_"));
    let panels = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap())
        .map(|target| &target["expr"]);
    let rules = prometheus.rules();
    assert!(rules.len() > 5);
    for query in panels.chain(rules.iter().map(|rule| &rule["query"])) {
        let query = query
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "1m")
            .replace("$__range", "1h");
        prometheus.query(&query);
        assert!(metrics_in(&query).count() > 0, "{query}");
        for name in metrics_in(&query) {
            wait_until(name, || !prometheus.query(name).is_empty());
        }
    }
    // A healthy server raises no alert.
    for rule in rules {
        assert!(
            prometheus.query(rule["query"].as_str().unwrap()).is_empty(),
            "{}",
            rule["name"]
        );
    }

    let manual = std::fs::read_to_string("docs/server.md").unwrap();
    let metrics = admitd.metrics();
    let types: Vec<_> = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE admitd_"))
        .collect();
    assert!(!types.is_empty());
    for line in types {
        assert!(
            manual.contains(line.split(' ').next().unwrap()),
            "docs/server.md does not have {line}"
        );
    }
}
