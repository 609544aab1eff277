//! What single writes leave in the ledger.

use admitd_core::admission::hook::Phase;
use admitd_core::store::Answers;
use admitd_quota::ledger::{CAPACITY, Entry, Ledger, Outcome, Probe, ReservationRequest, Unreadable};
use admitd_webhooks::view::View;
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::harness::{NOW, engine, evaluate, thing, view};

fn view_with(objects: impl IntoIterator<Item = Value>) -> View {
    let quota = json!({"is": "quota", "spec": {"namespaceRef": "team", "gpuCount": 1000}});
    let state: Vec<_> = objects.into_iter().chain([quota]).map(thing).collect();
    view(&engine(json!({})), &state)
}

fn request(view: &View, object: Value) -> ReservationRequest {
    let review = thing(object).review(None, &Value::Null);
    let verdict = evaluate(&engine(json!({})), Phase::Validate, &review, view, &Answers::default());
    verdict.unwrap().reservation.unwrap()
}

fn service(name: &str, gpus: u32) -> Value {
    json!({"is": format!("service {name}"), "spec": {"modelRef": "m", "resources": {"gpu": gpus}}})
}

fn model(gpus: u32, uid: &str) -> Value {
    json!({"is": "model m", "metadata": {"uid": uid}, "spec": {"hardware": {"gpu": {"count": gpus}}}})
}

#[test]
fn a_write_that_changes_no_charge_or_could_never_be_stored_has_no_entry() {
    let view = view_with([service("chat", 1)]);
    let mut endless_uid = service("code", 1);
    endless_uid["metadata"] = json!({"uid": "u".repeat(100_000)});
    let objects = [
        model(1, "1"),
        service("my_service", 1),
        service(&"x".repeat(254), 1),
        endless_uid,
    ];
    let requests = objects.map(|object| request(&view, object));
    let mut ledger = Ledger::default();
    assert_eq!(
        ledger.judge(view.usage_view().unwrap(), &requests, NOW, CAPACITY),
        vec![Outcome::Granted; 4]
    );
    assert_eq!(ledger.entries, []);
}

#[test]
fn a_model_of_many_services_has_a_small_entry_that_holds_all_their_growth() {
    let view = view_with((0..300).map(|index| service(&format!("{index:x>253}"), 1)));
    let mut ledger = Ledger::default();
    let tries = [request(&view, model(3, "first")), request(&view, model(3, "retry"))];
    assert_eq!(
        ledger.judge(view.usage_view().unwrap(), &tries, NOW, CAPACITY),
        vec![Outcome::Granted; 2]
    );
    assert!(ledger.to_json().unwrap().len() < 1000);

    let outcomes = ledger.judge(
        view.usage_view().unwrap(),
        &[request(&view, service("more", 101))],
        NOW,
        CAPACITY,
    );
    let [Outcome::Denied(violations)] = &outcomes[..] else {
        panic!("{outcomes:?}")
    };
    assert!(
        violations[0].message.contains("300 are used, 600 reserved"),
        "{violations:?}"
    );
}

#[test]
fn a_namespace_whose_writes_are_costly_to_judge_does_not_get_the_whole_round() {
    let quota = |namespace, index| json!({"is": format!("quota {namespace}/q{index}"), "spec": {"namespaceRef": namespace, "gpuCount": 9}});
    let view = view_with((0..1000).map(|index| quota("team", index)).chain([quota("quiet", 0)]));
    let requests = ["first", "second", "quiet/third"].map(|name| request(&view, service(name, 1)));
    let outcomes = Ledger::default().judge(view.usage_view().unwrap(), &requests, NOW, CAPACITY);
    assert_eq!(outcomes, [Outcome::Granted, Outcome::Crowded, Outcome::Granted]);
}

#[test]
fn a_get_from_before_the_deadline_settles_nothing() {
    let view = view_with([]);
    let mut ledger = Ledger::default();
    ledger.judge(
        view.usage_view().unwrap(),
        &[request(&view, service("chat", 1))],
        NOW,
        CAPACITY,
    );
    let probe_after = |seconds| {
        Some(Probe {
            started: NOW + SignedDuration::from_secs(seconds),
            version: Some(7),
        })
    };
    ledger.expire_probed(|_| probe_after(59));
    assert_eq!(ledger.entries.len(), 1);
    ledger.expire_probed(|_| probe_after(60));
    assert_eq!(ledger.entries, []);
    assert_eq!(ledger.watermark["inferenceservices.inference.llmkube.dev"], 7);
}

/// The ledger after one create, where every kind counts.
fn ledger_after(state: &[Value], object: Value) -> Ledger {
    let engine = engine(json!({"policies": {"gpu-quota": {"workloads": ["*"]}}}));
    let quota = json!({"is": "quota", "spec": {"namespaceRef": "team", "gpuCount": 9}});
    let state: Vec<_> = state.iter().cloned().chain([quota]).map(thing).collect();
    let view = view(&engine, &state);
    let review = thing(object).review(None, &Value::Null);
    let verdict = evaluate(&engine, Phase::Validate, &review, &view, &Answers::default()).unwrap();
    let mut ledger = Ledger::default();
    assert_eq!(
        ledger.judge(
            view.usage_view().unwrap(),
            verdict.reservation.as_slice(),
            NOW,
            CAPACITY
        ),
        [Outcome::Granted]
    );
    ledger
}

