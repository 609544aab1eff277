//! ValidatingAdmissionPolicies give the same verdicts in `check` as in a real API server.

use std::collections::BTreeSet;

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, wait_until};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{check, stream};
use crate::{admitd, admitd_on, assert_has, json, write};

const VERSION: &str = "admissionregistration.k8s.io/v1";

/// A policy and its binding, which apply to everything in the namespace of that name.
pub(super) fn policy_and_binding(name: &str, policy: &Value, binding: &Value) -> [Value; 2] {
    let every = ["*"];
    let rule = json!({"apiGroups": every, "apiVersions": every, "operations": every, "resources": every});
    let here = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}});
    [
        named(VERSION, "ValidatingAdmissionPolicy", "", name)
            .with_spec(json!({"matchConstraints": {"resourceRules": [rule]}}).with(policy.clone())),
        named(VERSION, "ValidatingAdmissionPolicyBinding", "", name).with_spec(
            json!({"policyName": name, "validationActions": ["Deny"], "matchResources": here}).with(binding.clone()),
        ),
    ]
}

/// The messages of a result's findings of one effect.
pub(super) fn messages(result: &Value, effect: &str) -> Vec<String> {
    let findings = result["findings"].as_array();
    let findings = findings.unwrap_or_else(|| panic!("{result}")).iter();
    findings
        .filter(|finding| finding["effect"] == effect)
        .map(|finding| finding["message"].as_str().unwrap().into())
        .collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    policy: Value,
    #[serde(default = "nothing")]
    binding: Value,
    /// ConfigMaps, by name and then as what they hold.
    #[serde(default)]
    params: serde_json::Map<String, Value>,
    /// What the ConfigMap `probe` holds before and after.
    old: Option<Value>,
    #[serde(default = "nothing")]
    object: Value,
    /// A part of the denial.
    denied: Option<String>,
    /// A part of each warning.
    #[serde(default)]
    warned: Vec<String>,
}

fn nothing() -> Value {
    json!({})
}

impl Case {
    fn config_map(&self, name: &str, fields: &Value) -> Value {
        named("v1", "ConfigMap", &self.name, name).with(fields.clone())
    }

    /// What the cluster holds, the policy and its binding last.
    fn state(&self) -> Vec<Value> {
        let mut state = vec![namespace(&self.name).labelled("tier", "prod")];
        state.extend(self.params.iter().map(|(name, fields)| self.config_map(name, fields)));
        state.extend(self.old.iter().map(|fields| self.config_map("probe", fields)));
        state.extend(policy_and_binding(&self.name, &self.policy, &self.binding));
        state
    }

    fn is_expected(&self, denial: Option<&str>, warnings: &[String]) -> bool {
        let is_denial_right = match (&self.denied, denial) {
            (Some(part), Some(denial)) => denial.contains(part),
            (expected, denial) => expected.is_none() && denial.is_none(),
        };
        let is_given = |part: &String| warnings.iter().any(|warning| warning.contains(part));
        is_denial_right && warnings.len() == self.warned.len() && self.warned.iter().all(is_given)
    }
}

/// The API server takes up all policies together, so once this one is in force, all before it are.
fn until_in_force(plane: &ControlPlane) {
    plane.create(&namespace("last")).ok();
    let policy = json!({"validations": [{"expression": "false", "message": "in force"}]});
    plane.create_all(policy_and_binding("last", &policy, &nothing()).each_ref());
    let probe = config_map("last", "probe", json!({}));
    wait_until("the policies", || plane.dry_run(&probe).message().contains("in force"));
}

#[test]
fn each_case_has_one_verdict_in_the_api_server_against_it_and_from_files() {
    let cases: Vec<Value> = serde_saphyr::from_str(include_str!("admission_policies/cases.yaml")).unwrap();
    let cases: Vec<Case> = serde_json::from_value(cases.into()).unwrap();
    let plane = ControlPlane::start();
    for object in cases.iter().flat_map(Case::state) {
        plane.create(&object).ok();
    }
    until_in_force(&plane);

    let folder = tempfile::tempdir().unwrap();
    let objects: Vec<Value> = cases
        .iter()
        .map(|case| case.config_map("probe", &case.object))
        .collect();
    let manifests = write(&folder, "probes.yaml", stream(&objects));
    let live = json(&admitd_on(&plane, &["check", "-o", "json", "--cluster", &manifests]).stdout);
    for (index, (case, object)) in cases.iter().zip(objects).enumerate() {
        // It watches a kind of params only from its first use.
        wait_until(&case.name, || {
            let reply = match case.old {
                Some(_) => {
                    let path = format!("{}?dryRun=All", admitd_testkit::path_of(&object));
                    plane.call("PUT", &path, "application/json", &object)
                }
                None => plane.dry_run(&object),
            };
            let is_expected = case.is_expected((!reply.is_ok()).then(|| reply.message()), &reply.warnings);
            assert!(
                is_expected || reply.message().contains("not yet synced"),
                "{}: {reply:?}",
                case.name
            );
            is_expected
        });

        let manifest = write(&folder, "probe.json", object.to_string());
        let state = write(&folder, "state.yaml", stream(&case.state()));
        let (_, offline) = check(&["--state", &state, &manifest], "");
        for result in [&live["results"][index], &offline["results"][0]] {
            assert_eq!(result["namespace"], case.name);
            let denials = messages(result, "denied");
            let mut warnings = messages(result, "warned");
            // Files cannot show that params do not exist.
            warnings.retain(|warning| !warning.contains("paramRef is in no file"));
            let is_expected = case.is_expected(denials.first().map(String::as_str), &warnings);
            assert!(is_expected, "{}: {result}", case.name);
        }
    }
}

