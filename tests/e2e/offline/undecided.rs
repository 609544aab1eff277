//! `check` exits 2 if a verdict depends on something that it lacks, and is quiet if it does not.

use std::process::Command;

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, Output, program, run};
use serde_json::{Value, json};

use super::admission_policies::policy_and_binding;
use super::stream;
use crate::{BINARY, admitd, assert_has, write};

fn check_with(config: Value, state: &[Value], objects: &[Value], flags: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let config = write(&folder, "config.json", config.to_string());
    let state = write(
        &folder,
        "state.json",
        json!({"apiVersion": "v1", "kind": "List", "items": state}).to_string(),
    );
    admitd(
        &[&["check", "--config", &config, "--state", &state, "-"], flags].concat(),
        stream(objects),
    )
}

#[track_caller]
fn assert_undecided(output: &Output, parts: &[&str]) {
    assert_eq!(output.code, Some(2), "{output:?}");
    assert_has(&output.stderr, parts);
}

#[track_caller]
fn assert_quiet(output: &Output) {
    assert_eq!((output.code, output.stderr.as_str()), (Some(0), ""), "{output:?}");
}

#[test]
fn the_selectors_of_quotas_are_not_tried_on_a_namespace_without_workloads() {
    let quota = |index| {
        let selector = json!({"matchLabels": {"org": format!("o{index}")}});
        cluster_quota(
            &format!("q{index}"),
            json!({"namespaceSelector": selector, "limits": {"gpus": 8}}),
        )
    };
    let quotas: Vec<Value> = (0..1001).map(quota).collect();
    let run = |object| check_with(json!({}), &[], &[&quotas[..], &[object]].concat(), &[]);
    assert_quiet(&run(config_map("a", "settings", json!({}))));
    assert_undecided(&run(gpu_pod("a", "train", 1)), &["too many selectors"]);
}

#[test]
fn labels_that_a_quota_selects_by_matter_only_if_the_gpus_might_not_fit() {
    let selector = json!({"matchLabels": {"org": "ml"}});
    let quota = || cluster_quota("ml", json!({"namespaceSelector": selector, "limits": {"gpus": 8}}));
    let run = |state: &[Value], objects: &[Value]| check_with(json!({}), &[&[quota()], state].concat(), objects, &[]);
    assert_quiet(&run(
        &[],
        &[gpu_pod("a", "fits", 8), config_map("b", "settings", json!({}))],
    ));
    let too_large = [gpu_pod("a", "train", 9)];
    assert_undecided(
        &run(&[], &too_large),
        &["labels of the namespace a", "it fails with org=ml", "--state"],
    );
    assert_quiet(&run(&[namespace("a")], &too_large));
    assert_eq!(run(&[namespace("a").labelled("org", "ml")], &too_large).code, Some(1));

    // Each fits alone.
    assert_undecided(
        &run(&[], &[gpu_pod("a", "one", 5), gpu_pod("b", "other", 5)]),
        &["Pod b/other"],
    );
    let known = namespace("known").labelled("org", "ml");
    assert_undecided(
        &run(&[known, gpu_pod("a", "stored", 5)], &[gpu_pod("known", "new", 5)]),
        &["the namespace a"],
    );
    let grown = run(&[deployment("a", "web", 2)], &[deployment("a", "web", 9)]);
    assert_undecided(&grown, &["Deployment a/web"]);

    let allowed = check_with(json!({}), &[quota()], &too_large, &["--allow-undecided"]);
    assert_eq!(allowed.code, Some(0));
    assert_has(&allowed.stderr, &["warning: ", "it fails with org=ml"]);
}

#[test]
fn so_it_is_with_rules_modes_exceptions_and_admission_policies() {
    let in_stage = |stage: &str| json!({"namespaceSelector": {"matchLabels": {"stage": stage}}});
    let rule = |cel: &str| json!({"id": "small", "match": {"resources": ["configmaps"]}, "cel": cel});
    let small = || rule("object.data.size == 'small'");
    let enforced_for_gold =
        json!({"mode": "warn", "modes": [{"namespaceSelector": {"matchLabels": {"tier": "gold"}}, "mode": "enforce"}]});
    let exception = in_stage("dev").with(json!({"policy": "small", "reason": "trials"}));
    let policy = json!({"validations": [{"expression": "object.data.size == 'small'"}]});
    let outside_dev = json!({"matchExpressions": [{"key": "stage", "operator": "NotIn", "values": ["dev"]}]});
    let policies = policy_and_binding(
        "team",
        &policy,
        &json!({"matchResources": {"namespaceSelector": outside_dev}}),
    );
    let sized = |size: &str| [config_map("team", "a", json!({"size": size}))];
    for (config, state, expected) in [
        (
            json!({"rules": [small().with(json!({"match": in_stage("prod")}))]}),
            &[][..],
            "fails with stage=prod",
        ),
        (
            json!({"rules": [small().with(json!({"match": in_stage("prod")})).with(enforced_for_gold)]}),
            &[],
            "fails with stage=prod, tier=gold",
        ),
        (
            json!({"rules": [small()], "exceptions": [exception]}),
            &[],
            "passes only with stage=dev",
        ),
        (json!({}), &policies, "passes only with stage=dev"),
    ] {
        assert_undecided(&check_with(config.clone(), state, &sized("large"), &[]), &[expected]);
        assert_quiet(&check_with(config, state, &sized("small"), &[]));
    }
    let reading = |field: &str| json!({"rules": [rule(&format!("!('x' in [namespaceObject.metadata.{field}])"))]});
    assert_undecided(
        &check_with(reading("labels"), &[], &sized("small"), &[]),
        &["small reads them"],
    );
    assert_quiet(&check_with(reading("name"), &[], &sized("small"), &[]));
}

