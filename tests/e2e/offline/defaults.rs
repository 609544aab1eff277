//! What `check` hands to a policy is what the API server makes of the same manifest.

use std::collections::BTreeSet;

use admitd_testkit::ControlPlane;
use admitd_testkit::objects::*;
use serde_json::{Value, json};

use super::admission_policies::{messages, policy_and_binding};
use super::{check, findings, stream};
use crate::{admitd_on, json, write};

/// The fields whose values the API server makes up. `check` has them, with other values.
const MADE_UP: [&str; 7] = [
    "uid",
    "creationTimestamp",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "clusterIP",
    "clusterIPs",
    "nodePort",
];
/// The fields that `check` lacks.
const LEFT_OUT: [&str; 3] = ["managedFields", "lastPhaseTransitionTime", "healthCheckNodePort"];

/// Adds the expressions that all hold only if the value at `path` is `expected`.
fn describe(path: &str, expected: &Value, expressions: &mut Vec<String>) {
    match expected {
        Value::Object(fields) => {
            let kept = || {
                fields
                    .iter()
                    .filter(|(key, field)| !LEFT_OUT.contains(&key.as_str()) && !field.is_null())
            };
            let keys: Vec<&String> = kept().map(|(key, _)| key).collect();
            expressions.push(format!(
                "size({path}) == {} && {}.all(key, key in {path})",
                keys.len(),
                json!(keys)
            ));
            for (key, field) in kept().filter(|(key, _)| !MADE_UP.contains(&key.as_str())) {
                describe(&format!("{path}[{}]", json!(key)), field, expressions);
            }
        }
        Value::Array(items) => {
            expressions.push(format!("size({path}) == {}", items.len()));
            for (index, item) in items.iter().enumerate() {
                describe(&format!("{path}[{index}]"), item, expressions);
            }
        }
        scalar => expressions.push(format!("{path} == {scalar}")),
    }
}

/// What a policy in `check` finds to be otherwise than in `expected`, if `object` is checked beside `state`.
pub(super) fn differences(object: &Value, state: &[Value], expected: &Value) -> Vec<String> {
    const CANARY: &str = "'the policy ran' == ''";
    let mut expressions = vec![CANARY.to_owned()];
    describe("object", expected, &mut expressions);
    let validation = |expression| json!({"expression": expression, "message": expression});
    let policy = json!({"validations": expressions.iter().map(validation).collect::<Vec<_>>()});
    let policies = policy_and_binding(
        "same",
        &policy,
        &json!({"validationActions": ["Warn"], "matchResources": null}),
    );
    let folder = tempfile::tempdir().unwrap();
    let state = write(&folder, "state.yaml", stream(&[state, &policies].concat()));
    let (_, report) = check(&["--state", &state, "-"], object.to_string());
    let mut found = messages(&report["results"][0], "warned");
    assert_eq!(found.first().map(String::as_str), Some(CANARY), "{report}");
    found.split_off(1)
}

#[test]
fn a_minimal_and_a_typical_object_of_each_kind_in_the_table_get_what_a_dry_run_gives() {
    let objects: Vec<Value> = serde_saphyr::from_str(include_str!("defaults/objects.yaml")).unwrap();
    let objects = &objects[1..];
    let table: serde_json::Map<String, Value> =
        serde_saphyr::from_str(include_str!("../../../src/manifest/defaults/built_in.yaml")).unwrap();
    let kinds: BTreeSet<&str> = table
        .keys()
        .filter(|key| key.starts_with(char::is_uppercase))
        .map(|key| key.split('.').next().unwrap())
        .collect();
    for kind in kinds {
        assert!(
            objects.iter().filter(|object| object["kind"] == kind).count() >= 2,
            "{kind} needs two objects"
        );
    }

    let plane = ControlPlane::bare();
    let mut all = Vec::new();
    for (index, object) in objects.iter().enumerate() {
        let object = object.with(json!({"metadata": {"name": format!("probe-{index}")}}));
        let dry_run = plane.kubectl(
            &["create", "--dry-run=server", "-o", "json", "-f", "-"],
            object.to_string(),
        );
        let found = differences(&object, &[], &json(&dry_run.ok()));
        all.extend(
            found
                .into_iter()
                .map(|difference| format!("{} {index}: {difference}", object["kind"])),
        );
    }
    assert!(all.is_empty(), "{}", all.join("\n"));
}

#[test]
fn a_limit_range_gives_its_defaults_and_holds_its_bounds() {
    let limits = json!([
        {"type": "Container", "max": {"cpu": 2}, "min": {"cpu": "100m"}, "default": {"memory": "1Gi"}, "maxLimitRequestRatio": {"cpu": 4}},
        {"type": "Pod", "max": {"memory": "3Gi"}},
        {"type": "PersistentVolumeClaim", "max": {"storage": "10Gi"}},
    ]);
    let range = named("v1", "LimitRange", "team", "bounds").with_spec(json!({"limits": limits}));
    let plane = ControlPlane::bare();
    plane.create(&range).ok();
    let pod_with = |resources: &[Value]| {
        let container = |(index, own)| json!({"name": format!("c{index}"), "image": "app:1", "resources": own});
        named("v1", "Pod", "team", "probe")
            .with_spec(json!({"containers": resources.iter().enumerate().map(container).collect::<Value>()}))
    };
    let cpu = |request: &str, limit: &str| json!({"requests": {"cpu": request}, "limits": {"cpu": limit}});
    let claim = |size: &str| {
        let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
        named("v1", "PersistentVolumeClaim", "team", "probe").with_spec(spec)
    };
    let folder = tempfile::tempdir().unwrap();
    let state = std::slice::from_ref(&range);
    let state_file = write(&folder, "state.yaml", stream(state));
    for (object, denial) in [
        (pod_with(&[json!({}), cpu("500m", "2")]), None),
        (claim("10Gi"), None),
        (pod_with(&[cpu("1", "3")]), Some("at most 2 of cpu")),
        (pod_with(&[cpu("50m", "100m")]), Some("at least 100m of cpu")),
        (pod_with(&[cpu("200m", "1")]), Some("at most 4 times the request")),
        (
            pod_with(&[json!({}), json!({"limits": {"memory": "2049Mi"}})]),
            Some("a Pod must be limited to at most 3Gi"),
        ),
        (claim("11Gi"), Some("at most 10Gi of storage")),
    ] {
        let reply = plane.dry_run(&object);
        assert_eq!(reply.is_ok(), denial.is_none(), "{reply:?}");
        let Some(denial) = denial else {
            assert_eq!(differences(&object, state, &reply.ok()), [""; 0]);
            continue;
        };
        let manifest = write(&folder, "probe.json", object.to_string());
        let live = json(&admitd_on(&plane, &["check", "--cluster", "-o", "json", &manifest]).stdout);
        for report in [live, check(&["--state", &state_file, &manifest], "").1] {
            assert_eq!(findings(&report), ["probe: limit-range/bounds"]);
            assert!(report.to_string().contains(denial), "{report}");
        }
    }
}
