//! The entries and the paths that are derived from the policies.

use admitd_core::admission::hook::Phase;
use admitd_core::admission::review::Review;
use admitd_core::store::{Answers, Feed, Namespace, Need, Source, Update};
use admitd_webhooks::engine::{Caller, Engine, Entry, Surroundings};
use admitd_webhooks::view::View;
use serde_json::{Value, json};

use crate::harness::{NOW, engine, evaluate, thing, view};

fn entry<'a>(engine: &'a Engine, name: &str) -> Option<&'a Entry> {
    engine
        .entries()
        .iter()
        .find(|entry| entry.phase == Phase::Validate && entry.name == name)
}

fn deniers(engine: &Engine, path: &str, object: Value) -> Option<Vec<String>> {
    let route = engine.route(path)?;
    let body = thing(object).review(None, &Value::Null).to_string();
    let review = Review::parse(body.as_bytes()).unwrap();
    let around = Surroundings {
        view: &view(engine, &[]),
        answers: &Answers::default(),
        now: NOW,
        caller: Caller::Authenticated,
    };
    let verdict = engine.evaluate(route, &review.request, around).unwrap();
    Some(verdict.denials().map(|denial| denial.policy.to_string()).collect())
}

#[test]
fn a_path_runs_only_its_own_policies() {
    let rule = json!({"id": "no", "match": {"resources": ["inferenceservices.serving.kserve.io"]}, "cel": "false"});
    let engine = engine(json!({"rules": [rule]}));
    let at = |path| deniers(&engine, path, json!({"is": "isvc 7b"}));
    assert_eq!(at("/validate").unwrap(), ["isvc-name", "no"]);
    assert_eq!(
        at("/validate/inferenceservices.serving.kserve.io").unwrap(),
        ["isvc-name", "no"]
    );
    assert_eq!(
        at("/validate-serving-kserve-io-v1beta1-inferenceservice").unwrap(),
        ["isvc-name"]
    );
    assert_eq!(at("/validate/fma-managed-fields").unwrap(), [""; 0]);
    assert_eq!(at("/validate/nonesuch"), None);
}

#[test]
fn llmkubes_path_runs_both_gpu_policies() {
    let engine = engine(json!({}));
    let path = "/validate-inference-llmkube-dev-v1alpha1-inferenceservice-quota";
    // Every policy that runs objects to metadata that it cannot read.
    let unreadable = json!({"is": "service", "labels": {"a": 1}});
    assert_eq!(
        deniers(&engine, path, unreadable).unwrap(),
        ["gpu-sharing", "gpu-quota"]
    );
}

#[test]
fn an_entry_fails_closed_and_reserves_only_when_something_in_it_is_enforced() {
    const MODELS: &str = "models.inference.llmkube.dev";
    let in_mode = |mode| entry(&engine(json!({"defaultMode": mode})), MODELS).cloned();
    let enforced = in_mode("enforce").unwrap();
    assert!(!enforced.fail_open);
    assert!(enforced.reserves);
    for mode in ["warn", "audit"] {
        let lenient = in_mode(mode).unwrap();
        assert!(lenient.fail_open, "{mode}");
        assert!(!lenient.reserves, "{mode}");
    }
    assert_eq!(in_mode("off"), None);
    assert!(entry(&engine(json!({})), "port-discovery").unwrap().fail_open);
}

#[test]
fn a_wide_rule_does_not_widen_a_narrow_one() {
    let rule = |id, mode, labels| {
        let matching = json!({"resources": ["pods"], "objectSelector": {"matchLabels": labels}});
        json!({"id": id, "mode": mode, "cel": "true", "match": matching})
    };
    let wide = rule("wide", "warn", json!({}));
    let narrow = rule("narrow", "enforce", json!({"a": "b"}));
    let engine = engine(json!({"defaultMode": "off", "rules": [wide, narrow]}));
    assert_eq!(engine.entries().len(), 2);
    for entry in engine.entries() {
        assert_eq!(entry.fail_open, entry.object_selector.is_empty());
        assert_eq!(
            entry.namespace_selector.match_expressions[0].values,
            ["admitd-system", "kube-node-lease", "kube-system"]
        );
    }
}

#[test]
fn the_path_of_a_removed_rule_still_answers() {
    let rule = json!({"id": "no", "mode": "enforce", "match": {"resources": ["pods"]}, "cel": "false"});
    let before = engine(json!({"defaultMode": "off", "rules": [rule]}));
    // Replicas of different releases must agree on this name.
    let path = "/validate/rules-658e7865.pods";
    assert_eq!(deniers(&before, path, json!({"is": "pod"})).unwrap(), ["no"]);
    let after = engine(json!({})).succeeding(&before);
    assert_eq!(deniers(&after, path, json!({"is": "pod"})).unwrap(), [""; 0]);
}

#[test]
fn a_miss_costs_one_lookup_and_a_failed_one_denies() {
    let rule = json!({"id": "r", "match": {"resources": ["configmaps"]}, "cel": "namespaceObject != null"});
    let engine = engine(json!({"rules": [rule]}));
    let mut view = View::default();
    view.declare(engine.view_spec(), |_| Feed::Watch);
    let namespaces = Source::of::<Namespace>();
    let known = thing(json!({"is": "namespace known"})).json.to_string();
    view.apply(&namespaces, Update::List(vec![namespaces.row(&known).unwrap()], 1), NOW);
    let judge = |is, answers: &Answers| {
        let review = thing(json!({"is": is})).review(None, &Value::Null);
        evaluate(&engine, Phase::Validate, &review, &view, answers)
    };

    let mut answers = Answers::default();
    assert!(judge("config-map known/x", &answers).unwrap().allowed());
    let need = judge("config-map new/x", &answers).unwrap_err();
    assert!(matches!(&need, Need::Object(_, key) if key.name == "new"));
    answers.record(need, Err("no route to host".into()));
    assert_eq!(
        judge("config-map new/x", &answers).unwrap().denial().unwrap(),
        "[r] (object): cannot decide: no route to host"
    );
}