#[test]
fn a_policy_that_only_the_api_server_can_evaluate_matters_if_it_could_deny() {
    let run = |policy: Value, action: &str, object: Value| {
        let state = policy_and_binding("team", &policy, &json!({"validationActions": [action]}));
        check_with(json!({}), &state, &[object], &[])
    };
    let probe = || config_map("team", "a", json!({}));
    let asking = |first: bool| json!({"validations": [{"expression": format!("{first} || authorizer.path('/x').check('get').allowed()")}]});
    assert_undecided(
        &run(asking(false), "Deny", probe()),
        &["vap/team may deny", "--dry-run=server"],
    );
    assert_quiet(&run(asking(true), "Deny", probe()));
    assert_quiet(&run(asking(false), "Warn", probe()));

    let rule = json!({"apiGroups": ["autoscaling"], "apiVersions": ["v2"], "operations": ["*"], "resources": ["*"]});
    let on_v2 = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "has(object.spec.metrics)"}]});
    let autoscaler =
        |version: &str| named(version, "HorizontalPodAutoscaler", "team", "a").with_spec(json!({"maxReplicas": 2}));
    assert_undecided(
        &run(on_v2.clone(), "Deny", autoscaler("autoscaling/v1")),
        &["another version"],
    );
    assert_quiet(&run(on_v2, "Deny", autoscaler("autoscaling/v2")));
}

#[test]
fn a_config_or_policies_that_may_not_be_read_are_not_guessed() {
    let plane = ControlPlane::start();
    let folder = tempfile::tempdir().unwrap();
    let manifest = write(&folder, "a.json", config_map("team", "a", json!({})).to_string());
    let run = |user: &str, flags: &[&str]| {
        let kubeconfig = plane.kubeconfig(user);
        admitd(
            &[
                &[
                    "check",
                    "--cluster",
                    "--kubeconfig",
                    kubeconfig.to_str().unwrap(),
                    &manifest,
                ],
                flags,
            ]
            .concat(),
            "",
        )
    };
    assert_undecided(&run("alice", &[]), &["cannot read the server's config", "--config"]);

    let reading = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get"]});
    let role = named("rbac.authorization.k8s.io/v1", "ClusterRole", "", "getter").with(json!({"rules": [reading]}));
    plane.create(&role).ok();
    plane.kubectl_line("create clusterrolebinding getter --clusterrole=getter --user=alice");
    let all_off = write(&folder, "config.yaml", "defaultMode: off");
    assert_undecided(
        &run("alice", &["--config", &all_off]),
        &["validatingadmissionpolicies", "you may not list them"],
    );

    let webhook = json!({
        "name": "a.admitd.dev", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "elsewhere", "name": "admitd"}},
    });
    let registration = named(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "",
        "admitd",
    );
    plane.create(&registration.with(json!({"webhooks": [webhook]}))).ok();
    assert_undecided(&run("admin", &[]), &["admitd runs in elsewhere"]);
}