/// Under `Warn`, each expression that is false or fails gives a warning. Returns what each side says of `objects`.
fn warnings_of_both(objects_and_expressions: &[(Value, Vec<String>)]) -> Vec<[Vec<String>; 2]> {
    let plane = ControlPlane::start();
    let mut states = Vec::new();
    for (index, (_, expressions)) in objects_and_expressions.iter().enumerate() {
        let name = format!("n{index}");
        let validation = |expression| json!({"expression": expression, "message": expression});
        let policy = json!({"validations": expressions.iter().map(validation).collect::<Vec<_>>()});
        let [policy, binding] = policy_and_binding(&name, &policy, &json!({"validationActions": ["Warn"]}));
        plane.create_all([&namespace(&name), &policy, &binding]);
        states.push(stream(&[namespace(&name), policy, binding]));
    }
    until_in_force(&plane);
    let folder = tempfile::tempdir().unwrap();
    let mut outcomes = Vec::new();
    for (index, ((object, _), state)) in objects_and_expressions.iter().zip(states).enumerate() {
        let object = object.with(json!({"metadata": {"name": "probe", "namespace": format!("n{index}")}}));
        let mut reply = plane.dry_run(&object);
        assert!(reply.is_ok(), "{reply:?}");
        reply
            .warnings
            .retain(|warning| warning.contains("ValidatingAdmissionPolicy"));
        let (_, report) = check(
            &["--state", &write(&folder, "state.yaml", state), "-"],
            object.to_string(),
        );
        outcomes.push([reply.warnings, messages(&report["results"][0], "warned")]);
    }
    outcomes
}

#[test]
fn the_expressions_of_the_unit_tests_hold_and_fail_in_the_api_server_too() {
    #[derive(Deserialize)]
    struct Expressions {
        hold: Vec<String>,
        fail: Vec<String>,
    }

    let text = include_str!("../../../webhooks/src/cel/expressions.yaml");
    let Expressions { hold, fail } = serde_saphyr::from_str(text).unwrap();
    let probe = config_map("", "", json!({"memory": "2Gi", "replicas": "3"}));
    // Either result would satisfy these, so a warning means an error.
    let failing = fail.iter().map(|source| vec![format!("({source}) || !({source})")]);
    let all: Vec<_> = [hold]
        .into_iter()
        .chain(failing)
        .map(|own| (probe.clone(), own))
        .collect();
    for (index, sides) in warnings_of_both(&all).iter().enumerate() {
        for warnings in sides {
            assert_eq!(
                warnings.len(),
                usize::from(index > 0),
                "{:?}: {sides:#?}",
                all[index].1[0]
            );
        }
    }
}

/// The largest `n` up to `most` for which `passes`, which holds for all below that too.
fn largest_passing(most: usize, passes: impl Fn(usize) -> bool) -> usize {
    (1..=most).collect::<Vec<_>>().partition_point(|n| passes(*n))
}

