//! The sums of a tree of quotas, as quotas, labels and workloads change in any order.

use std::collections::BTreeMap;

use admitd_core::k8s::resource::Key;
use admitd_core::store::Update;
use admitd_quota::tree::sums::Sum;
use admitd_webhooks::view::View;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::harness::{NOW, Thing, engine, thing, view};

/// An object, and whether it is deleted. There are few names, so parents go missing and cycles form.
fn event() -> impl Strategy<Value = (Value, bool)> {
    let scopes = prop_oneof![
        Just(json!({})),
        (0..4_u8).prop_map(|name| json!({"namespaces": [format!("n{name}")]})),
        Just(json!({"namespaces": ["n*"]})),
        (0..2_u8).prop_map(|unit| json!({"namespaceSelector": {"matchLabels": {"unit": unit.to_string()}}})),
        Just(json!({"default": true})),
    ];
    let quota = (0..5_u8, 0..7_u8, scopes, 0..4_u8).prop_map(|(name, parent, mut spec, guaranteed)| {
        spec["parent"] = format!("q{parent}").into();
        spec["guaranteed"] = json!({"gpus": guaranteed});
        spec["limits"] = json!({"gpus": 40});
        json!({"is": format!("cluster-quota q{name}"), "spec": spec})
    });
    let namespace = (0..4_u8, 0..2_u8)
        .prop_map(|(name, unit)| json!({"is": format!("namespace /n{name}"), "labels": {"unit": unit.to_string()}}));
    let service = (0..4_u8, 0..5_u8).prop_map(
        |(namespace, gpus)| json!({"is": format!("service n{namespace}/x"), "spec": {"resources": {"gpu": gpus}}}),
    );
    (
        prop_oneof![3 => quota, 1 => namespace, 2 => service],
        prop::bool::weighted(0.15),
    )
}

fn figures(view: &View) -> Value {
    let view = view.usage_view().unwrap();
    let statuses: Vec<_> = view.summaries().iter().map(|summary| summary.status()).collect();
    let applied: Vec<_> = (0..4).map(|name| view.applied_in(&format!("n{name}"))).collect();
    json!([statuses, applied])
}

fn delete(view: &mut View, object: &Thing) {
    let mut sources = view.store().tables().iter().map(|table| *table.source());
    let source = sources.find(|source| source.resource.group == object.group && source.resource.kind == object.kind);
    let field = |name: &str| object.json["metadata"][name].as_str().unwrap();
    let key = Key::new(field("namespace"), field("name"));
    drop(sources);
    view.apply(&source.unwrap(), Update::Delete(key, 0), NOW);
}

#[test]
fn a_tree_that_follows_events_equals_one_that_is_built_afresh() {
    let engine = engine(json!({}));
    let config = Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&prop::collection::vec(event(), 0..40), |events| {
        let mut following = view(&engine, &[]);
        let mut stored = BTreeMap::new();
        for (short, is_deleted) in events {
            let name = short["is"].to_string();
            let object = thing(short);
            if is_deleted {
                delete(&mut following, &object);
                stored.remove(&name);
            } else {
                following
                    .insert(object.group, object.kind, &object.json.to_string())
                    .unwrap();
                stored.insert(name, object);
            }
        }
        // In the order of their names, quotas come before what they cover.
        let afresh = view(&engine, &stored.into_values().collect::<Vec<_>>());
        prop_assert_eq!(figures(&following), figures(&afresh));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_heartbeat_recounts_nothing_and_a_node_that_is_lost_frees_its_overdue_pods() {
    let node = |status: &str, heartbeat: &str| {
        let condition = json!({"type": "Ready", "status": status, "lastHeartbeatTime": heartbeat});
        thing(json!({"is": "node a", "status": {"conditions": [condition]}}))
    };
    let spec = json!({"nodeName": "a", "containers": [{"resources": {"limits": {"nvidia.com/gpu": 2}}}]});
    let overdue = thing(json!({"is": "pod", "metadata": {"deletionTimestamp": "2001-01-01T00:00:00Z"}, "spec": spec}));
    let mut view = view(&engine(json!({})), &[node("True", "2027-01-01T00:00:00Z"), overdue]);
    let mut after = |node: Thing| {
        view.insert(node.group, node.kind, &node.json.to_string()).unwrap();
        let usage = view.usage().unwrap();
        (usage.revision(), usage.of_namespace("team", Sum::Running).gpus())
    };
    let (revision, gpus) = after(node("True", "2027-01-01T00:00:10Z"));
    assert_eq!(gpus, 2);
    assert_eq!(after(node("True", "2027-01-01T00:00:20Z")), (revision, 2));
    assert_eq!(after(node("Unknown", "2027-01-01T00:00:20Z")).1, 0);
}
