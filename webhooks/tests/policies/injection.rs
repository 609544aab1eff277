//! `connections` and `hardware-profile` over the life of a service, which takes more than one request.

use admitd_core::admission::hook::Phase;
use admitd_core::admission::review::Review;
use admitd_core::store::{Answer, Answers, Feed, Need, Update};
use admitd_webhooks::engine::Engine;
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::policy::builtin::kserve::connections::SecretValues;
use admitd_webhooks::view::View;
use serde_json::{Value, json};

use crate::harness::{NOW, Thing, admit, engine, evaluate, thing, view};

pub const CONNECTION_NOTE: &str = "admitd.dev/connection";
pub const PROFILE_NOTE: &str = "admitd.dev/hardware-profile";
const CONNECTION: &str = "opendatahub.io/connections";
const PROFILE: &str = "opendatahub.io/hardware-profile-name";
const PROFILE_NAMESPACE: &str = "opendatahub.io/hardware-profile-namespace";
const URI: &str = "https://models.example/m?token=hunter2";

fn secret(protocol: &str) -> Thing {
    let annotations = json!({"opendatahub.io/connection-type-protocol": protocol});
    thing(json!({"is": "secret c", "annotations": annotations, "stringData": {"URI": URI}}))
}

fn profile(key: &str) -> Thing {
    let node = json!({"nodeSelector": {"pool": "a100"}, "tolerations": [{"key": "gpu"}]});
    thing(json!({"is": format!("profile {key}"), "spec": {"scheduling": {"node": node}}}))
}

fn isvc(annotations: Value, predictor: Value) -> Thing {
    thing(json!({"is": "isvc", "annotations": annotations, "spec": {"predictor": predictor}}))
}

/// An InferenceService as it is stored.
struct Stored {
    engine: Engine,
    service: Thing,
}

impl Stored {
    fn create(mut service: Thing, state: &[Thing]) -> Self {
        let engine = engine(json!({}));
        let (verdict, stored) = admit(&engine, service.review(None, &Value::Null), &view(&engine, state));
        assert_eq!(verdict.denial(), None);
        service.json = stored;
        Self { engine, service }
    }

    /// Applies a merge patch while the cluster has `state`, and returns the warnings.
    fn patch(&mut self, patch: Value, state: &[Thing]) -> Vec<String> {
        let old = self.service.json.clone();
        json_patch::merge(&mut self.service.json, &patch);
        let review = self.service.review(Some(&old), &Value::Null);
        let (verdict, stored) = admit(&self.engine, review, &view(&self.engine, state));
        assert_eq!(verdict.denial(), None);
        self.service.json = stored;
        verdict.warnings()
    }

    fn remove_annotation(&mut self, key: &str, state: &[Thing]) -> Vec<String> {
        self.patch(json!({"metadata": {"annotations": {key: null}}}), state)
    }

    fn predictor(&self) -> &Value {
        &self.service.json["spec"]["predictor"]
    }

    fn annotations(&self) -> &Value {
        &self.service.json["metadata"]["annotations"]
    }
}

fn connected(protocol: &str, predictor: Value) -> Stored {
    Stored::create(isvc(json!({CONNECTION: "c"}), predictor), &[secret(protocol)])
}

#[test]
fn a_uri_is_noted_by_its_hash_and_goes_even_after_its_secret() {
    let mut stored = connected("uri", json!({"model": {}}));
    assert_eq!(stored.predictor()["model"]["storageUri"], URI);
    let note = stored.annotations()[CONNECTION_NOTE].as_str().unwrap();
    assert!(note.contains("sha256:") && !note.contains("hunter2"), "{note}");

    assert_eq!(stored.remove_annotation(CONNECTION, &[]), [""; 0]);
    assert_eq!(stored.predictor(), &json!({"model": {}}));
    assert_eq!(stored.annotations(), &json!({}));
}

#[test]
fn a_uri_that_the_user_has_edited_outlasts_the_connection() {
    let state = [secret("uri")];
    let mut stored = connected("uri", json!({"model": {}}));
    let own = json!({"model": {"storageUri": "pvc://mine"}});
    stored.patch(json!({"spec": {"predictor": own}}), &state);
    stored.remove_annotation(CONNECTION, &state);
    assert_eq!(stored.predictor(), &own);
}