#[test]
fn only_the_hooks_that_nothing_backs_up_fail_closed() {
    let closed = |settings: Value| {
        let engine = engine(json!({"policies": {"gpu-quota": settings}}));
        let mut closed = Vec::new();
        for entry in engine
            .entries()
            .iter()
            .filter(|entry| entry.name.starts_with("gpu-quota.") && entry.reserves)
        {
            assert!(
                !entry.namespace_selector.is_empty(),
                "{} guards kube-system",
                entry.name
            );
            if !entry.fail_open {
                closed.push(entry.name.clone());
            }
        }
        closed
    };
    assert_eq!(
        closed(json!({})),
        [
            "gpu-quota.pods",
            "gpu-quota.status.resourceclaims.resource.k8s.io",
            "gpu-quota.update.pods"
        ]
    );
    assert_eq!(closed(json!({"podFailurePolicy": "Ignore"})), [""; 0]);
}

#[test]
fn only_early_checks_have_a_short_timeout_whatever_the_pod_failure_policy() {
    for policy in ["Fail", "Ignore"] {
        let engine = engine(json!({"policies": {"gpu-quota": {"podFailurePolicy": policy}}}));
        let timeout = |name| entry(&engine, name).unwrap().timeout_seconds;
        assert_eq!(timeout("gpu-quota.pods"), 10, "{policy}");
        assert_eq!(timeout("gpu-quota.deployments.apps"), 3, "{policy}");
    }
}

#[test]
fn with_pods_a_kind_brings_in_what_it_owns() {
    let guards = |workloads: Value, name: &str| {
        let engine = engine(json!({"policies": {"gpu-quota": {"workloads": workloads}}}));
        entry(&engine, &format!("gpu-quota.{name}")).is_some()
    };
    assert!(guards(
        json!(["pods", "inferenceservices.serving.kserve.io"]),
        "replicasets.apps"
    ));
    assert!(!guards(
        json!(["pods", "inferenceservices.serving.kserve.io"]),
        "jobs.batch"
    ));
    assert!(!guards(json!(["deployments.apps"]), "replicasets.apps"));
}

#[test]
fn a_replica_that_does_not_count_pods_yet_answers_for_them() {
    let engine = engine(json!({"policies": {"gpu-quota": {"workloads": ["deployments.apps"]}}}));
    assert_eq!(entry(&engine, "gpu-quota.pods"), None);
    assert_eq!(
        deniers(&engine, "/validate/gpu-quota.pods", json!({"is": "pod"})).unwrap(),
        [""; 0]
    );
}

#[test]
fn nothing_is_reserved_for_a_pod_that_another_entry_denies() {
    let rule = json!({"id": "named", "match": {"resources": ["pods"]}, "cel": "object.metadata.name == 'good'"});
    let engine = engine(json!({"rules": [rule]}));
    let view = view(
        &engine,
        &[thing(
            json!({"is": "quota", "spec": {"namespaceRef": "team", "gpuCount": 9}}),
        )],
    );
    let outcome = |name: &str| {
        let spec = json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]});
        let body = thing(json!({"is": format!("pod {name}"), "spec": spec}))
            .review(None, &Value::Null)
            .to_string();
        let around = Surroundings {
            view: &view,
            answers: &Answers::default(),
            now: NOW,
            caller: Caller::Authenticated,
        };
        let route = engine.route("/validate/gpu-quota.pods").unwrap();
        let verdict = engine
            .evaluate(route, &Review::parse(body.as_bytes()).unwrap().request, around)
            .unwrap();
        (verdict.reservation.is_some(), verdict.denial().unwrap_or_default())
    };
    assert_eq!(outcome("good"), (true, String::new()));
    let (reserves, denial) = outcome("bad");
    assert!(!reserves && denial.starts_with("[named]"), "{denial}");
}

#[test]
fn a_kind_that_cannot_be_listed_stops_growth_but_no_replacement_pod() {
    let engine = engine(json!({}));
    let spec = json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]});
    let state = [
        json!({"is": "quota", "spec": {"namespaceRef": "team", "gpuCount": 9}}),
        json!({"is": "job sweep", "uid": true, "spec": {"template": {"spec": spec}}}),
    ];
    let mut view = view(&engine, &state.map(thing));
    let ray = engine
        .view_spec()
        .sources
        .iter()
        .find(|source| source.resource.kind == "RayCluster");
    view.apply(ray.unwrap(), Update::Failed("forbidden".into()), NOW);
    let denial = |owner: Value| {
        let review = thing(json!({"is": "pod", "owner": owner, "spec": spec})).review(None, &Value::Null);
        evaluate(&engine, Phase::Validate, &review, &view, &Answers::default())
            .unwrap()
            .denial()
    };
    assert_eq!(denial(json!("job sweep")), None);
    assert!(
        denial(Value::Null)
            .unwrap()
            .contains("rayclusters.ray.io cannot be listed")
    );
}
