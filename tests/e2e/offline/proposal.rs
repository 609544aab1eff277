//! `admitd print quotas`, from files.

use admitd_testkit::objects::*;
use serde_json::{Value, json};

use crate::{admitd, assert_has, write, yaml_documents};

const GPU: &str = "nvidia.com/gpu";
const REQUESTS: &str = "requests.nvidia.com/gpu";

fn node(gpus: u32) -> Value {
    named("v1", "Node", "", "n").with(json!({"status": {"capacity": {GPU: gpus.to_string(), "cpu": "64"}}}))
}

fn resource_quota(team: &str, name: &str, spec: Value) -> Value {
    named("v1", "ResourceQuota", team, name).with_spec(spec)
}

fn queue(version: &str, name: &str, spec: Value, gpus: Value) -> Value {
    let resources = json!([gpus.with(json!({"name": GPU})), {"name": "cpu", "nominalQuota": 500}]);
    let groups = json!({"resourceGroups": [{"flavors": [{"name": "any", "resources": resources}]}]});
    named(&format!("kueue.x-k8s.io/{version}"), "ClusterQueue", "", name).with_spec(spec.with(groups))
}

fn local_queue(team: &str, queue: &str) -> Value {
    named("kueue.x-k8s.io/v1beta2", "LocalQueue", team, queue).with_spec(json!({"clusterQueue": queue}))
}

/// The text, and each quota's spec by its name. The server must take them all.
fn proposed(objects: &[Value]) -> (String, Value) {
    let folder = tempfile::tempdir().unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let state = write(&folder, "state.json", list.to_string());
    let text = admitd(&["print", "quotas", "--state", &state], "").ok();
    admitd(&["check", "--state", &state, "-"], &text).ok();
    let named_spec = |quota: Value| {
        assert_eq!(quota["spec"]["mode"], "warn");
        (
            quota["metadata"]["name"].as_str().unwrap().to_owned(),
            quota["spec"].with(json!({"mode": null})),
        )
    };
    let specs = yaml_documents(&text).into_iter().map(named_spec).collect();
    (text, specs)
}

#[test]
fn a_namespace_gets_its_tightest_resource_quota_or_else_what_it_uses() {
    let (text, specs) = proposed(&[
        node(16),
        resource_quota(
            "a",
            "loose",
            json!({"hard": {REQUESTS: 9, "requests.amd.com/gpu": "2"}}),
        ),
        resource_quota("a", "tight", json!({"hard": {REQUESTS: "4", "requests.cpu": "100"}})),
        resource_quota("a", "scoped", json!({"hard": {REQUESTS: 1}, "scopes": ["Terminating"]})),
        resource_quota("cluster", "none", json!({"hard": {REQUESTS: 0}})),
        resource_quota("no-gpus", "cpu", json!({"hard": {"requests.cpu": 4}})),
        deployment("123", "web", 3),
        deployment("covered", "web", 1),
        cluster_quota("a", json!({"namespaces": ["covered"]})),
    ]);
    let team = |name: &str, gpus: u32| json!({"parent": "cluster", "namespaces": [name], "limits": {"gpus": gpus}});
    let expected = json!({"cluster": {"limits": {"gpus": 16}}, "123": team("123", 3), "a-2": team("a", 6), "cluster-2": team("cluster", 0)});
    assert_eq!(specs, expected);
    assert_has(
        &text,
        &[
            "the capacity of 1 Node",
            "of the ResourceQuota loose, tight",
            "what the namespace uses",
        ],
    );
}

#[test]
fn kueues_cohorts_become_parents_and_their_queues_get_guarantees() {
    let mut objects = vec![
        node(32),
        named("kueue.x-k8s.io/v1beta2", "Cohort", "", "science").with_spec(json!({"parentName": "org"})),
        queue(
            "v1beta2",
            "vision",
            json!({"cohortName": "science"}),
            json!({"nominalQuota": 8, "borrowingLimit": "4"}),
        ),
        queue("v1beta1", "ads", json!({"cohort": "org"}), json!({"nominalQuota": "6"})),
        queue("v1beta2", "alone", json!({}), json!({"nominalQuota": 2})),
        local_queue("a", "vision"),
        local_queue("b", "ads"),
        local_queue("b", "vision"),
        local_queue("c", "alone"),
        resource_quota("c", "gpus", json!({"hard": {REQUESTS: 1}})),
    ];
    let (text, specs) = proposed(&objects);
    let expected = json!({
        "cluster": {"limits": {"gpus": 32}},
        "org": {"parent": "cluster", "limits": {"gpus": 14}},
        "science": {"parent": "org"},
        "vision": {"parent": "science", "namespaces": ["a"], "guaranteed": {"gpus": 8}, "limits": {"gpus": 12}},
        "ads": {"parent": "org", "namespaces": ["b"], "guaranteed": {"gpus": 6}},
        "alone": {"parent": "cluster", "limits": {"gpus": 2}},
        "c": {"parent": "alone", "namespaces": ["c"], "limits": {"gpus": 1}},
    });
    assert_eq!(specs, expected);
    assert_has(&text, &["The namespace b uses this queue too"]);

    objects[0] = node(8);
    let (text, specs) = proposed(&objects);
    assert_eq!(specs["ads"]["guaranteed"], Value::Null);
    assert_has(&text, &["the queues promise 14 GPUs, which the Nodes lack"]);
}

#[test]
fn a_second_run_adds_only_the_new_namespaces_to_the_tree_that_exists() {
    let mut objects = vec![
        node(16),
        queue(
            "v1beta2",
            "batch",
            json!({"cohortName": "org"}),
            json!({"nominalQuota": 8}),
        ),
        local_queue("a", "batch"),
    ];
    let (text, _) = proposed(&objects);
    assert_has(&text, &["set gpu-quota.deferToKueue"]);
    objects.extend(yaml_documents(&text));
    objects.extend([
        local_queue("b", "batch"),
        resource_quota(
            "c",
            "no-slices",
            json!({"hard": {"requests.nvidia.com/mig-1g.10gb": 0}}),
        ),
        gpu_pod("c", "whole", 2),
    ]);
    let expected = json!({
        "b": {"parent": "batch", "namespaces": ["b"]},
        "c": {"parent": "cluster", "namespaces": ["c"], "limits": {"gpus": 2}},
    });
    assert_eq!(proposed(&objects).1, expected);

    let slip = resource_quota("a", "gpus", json!({"hard": {REQUESTS: "8 GPUs"}}));
    assert_has(
        &admitd(&["print", "quotas", "--state", "-"], slip.to_string()).stderr,
        &["expected a quantity"],
    );
}
