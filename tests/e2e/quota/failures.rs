//! Writes that are lost, and a ledger that cannot be used.

use admitd_testkit::objects::*;
use admitd_testkit::tls::identity;
use admitd_testkit::{ControlPlane, Pair, wait_until};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;

use super::{entries, impose, ledger};
use crate::{admitd_on, assert_has, guarded, json, launch, validating_configuration, write};

#[test]
fn a_write_that_another_webhook_denies_stays_reserved_until_its_deadline() {
    let plane = ControlPlane::start();
    let pair = Pair::start(&plane, launch());
    impose(&plane, &pair, &quota("team", 8));

    let (ca, leaf) = identity("127.0.0.1");
    let folder = tempfile::tempdir().unwrap();
    let rule = json!({"id": "veto", "mode": "enforce", "match": {"resources": ["inferenceservices.inference.llmkube.dev"]}, "cel": "object.metadata.name != 'doomed'"});
    let tls = [
        "--tls-cert",
        &write(&folder, "crt", leaf.certificate),
        "--tls-key",
        &write(&folder, "key", leaf.key),
    ];
    let other = launch()
        .state(&[namespace("team")])
        .config(json!({"defaultMode": "off", "rules": [rule]}))
        .args(tls)
        .start();
    let webhook = json!({
        "name": "other.example.com",
        "clientConfig": {"url": format!("https://127.0.0.1:{}/validate", other.port), "caBundle": BASE64_STANDARD.encode(ca)},
        "rules": [{"apiGroups": ["inference.llmkube.dev"], "apiVersions": ["*"], "resources": ["inferenceservices"], "operations": ["CREATE"]}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    plane
        .create(&validating_configuration().with(json!({"metadata": {"name": "other"}, "webhooks": [webhook]})))
        .ok();
    plane.until_denied(&service("team", "doomed", 6), "[veto]");

    // A retry is not charged twice.
    (0..2).for_each(|_| plane.create(&service("team", "doomed", 6)).denied("[veto]"));
    assert_eq!(entries(&plane).len(), 2);
    let held = "0 are used, 6 reserved for writes in flight)";
    plane.create(&service("team", "chat", 3)).denied(held);
    assert_eq!(
        json(&admitd_on(&plane, &["quota", "-o", "json"]).ok())["quotas"][0]["reserved"]["gpus"],
        6
    );

    // The reservation outlives its quota.
    plane.delete(&quota("team", 8)).ok();
    impose(&plane, &pair, &quota("team", 7));
    plane.create(&service("team", "chat", 2)).denied(held);

    // In place of waiting out the minute.
    wait_until("an earlier deadline", || {
        let mut stored = plane.get(&ledger()).unwrap();
        let mut content = json(stored["data"]["ledger.json"].as_str().unwrap());
        for entry in content["entries"].as_array_mut().unwrap() {
            entry["deadline"] = "2020-01-01T00:00:00Z".into();
        }
        stored["data"]["ledger.json"] = content.to_string().into();
        plane.replace(&stored).is_ok()
    });
    plane.until_admitted(&service("team", "chat", 7));
    wait_until("the ledger to empty", || entries(&plane).is_empty());
}

#[test]
fn without_a_usable_ledger_only_growth_is_denied() {
    let (plane, admitd) = guarded(json!({}));
    plane.create_all([&quota("team", 8), &service("team", "chat", 2)]);
    plane.until(&quota("team", 8), |quota| quota["status"]["usedGPUCount"] == 2);
    wait_until("the ledger to empty", || entries(&plane).is_empty());
    plane.create(&ledger());
    let store = |text: &str| plane.patch(&ledger(), json!({"data": {"ledger.json": text}})).ok();
    let only_growth_is_denied = |cause: &str| {
        let reply = plane.create(&service("team", "more", 1));
        reply.denied("[gpu-quota] spec: cannot reserve GPUs in the ledger, ConfigMap admitd-system/admitd-ledger");
        reply.denied(cause);
        plane.dry_run(&service("team", "idle", 0)).ok();
        plane.dry_run(&service("default", "uncovered", 9)).ok();
        plane
            .patch_at(&service("team", "chat", 2), "scale", json!({"spec": {"replicas": 1}}))
            .ok();
    };
    for (text, cause) in [
        ("{not json", "it is corrupt"),
        (
            r#"{"format":3}"#,
            "it has format 3, and this admitd reads up to format 2",
        ),
    ] {
        let stored = store(text);
        only_growth_is_denied(cause);
        assert_has(&admitd_on(&plane, &["quota"]).stderr, &[cause]);
        assert_eq!(plane.get(&ledger()), Some(stored));
    }
    store(r#"{"format":1,"watermark":{},"entries":[]}"#);
    plane.patch(&ledger(), json!({"immutable": true})).ok();
    only_growth_is_denied("immutable");
    assert!(admitd.metric("admitd_ledger_swaps_total", &[("result", "error")]) >= 3.0);

    plane.delete(&ledger()).ok();
    plane.create(&service("team", "more", 1)).ok();
}

#[test]
fn a_watermark_from_before_a_restore_is_reset() {
    let (plane, admitd) = guarded(json!({}));
    let ahead = json!({"format": 1, "watermark": {"namespaces": 999_999_999}, "entries": []});
    plane.create_all([
        &quota("team", 8),
        &ledger().with(json!({"data": {"ledger.json": ahead.to_string()}})),
    ]);
    plane.until_denied(&service("team", "chat", 9), "gpuCount");
    plane.create(&service("team", "chat", 1)).ok();
    assert_has(&admitd.log(), &["resetting its watermark"]);
    assert!(!plane.get(&ledger()).unwrap().to_string().contains("999999999"));
}