#[test]
fn what_stays_within_the_cost_limit_here_does_so_in_the_api_server_and_little_else_does() {
    fn keys(count: usize) -> Value {
        (0..count).map(|index| (format!("key-{index}"), "value")).collect()
    }
    fn text(kilobytes: usize) -> Value {
        json!({"text": "x".repeat(kilobytes * 1000)})
    }

    let search = format!("!object.data.text.matches('{}')", ["secret"; 40].join("|"));
    let contains = format!("!object.data.text.contains('{}')", "y".repeat(400));
    let all = [
        (
            "object.data.all(a, object.data.all(b, a != b || object.data[a] == 'value'))",
            keys as fn(usize) -> Value,
        ),
        (
            "object.data.all(a, object.data.filter(b, b.startsWith('k')).map(b, b + a).size() > 0)",
            keys,
        ),
        (&search, text),
        (&contains, text),
    ];
    let plane = ControlPlane::start();
    let states: Vec<_> = (0..)
        .zip(all)
        .map(|(index, (expression, _))| {
            let name = format!("n{index}");
            let [policy, binding] =
                policy_and_binding(&name, &json!({"validations": [{"expression": expression}]}), &nothing());
            plane.create_all([&namespace(&name), &policy, &binding]);
            stream(&[policy, binding])
        })
        .collect();
    until_in_force(&plane);
    let folder = tempfile::tempdir().unwrap();
    for (index, ((expression, data), state)) in all.into_iter().zip(states).enumerate() {
        let state = write(&folder, "state.yaml", state);
        let probe = |size| config_map(&format!("n{index}"), "probe", data(size));
        let there = largest_passing(512, |size| plane.dry_run(&probe(size)).is_ok());
        assert_has(plane.dry_run(&probe(there + 1)).message(), &["cost"]);
        let here = |size| admitd(&["check", "--state", &state, "-"], probe(size).to_string());
        assert_has(&here(there + 1).stdout, &["cost limit"]);
        assert_eq!(
            here(there * 85 / 100).code,
            Some(0),
            "{expression} passes there up to {there}"
        );
    }
}

#[test]
fn a_custom_kind_is_pruned_and_defaulted_by_its_crd() {
    let size = json!({"type": "object", "properties": {"size": {"type": "integer", "default": 3}}});
    let spec = json!({"type": "object", "default": {}, "properties": {"disks": {"type": "array", "items": size}}});
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    let crd = named(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "",
        "caches.example.com",
    )
    .with_spec(json!({
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Cache", "plural": "caches"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
    }));
    let expression = "has(object.spec.stray) || object.spec.disks[0].size != 3";
    let policy = json!({"validations": [{"expression": expression, "message": "as stored"}]});
    let [policy, binding] = policy_and_binding("team", &policy, &nothing());
    let cache = named("example.com/v1", "Cache", "team", "c").with_spec(json!({"stray": 1, "disks": [{}]}));

    let plane = ControlPlane::start();
    plane.install_crd(&crd);
    plane.create_all([&policy, &binding]);
    wait_until("the policy", || plane.dry_run(&cache).message().contains("as stored"));
    let folder = tempfile::tempdir().unwrap();
    let manifest = write(&folder, "cache.json", cache.to_string());
    assert_has(
        &admitd_on(&plane, &["check", "--cluster", &manifest]).stdout,
        &["as stored"],
    );
    // The CRD may come after its objects.
    let files = admitd(&["check", "-"], stream(&[cache, policy, binding, crd]));
    assert_has(&files.stdout, &["as stored"]);
}

#[test]
fn a_verdict_has_its_line_in_every_output_and_the_authorizer_is_never_guessed() {
    let validations = [
        json!({"expression": "object.data.size == 'small'", "message": "keep it small"}),
        json!({"expression": "authorizer.path('/x').check('get').allowed()"}),
    ];
    let folder = tempfile::tempdir().unwrap();
    let policies = policy_and_binding("team", &json!({"validations": validations}), &nothing());
    let state = write(&folder, "state.yaml", stream(&policies));
    let probe = config_map("team", "probe", json!({"size": "large"}));
    let manifest = write(&folder, "probe.yaml", format!("# a\n# b\n{probe}"));
    for (format, place) in [
        ("text", "probe.yaml:3"),
        ("json", r#""line": 3"#),
        ("junit", "probe.yaml:3"),
        ("sarif", r#""startLine": 3"#),
        ("policyreport", "probe"),
    ] {
        let output = admitd(&["check", "--state", &state, "-o", format, &manifest], "");
        assert_eq!(output.code, Some(1), "{format}");
        assert_has(&output.stdout, &["vap/team", "keep it small", "undecided", place]);
    }

    let audit = admitd(&["audit", "--state", &state, "--state", &manifest, "-o", "json"], "");
    let results = json(&audit.stdout)["results"].take();
    let findings = results
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|result| result["findings"].as_array().unwrap());
    let reasons: BTreeSet<_> = findings
        .map(|finding| format!("{} {}", finding["effect"], finding["reason"]))
        .collect();
    assert_eq!(reasons.len(), 2, "{reasons:?}");
    assert!(reasons.contains(r#""warned" "undecided""#), "{reasons:?}");
}

#[test]
fn a_policy_or_a_binding_that_would_do_nothing_is_an_error() {
    let never = json!([{"expression": "false"}]);
    for (policy, binding, field) in [
        (json!({"validation": never}), nothing(), "spec.validations"),
        (
            json!({"validations": never}),
            json!({"validationActions": []}),
            "spec.validationActions",
        ),
    ] {
        let output = admitd(&["check", "-"], stream(&policy_and_binding("team", &policy, &binding)));
        assert_eq!(output.code, Some(2));
        assert_has(&output.stderr, &[field]);
    }
}
