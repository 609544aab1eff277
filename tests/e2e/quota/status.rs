//! Living with a quota: its status, its metrics and `admitd quota`.

use admitd_testkit::objects::*;
use serde_json::json;

use super::ledger;
use crate::{admitd_on, assert_has, guarded, json};

#[test]
fn dry_runs_denials_and_uncovered_namespaces_write_nothing() {
    let (plane, _admitd) = guarded(json!({}));
    plane.create(&quota("team", 8)).ok();
    let before = plane.until(&quota("team", 8), |quota| {
        quota["status"] == json!({"usedGPUCount": 0, "usedVRAMBytes": 0})
    });
    plane.dry_run(&service("team", "chat", 8)).ok();
    plane.dry_run(&service("team", "chat", 9)).denied("gpuCount");
    plane
        .create(&service("team", "chat", 1).with_spec(json!({"vllmConfig": {"tensorParallelSize": 2}})))
        .denied("[gpu-sharing]");
    plane.create_all([&service("default", "uncovered", 9), &service("team", "idle", 0)]);
    assert_eq!(plane.get(&quota("team", 8)), Some(before));

    // Had the dry run counted, it would be in the same write as this one.
    plane.create(&service("team", "chat", 9)).denied("gpuCount");
    let status = &plane.until(&quota("team", 8), |quota| quota["status"]["lastDenial"].is_string())["status"];
    assert_eq!((&status["admissionDenials"], plane.get(&ledger())), (&json!(1), None));
}

#[test]
fn a_team_over_its_quota_can_shrink_and_deleting_the_quota_lifts_it() {
    let (plane, admitd) = guarded(json!({"policies": {"gpu-quota": {"vramPerDeviceGiB": 80}}}));
    let chat = service("team", "chat", 6);
    let limit = quota("team", 2).with_spec(json!({"vramBytes": 160_u64 << 30}));
    plane.create_all([&chat, &service("team", "code", 2), &limit]);
    plane.until(&limit, |quota| {
        quota["status"]["usedGPUCount"] == 8 && quota["status"]["usedVRAMBytes"] == 640_u64 << 30
    });
    let gauges = [
        "used_gpu_count",
        "gpu_count_limit",
        "used_vram_bytes",
        "vram_bytes_limit",
    ];
    let gauge = |name| {
        admitd.metric(
            &format!("llmkube_gpuquota_{name}"),
            &[("gpuquota", "quota"), ("namespace", "team")],
        )
    };
    assert_eq!(
        gauges.map(gauge),
        [8, 2, 640_u64 << 30, 160 << 30].map(|value| value as f64)
    );
    assert_has(
        &admitd_on(&plane, &["quota"]).ok(),
        &[
            "team/quota  8/2   [####################]!  0",
            "team/chat (6), team/code (2)",
        ],
    );
    let row = &json(&admitd_on(&plane, &["quota", "-o", "json"]).ok())["quotas"][0];
    assert_eq!(
        (&row["used"]["gpus"], &row["largestConsumers"][0]["name"]),
        (&json!(8), &json!("chat"))
    );

    plane.patch(&chat, json!({"spec": {"replicas": 7}})).denied("gpuCount");
    plane.patch(&chat, json!({"spec": {"replicas": 5}})).ok();
    plane.patch_at(&chat, "scale", json!({"spec": {"replicas": 4}})).ok();
    plane
        .patch(&chat, json!({"metadata": {"labels": {"owner": "ml"}}}))
        .ok();
    plane.delete(&service("team", "code", 2)).ok();
    plane.until(&limit, |quota| quota["status"]["usedGPUCount"] == 4);

    assert_eq!(gauge("admission_denials_total"), 1.0);
    plane.delete(&limit).ok();
    plane.until_admitted(&service("team", "more", 9));
    assert!(!admitd.metrics().contains(r#"gpuquota="quota""#));
}

#[test]
fn usage_that_another_operator_writes_is_left_unless_forced() {
    let (plane, admitd) = guarded(json!({"reconcilers": {"gpu-quota-status": {"enabled": false}}}));
    plane.create_all([&quota("team", 8), &service("team", "chat", 2)]);
    plane
        .patch_at(&quota("team", 8), "status", json!({"status": {"usedGPUCount": 1}}))
        .ok();
    admitd.reconfigure(json!({}));
    admitd.until_logged("another manager writes this quota's usage");
    assert_eq!(plane.get(&quota("team", 8)).unwrap()["status"]["usedGPUCount"], 1);
    admitd.reconfigure(json!({"reconcilers": {"gpu-quota-status": {"force": true}}}));
    plane.until(&quota("team", 8), |quota| quota["status"]["usedGPUCount"] == 2);
}

#[test]
fn a_spent_budget_stops_growth_and_the_crd_checks_its_own_fields() {
    let (plane, _admitd) = guarded(json!({"policies": {"gpu-quota-spec": {"mode": "off"}}}));
    for (spec, cause) in [
        (json!({"selector": {}}), "exactly one of"),
        (json!({"gpuCount": -1}), "gpuCount"),
        (json!({"minPriority": "top"}), "minPriority"),
    ] {
        assert_has(
            plane.create(&quota("team", 1).with_spec(spec)).message(),
            &["is invalid", cause],
        );
    }
    let budget = named("finops.infercost.ai/v1alpha1", "TokenBudget", "team", "b")
        .with_spec(json!({"monthlyLimitUSD": 10, "scope": {"namespace": "team"}}));
    plane.create_all([
        &budget,
        &quota("team", 8).with_spec(json!({"costBudgetRef": "b"})),
        &service("team", "chat", 1),
    ]);
    plane
        .patch_at(&budget, "status", json!({"status": {"currentSpendUSD": 12.5}}))
        .ok();
    plane.until_denied(
        &service("team", "more", 1),
        "TokenBudget team/b, the costBudgetRef of GPUQuota team/quota, is spent ($12.50 of $10.00)",
    );
}
