//! The dashboard and the alerts, on a real Prometheus.

use std::process::Command;

use admitd_testkit::objects::*;
use admitd_testkit::{Process, agent, free_port, program, wait_until};
use serde_json::{Value, json};

use crate::{guarded, json, write};

/// The names of our metrics in a query.
fn metrics_in(query: &str) -> impl Iterator<Item = &str> {
    query
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("admitd_") || word.starts_with("llmkube_"))
}

#[test]
fn every_query_parses_and_names_metrics_that_exist() {
    let (plane, admitd) = guarded(json!({"policies": {"isvc-name": {"mode": "warn"}}}));
    plane.create_all([&quota("team", 2), &isvc("team", "7b")]);
    plane.until_denied(&service("team", "chat", 3), "gpuCount");
    plane.create(&service("team", "chat", 1)).ok();

    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let scrape =
        json!({"job_name": "admitd", "static_configs": [{"targets": [format!("127.0.0.1:{}", admitd.metrics_port)]}]});
    let alerts = std::path::absolute("manifests/chart/files/alerts.yaml").unwrap();
    let config = json!({"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": [alerts], "scrape_configs": [scrape]});
    let mut command = Command::new(program("prometheus"));
    command.current_dir(&folder).args(["--config.file", &write(&folder, "config.yaml", config.to_string())]);
    let mut prometheus =
        Process::spawn(command.arg(format!("--web.listen-address=127.0.0.1:{port}")), &folder.path().join("log"));
    let ask = |path: &str, query: &str| {
        let reply = agent().get(format!("http://127.0.0.1:{port}/api/v1/{path}")).query("query", query).call();
        reply
            .ok()
            .and_then(|mut reply| serde_json::from_reader(reply.body_mut().as_reader()).ok())
            .unwrap_or(Value::Null)
    };
    prometheus.wait_until("a scrape", || ask("query", "up")["data"]["result"][0]["value"][1] == "1");

    let dashboard = json(&std::fs::read_to_string("manifests/chart/files/dashboard.json").unwrap());
    let panels = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap())
        .map(|target| &target["expr"]);
    let rules = ask("rules", "")["data"]["groups"][0]["rules"].as_array().unwrap().clone();
    assert!(rules.len() > 5);
    for query in panels.chain(rules.iter().map(|rule| &rule["query"])) {
        let query = query.as_str().unwrap().replace("$__rate_interval", "1m").replace("$__range", "1h");
        assert_eq!(ask("query", &query)["status"], "success", "{query}");
        assert!(metrics_in(&query).count() > 0, "{query}");
        metrics_in(&query).for_each(|name| wait_until(name, || ask("query", name)["data"]["result"][0].is_object()));
    }
    // A healthy server raises no alert.
    for rule in rules {
        assert_eq!(ask("query", rule["query"].as_str().unwrap())["data"]["result"], json!([]), "{}", rule["name"]);
    }

    let manual = std::fs::read_to_string("docs/server.md").unwrap();
    for line in admitd.metrics().lines().filter_map(|line| line.strip_prefix("# TYPE admitd_")) {
        assert!(manual.contains(line.split(' ').next().unwrap()), "docs/server.md does not have {line}");
    }
}