#[test]
fn what_the_user_wrote_stays_even_if_the_connection_gives_the_same() {
    for (protocol, own) in [
        ("oci", json!({"model": {}, "imagePullSecrets": [{"name": "c"}]})),
        ("uri", json!({"model": {"storageUri": URI}})),
        ("s3", json!({"model": {}, "serviceAccountName": "c-sa"})),
    ] {
        let mut stored = connected(protocol, own.clone());
        stored.remove_annotation(CONNECTION, &[secret(protocol)]);
        assert_eq!(stored.predictor(), &own, "{protocol}");
    }
}

#[test]
fn the_users_storage_parameters_outlast_an_s3_connection() {
    let own = json!({"model": {"storage": {"parameters": {"region": "north"}}}});
    let mut stored = connected("s3", own.clone());
    assert_eq!(stored.predictor()["model"]["storage"]["key"], "c");
    let warnings = stored.remove_annotation(CONNECTION, &[secret("s3")]);
    assert_eq!(stored.predictor(), &own);
    assert!(warnings[0].contains("stays without a key"), "{warnings:?}");
}

#[test]
fn injected_values_stay_once_the_applied_manifest_states_them() {
    let stated = json!({"model": {"storageUri": URI}, "nodeSelector": {"pool": "a100"}});
    let manifest = json!({"spec": {"predictor": stated}}).to_string();
    let owned = json!({"f:model": {"f:storageUri": {}}, "f:nodeSelector": {"f:pool": {}}});
    for applied in [
        json!({"annotations": {"kubectl.kubernetes.io/last-applied-configuration": manifest}}),
        json!({"managedFields": [{"operation": "Apply", "fieldsV1": {"f:spec": {"f:predictor": owned}}}]}),
    ] {
        let state = [secret("uri"), profile("p")];
        let mut stored = Stored::create(
            isvc(json!({CONNECTION: "c", PROFILE: "p"}), json!({"model": {}})),
            &state,
        );
        stored.patch(json!({"metadata": applied}), &state);
        stored.patch(
            json!({"metadata": {"annotations": {CONNECTION: null, PROFILE: null}}}),
            &state,
        );
        assert_eq!(stored.predictor(), &stated);
    }
}

#[test]
fn leaving_a_deleted_profile_takes_out_only_its_own_scheduling() {
    let own = json!({"model": {}, "nodeSelector": {"zone": "b"}, "tolerations": [{"key": "spot"}]});
    let mut stored = Stored::create(isvc(json!({PROFILE: "p"}), own.clone()), &[profile("p")]);
    assert_eq!(stored.predictor()["nodeSelector"]["pool"], "a100");

    assert_eq!(stored.remove_annotation(PROFILE, &[]), [""; 0]);
    assert_eq!(stored.predictor(), &own);
    assert_eq!(stored.annotations(), &json!({}));
}

/// The verdict of the validating phase alone, as when the call to the mutating webhook has failed.
fn without_mutation(config: Value, new: &Thing, old: Option<&Value>) -> Verdict {
    let engine = engine(config);
    let view = view(&engine, &[secret("uri"), profile("p")]);
    let review = new.review(old, &Value::Null);
    evaluate(&engine, Phase::Validate, &review, &view, &Answers::default()).unwrap()
}

#[test]
fn a_service_that_should_have_been_patched_is_denied() {
    for (policy, annotation, name) in [("connections", CONNECTION, "c"), ("hardware-profile", PROFILE, "p")] {
        let service = isvc(json!({annotation: name}), json!({"model": {}}));
        let patched = Stored::create(service.clone(), &[secret("uri"), profile("p")]).service;
        let mut not_undone = patched.clone();
        json_patch::merge(
            &mut not_undone.json,
            &json!({"metadata": {"annotations": {annotation: null}}}),
        );

        for (new, old) in [(&service, None), (&not_undone, Some(&patched.json))] {
            let denial = without_mutation(json!({}), new, old).denial().unwrap();
            assert!(denial.starts_with(&format!("[{policy}]")), "{denial}");
            assert!(denial.ends_with("mutating webhook failed; try again"), "{denial}");
        }
        let is_admitted = |config, new, old| without_mutation(config, new, old).findings.is_empty();
        assert!(is_admitted(json!({}), &patched, None));
        // A service that was stored without a note can still be changed.
        assert!(is_admitted(json!({}), &service, Some(&service.json)));
        assert!(is_admitted(json!({"defaultMode": "warn"}), &service, None));
    }
}