fn one_gpu() -> Value {
    json!({"containers": [{"resources": {"limits": {"nvidia.com/gpu": 1}}}]})
}

#[test]
fn a_generated_name_stays_reserved_only_while_another_webhook_may_hold_it_up() {
    let seconds = |generate_name: &str, webhooks: Value| {
        let configuration = json!({"is": "webhooks others", "webhooks": webhooks});
        let pod = json!({"is": "pod", "metadata": {"generateName": generate_name}, "spec": one_gpu()});
        ledger_after(&[configuration], pod).entries[0]
            .deadline
            .duration_since(NOW)
            .as_secs()
    };
    let on = |name: &str, resource: &str, timeout: u8| json!({"name": name, "timeoutSeconds": timeout, "rules": [{"operations": ["*"], "resources": [resource]}]});
    assert_eq!(seconds("", json!([])), 60);
    assert_eq!(
        seconds(
            "web-",
            json!([on("gpu-quota.pods.admitd.dev", "pods", 10), on("a", "secrets", 30)])
        ),
        16
    );
    assert_eq!(seconds("web-", json!([on("a", "pods", 5), on("b", "*/*", 25)])), 41);
}

#[test]
fn a_pods_entry_names_its_workload_by_kind() {
    let job = json!({"is": "job sweep", "uid": true, "spec": {"template": {"spec": one_gpu()}}});
    let pod = json!({"is": "pod", "metadata": {"uid": "1"}, "owner": "job sweep", "spec": one_gpu()});
    let stored = concat!(
        r#"{"format":2,"watermark":{},"entries":[{"write":{"resource":"pods","#,
        r#""object":{"namespace":"team","name":"x"},"stamp":{"uid":"1"}},"#,
        r#""charges":[{"kind":"jobs.batch","name":"sweep","gpus":1,"vramBytes":0}],"#,
        r#""deadline":"2027-01-15T08:01:00Z"}]}"#
    );
    assert_eq!(ledger_after(&[job], pod).to_json().unwrap(), stored);
    assert_eq!(Ledger::parse(stored).unwrap().to_json().unwrap(), stored);
}

#[test]
fn the_name_of_a_pods_owner_is_only_text() {
    let pod = json!({"is": "pod", "metadata": {"uid": "1"}, "owner": "job x/h100=1000", "spec": one_gpu()});
    let stored = ledger_after(&[], pod).to_json().unwrap();
    assert!(stored.contains(r#""gpus":1,"#) && !stored.contains("h100"), "{stored}");
}

#[test]
fn a_later_format_and_a_corrupt_ledger_are_refused() {
    assert!(matches!(
        Ledger::parse(r#"{"format":3,"entries":7}"#),
        Err(Unreadable::Format(3))
    ));
    for corrupt in [r#"{"format":1}"#, r#"{"format":2}"#] {
        assert!(matches!(Ledger::parse(corrupt), Err(Unreadable::Corrupt(_))));
    }
}

/// admitd 0.1.0 wrote this file, with two Pods, a Deployment, a service and two ResourceClaims in flight.
#[test]
fn a_ledger_of_format_1_opens_with_every_reservation() {
    let stored = include_str!("../../../../testdata/ledger/format-1.json");
    let ledger = Ledger::parse(stored).unwrap();
    let described = |entry: &Entry| {
        let [charge] = &entry.charges[..] else {
            panic!("{entry:?}")
        };
        let (workload, gib) = (format!("{}/{}", charge.kind, charge.name), charge.used.vram_bytes >> 30);
        json!([workload, charge.used.gpus, gib, charge.used.models])
    };
    let both = |gpus: f64| json!({"h100": gpus, "l4": gpus});
    let expected = [
        json!(["jobs.batch/sweep", 2, 160, both(2.0)]),
        json!(["pods/bare", 1, 24, {"l4": 1.0}]),
        json!(["deployments.apps/web", 3, 240, both(3.0)]),
        json!(["inferenceservices.inference.llmkube.dev/chat", 4, 320, both(4.0)]),
        json!(["resourceclaims.resource.k8s.io/train-0-gpu", 1, 80, both(1.0)]),
        // Its owner is named `x/h100=1000`.
        json!(["resourceclaims.resource.k8s.io/forged", 1, 80, both(1.0)]),
    ];
    assert_eq!(ledger.entries.iter().map(described).collect::<Vec<_>>(), expected);

    let [old, new] = [stored, &ledger.to_json().unwrap()].map(|text| serde_json::from_str::<Value>(text).unwrap());
    assert_eq!((&new["format"], &new["watermark"]), (&json!(2), &old["watermark"]));
    for index in 0..expected.len() {
        for field in ["write", "deadline"] {
            assert_eq!(new["entries"][index][field], old["entries"][index][field]);
        }
    }
}
