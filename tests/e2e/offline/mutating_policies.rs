//! MutatingAdmissionPolicies make the same of an object in `check` as in a real API server.

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, wait_until};
use serde::Deserialize;
use serde_json::{Value, json};

use super::defaults::differences;
use super::{check, stream};
use crate::{admitd_on, assert_has, json, write};

const VERSION: &str = "admissionregistration.k8s.io/v1beta1";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    /// Each expression that starts with `Object` is an applyConfiguration, and any other a jsonPatch.
    mutations: Vec<String>,
    /// More of the policy's spec.
    #[serde(default)]
    policy: serde_json::Map<String, Value>,
    /// A part of the denial, in `check`.
    denied: Option<String>,
}

impl Case {
    /// The namespace, params, policy and binding of the case.
    fn state(&self) -> [Value; 4] {
        let name = &self.name;
        let mutation = |expression: &String| match expression.starts_with("Object") {
            true => json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}),
            false => json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}),
        };
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
        let spec = json!({
            "matchConstraints": {"resourceRules": [rule]},
            "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
            "reinvocationPolicy": "Never",
            "mutations": self.mutations.iter().map(mutation).collect::<Value>(),
        });
        let here = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}});
        let params = json!({"name": "params", "parameterNotFoundAction": "Deny"});
        [
            namespace(name),
            config_map(name, "params", json!({"image": "proxy:2"})),
            named(VERSION, "MutatingAdmissionPolicy", "", name).with_spec(spec.with(json!(self.policy))),
            named(VERSION, "MutatingAdmissionPolicyBinding", "", name)
                .with_spec(json!({"policyName": name, "matchResources": here, "paramRef": params})),
        ]
    }

    fn pod(&self) -> Value {
        let containers = json!([{"name": "a", "image": "app:1", "env": [{"name": "OLD", "value": "1"}]}, {"name": "b", "image": "app:1"}]);
        named("v1", "Pod", &self.name, "probe")
            .labelled("app", "web")
            .with_spec(json!({"containers": containers}))
    }
}

#[test]
fn each_case_gives_one_object_or_one_denial_in_the_api_server_against_it_and_from_files() {
    let cases: Vec<Case> = serde_saphyr::from_str(include_str!("mutating_policies/cases.yaml")).unwrap();
    let mut plane = ControlPlane::bare();
    plane.start_api_server(&[
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ]);
    for object in cases.iter().flat_map(Case::state) {
        plane.create(&object).ok();
    }
    // The API server takes up all policies together, and the last case is a denial.
    let last = cases.last().unwrap();
    wait_until("the policies", || {
        plane.dry_run(&last.pod()).message().contains("atomic")
    });

    let folder = tempfile::tempdir().unwrap();
    for case in &cases {
        let (pod, state) = (case.pod(), case.state());
        let reply = plane.dry_run(&pod);
        assert_eq!(reply.is_ok(), case.denied.is_none(), "{}: {reply:?}", case.name);
        let manifest = write(&folder, "pod.json", pod.to_string());
        let live = json(&admitd_on(&plane, &["check", "--cluster", "-o", "json", &manifest]).stdout);
        let (_, offline) = check(
            &["--state", &write(&folder, "state.yaml", stream(&state)), &manifest],
            "",
        );
        assert_eq!(live["results"], offline["results"], "{}", case.name);
        match &case.denied {
            Some(denial) => assert_has(
                &offline["results"][0]["findings"].to_string(),
                &[denial, "denied", "map/"],
            ),
            None => assert_eq!(differences(&pod, &state, &reply.ok()), [""; 0], "{}", case.name),
        }
    }
}
