//! What a caller that is not authenticated can learn and do.

use admitd_core::admission::hook::Phase;
use admitd_core::admission::review::Review;
use admitd_core::store::Answers;
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::engine::{Caller, Engine, Surroundings};
use admitd_webhooks::view::View;
use serde_json::{Value, json};

use crate::harness::{NOW, engine, thing, view};
use crate::tables::cases;

fn ask_as_stranger(engine: &Engine, phase: Phase, review: &Value, view: &View) -> Verdict {
    let body = review.to_string();
    let around = Surroundings {
        view,
        answers: &Answers::default(),
        now: NOW,
        caller: Caller::Unauthenticated,
    };
    let request = Review::parse(body.as_bytes()).unwrap().request;
    let verdict = engine.evaluate(engine.everything(phase), &request, around);
    verdict.unwrap_or_else(|need| panic!("a stranger had admitd {need}"))
}

#[test]
fn no_answer_depends_on_the_cluster_and_none_reserves() {
    for case in cases() {
        let engine = engine(case.config.clone());
        let review = case.new.review(case.old.as_ref(), &case.request);
        // The name of the applications namespace is no secret.
        let mut public = case.state.clone();
        public.retain(|thing| thing.kind == "DSCInitialization");
        for phase in [Phase::Mutate, Phase::Validate] {
            let [with_state, without] = [&case.state, &public].map(|state| {
                let verdict = ask_as_stranger(&engine, phase, &review, &view(&engine, state));
                assert!(verdict.reservation.is_none(), "{}", case.name);
                (verdict.denial(), verdict.warnings(), verdict.patch().cloned())
            });
            assert_eq!(with_state, without, "{}", case.name);
        }
    }
}

#[test]
fn a_policy_that_reads_the_cluster_denies_and_one_that_reads_the_request_runs() {
    let engine = engine(json!({}));
    let denial = |phase, object: Value| {
        let review = thing(object).review(None, &Value::Null);
        ask_as_stranger(&engine, phase, &review, &view(&engine, &[])).denial()
    };
    let gpu = json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]});
    let connected = json!({"is": "isvc", "annotations": {"opendatahub.io/connections": "c"}});
    for (phase, object, policy) in [
        (Phase::Validate, json!({"is": "pod", "spec": gpu}), "[gpu-quota]"),
        (Phase::Mutate, connected, "[connections]"),
    ] {
        let denial = denial(phase, object).unwrap();
        for part in [policy, "try again", "--allow-unauthenticated"] {
            assert!(denial.contains(part), "{denial}");
        }
    }
    assert_eq!(denial(Phase::Validate, json!({"is": "isvc chat"})), None);
    let misnamed = denial(Phase::Validate, json!({"is": "isvc 7b"})).unwrap();
    assert!(misnamed.starts_with("[isvc-name] metadata.name"), "{misnamed}");
}