#[test]
fn a_misspelt_resource_of_a_rule_is_named_if_admitd_or_a_file_knows_the_kind() {
    let run = |resource: &str| {
        let rule = json!({"id": "r", "match": {"resources": [resource]}, "cel": "true"});
        check_with(
            json!({"rules": [rule]}),
            &[],
            &[named("example.com/v1", "CachePolicy", "team", "c")],
            &[],
        )
    };
    for (slip, meant) in [
        (
            "inferenceservice.serving.kserve.io",
            "inferenceservices.serving.kserve.io",
        ),
        (
            "inferenceservices.serving.kserve.oi",
            "inferenceservices.serving.kserve.io",
        ),
        (
            "inferenceservices.v1beta1.serving.kserve.io",
            "inferenceservices.serving.kserve.io",
        ),
        ("raycluster.ray.io", "rayclusters.ray.io"),
        ("clustergpuqoutas.admitd.dev", "clustergpuquotas.admitd.dev"),
        ("cachepolicy.example.com", "cachepolicies.example.com"),
    ] {
        assert_undecided(&run(slip), &[&format!(r#"did you mean "{meant}""#)]);
    }
    for real in [
        "clusterstoragecontainers.serving.kserve.io",
        "mxjobs.kubeflow.org",
        "caches.example.com",
    ] {
        assert_quiet(&run(real));
    }
}

#[test]
fn a_missing_claim_template_matters_under_a_quota() {
    let quota = cluster_quota("team", json!({"namespaces": ["team"], "limits": {"gpus": 8}}));
    let claiming = |namespace: &str| {
        let claims = json!([{"name": "gpus", "resourceClaimTemplateName": "sixteen"}]);
        [gpu_pod(namespace, "train", 0).with(json!({"spec": {"resourceClaims": claims}}))]
    };
    let run = |namespace| check_with(json!({}), std::slice::from_ref(&quota), &claiming(namespace), &[]);
    assert_undecided(&run("team"), &[r#"depend on ResourceClaimTemplate "sixteen""#]);
    assert_quiet(&run("elsewhere"));
}

#[test]
fn every_value_that_a_selector_lists_is_tried() {
    let selector = json!({"matchExpressions": [{"key": "org", "operator": "In", "values": ["ml", "cv"]}]});
    let quota = cluster_quota("all", json!({"namespaceSelector": selector, "limits": {"gpus": 8}}));
    let exception =
        json!({"policy": "gpu-quota", "reason": "trials", "namespaceSelector": {"matchLabels": {"org": "ml"}}});
    let output = check_with(
        json!({"exceptions": [exception]}),
        &[quota],
        &[gpu_pod("a", "train", 16)],
        &[],
    );
    assert_undecided(&output, &["it fails with org=cv"]);
}

#[test]
fn a_binding_matters_whose_policy_or_params_are_in_no_file() {
    let probe = [config_map("team", "a", json!({}))];
    let policy =
        json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "validations": [{"expression": "false"}]});
    let params = json!({"paramRef": {"name": "bounds", "parameterNotFoundAction": "Allow"}});
    let state = policy_and_binding("team", &policy, &params);
    assert_undecided(
        &check_with(json!({}), &state, &probe, &[]),
        &["of its paramRef is in no file"],
    );
    assert_undecided(
        &check_with(json!({}), &state[1..], &probe, &[]),
        &[r#"its policy "team" is in no file"#],
    );
}

#[test]
fn a_priority_matters_that_comes_from_a_priority_class() {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["pods"]});
    let low = json!({"expression": "object.spec.?priority.orValue(0) < 1000"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [low]});
    let run = |pod| check_with(json!({}), &policy_and_binding("team", &policy, &json!({})), &[pod], &[]);
    let pod = || gpu_pod("team", "a", 0);
    assert_quiet(&run(pod()));
    assert_undecided(
        &run(pod().with(json!({"spec": {"priorityClassName": "urgent"}}))),
        &["fills in spec.priority"],
    );
}

#[test]
fn a_limit_without_a_value_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let text =
        "apiVersion: admitd.dev/v1alpha1\nkind: ClusterGPUQuota\nmetadata: {name: a}\nspec:\n  limits:\n    gpus:\n";
    let output = admitd(&["check", &write(&folder, "quota.yaml", text)], "");
    assert_undecided(&output, &["spec.limits.gpus has no value"]);
}

#[test]
fn charts_keep_their_objects_apart_and_hide_no_manifest() {
    let folder = tempfile::tempdir().unwrap();
    let quota = cluster_quota("team", json!({"namespaces": ["team"], "limits": {"gpus": 8}}));
    write(&folder, "quota.json", quota.to_string());
    for chart in ["one", "other"] {
        write(
            &folder,
            &format!("{chart}/Chart.yaml"),
            "{apiVersion: v2, name: chart, version: 1.0.0}",
        );
        let pod = gpu_pod("team", "{{ .Release.Name }}", 6).to_string();
        write(&folder, &format!("{chart}/templates/pod.yaml"), pod);
    }
    write(&folder, "one/hidden.json", gpu_pod("team", "hidden", 16).to_string());
    let root = folder.path().to_str().unwrap();
    let tools = ["kubectl", "helm"].map(|name| program(name).parent().unwrap().to_owned());
    let check = |flags: &[&str]| {
        let mut command = Command::new(BINARY);
        command.env("PATH", std::env::join_paths(&tools).unwrap());
        run(command.args(["check", root]).args(flags), "")
    };
    let output = check(&["-o", "sarif"]);
    assert_eq!(output.code, Some(1), "{output:?}");
    assert_has(
        &output.stdout,
        &[
            "Pod other needs 6 GPUs",
            "/other/templates/pod.yaml",
            "it is not checked",
        ],
    );

    write(&folder, "empty/kustomization.yaml", "resources: []\n");
    assert_undecided(&check(&[]), &["nothing in it was checked"]);
}