#[test]
fn no_entry_that_copies_from_a_secret_or_a_profile_fails_closed() {
    let matching = json!({"resources": ["inferenceservices.serving.kserve.io"]});
    let rule = json!({"id": "fill", "match": matching, "defaults": {"spec": {"predictor": {"timeout": 9}}}});
    let engine = engine(json!({"rules": [rule]}));
    let entries = engine.entries().iter();
    let for_isvcs = entries.filter(|entry| entry.rules[0].resource == "inferenceservices");
    let mutating: Vec<_> = for_isvcs.filter(|entry| entry.phase == Phase::Mutate).collect();
    // A rule that is enforced fails closed, in an entry of its own. It comes first, as in `admitd check`.
    let kinds = mutating
        .iter()
        .map(|entry| (entry.name.starts_with("rules-"), entry.fail_open));
    assert_eq!(kinds.collect::<Vec<_>>(), [(true, false), (false, true), (false, true)]);
}

#[test]
fn a_profile_in_another_teams_namespace_takes_the_right_to_get_it() {
    let engine = engine(json!({}));
    let mut view = View::default();
    view.declare(engine.view_spec(), |_| Feed::Watch);
    let state = [
        thing(json!({"is": "dsci", "spec": {"applicationsNamespace": "platform"}})),
        profile("team/p"),
        profile("platform/p"),
        profile("other/p"),
    ];
    for source in &engine.view_spec().sources {
        let own = state.iter().filter(|thing| thing.kind == source.resource.kind);
        let rows = own.map(|thing| source.row(&thing.json.to_string()).unwrap());
        view.apply(source, Update::List(rows.collect(), 1), NOW);
    }
    let judge = |namespace: &str, name: &str, answers: &Answers| {
        let service = isvc(
            json!({PROFILE: name, PROFILE_NAMESPACE: namespace}),
            json!({"model": {}}),
        );
        evaluate(
            &engine,
            Phase::Mutate,
            &service.review(None, &Value::Null),
            &view,
            answers,
        )
    };
    let is_applied = |verdict: Verdict| verdict.patch().unwrap().to_string().contains("a100");
    for open_to_all in ["team", "platform"] {
        assert!(is_applied(judge(open_to_all, "p", &Answers::default()).unwrap()));
    }

    let if_allowed = |name: &str, is_allowed: bool| {
        let mut answers = Answers::default();
        let need = judge("other", name, &answers).unwrap_err();
        assert!(matches!(&need, Need::Permission("get", _, key) if key.namespace == "other" && key.name == name));
        answers.record(need, Ok(Answer::Permission(is_allowed)));
        judge("other", name, &answers).unwrap()
    };
    assert!(is_applied(if_allowed("p", true)));
    // The denial does not even tell whether the profile exists.
    for name in ["p", "missing"] {
        let denial = if_allowed(name, false).denial().unwrap();
        assert!(denial.contains("you may not get HardwareProfile"), "{denial}");
    }
}

#[test]
fn a_rule_that_quotes_the_uri_shows_the_secrets_name_instead() {
    let rule = json!({
        "id": "storage",
        "match": {"resources": ["inferenceservices.serving.kserve.io"]},
        "cel": "false",
        "messageExpression": "object.spec.predictor.model.storageUri + ' is not allowed'",
    });
    let engine = engine(json!({"rules": [rule]}));
    let review = isvc(json!({CONNECTION: "c"}), json!({"model": {}})).review(None, &Value::Null);
    let (verdict, _) = admit(&engine, review, &view(&engine, &[secret("uri")]));
    let denial = verdict.denial().unwrap();
    assert!(denial.ends_with(": <from Secret c> is not allowed"), "{denial}");
}

#[test]
fn a_uri_that_kserve_has_copied_into_a_pod_or_its_template_is_concealed() {
    let annotations = json!({CONNECTION: "c", "internal.serving.kserve.io/storage-initializer-sourceuri": URI});
    let initializer = json!({"initContainers": [{"name": "storage-initializer", "args": [URI, "/mnt/models"]}]});
    for (object, placeholder) in [
        (json!({"is": "pod", "annotations": annotations}), "<from Secret c>"),
        (
            json!({"is": "deployment", "spec": {"template": {"spec": initializer}}}),
            "<from Secret unknown>",
        ),
    ] {
        let mut text = thing(object).review(None, &Value::Null).to_string();
        SecretValues::in_request(&Review::parse(text.as_bytes()).unwrap().request).conceal(&mut text);
        assert!(text.contains(placeholder) && !text.contains("hunter2"), "{text}");
    }
}
