//! Two replicas under parallel requests.

use std::sync::atomic::{AtomicUsize, Ordering};

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, Pair, in_parallel, wait_until};
use serde_json::json;

use super::{assert_both_reserved, burst, entries, impose, stored_gpus};
use crate::launch;

fn start() -> (ControlPlane, Pair) {
    let plane = ControlPlane::start();
    let pair = Pair::start(&plane, launch());
    (plane, pair)
}

#[test]
fn sixty_four_creates_against_a_quota_of_8_store_exactly_8() {
    let (plane, pair) = start();
    for team in (0..10).map(|round| format!("team-{round}")) {
        plane.create(&namespace(&team)).ok();
        impose(&plane, &pair, &quota(&team, 8));
        let admitted = burst(64, |index| plane.create(&service(&team, &format!("s{index}"), 1)));
        assert_eq!((admitted, stored_gpus(&plane, &team)), (8, 8), "{team}");
    }
    assert_both_reserved(&pair);
    // Both replicas' denials add up in the status.
    plane.until(&quota("team-9", 8), |quota| {
        quota["status"]["usedGPUCount"] == 8 && quota["status"]["admissionDenials"] == 56
    });
    assert_eq!(
        pair.metric("llmkube_gpuquota_admission_denials_total", &[("namespace", "team-9")]),
        56.0
    );
    wait_until("the ledger to empty", || entries(&plane).is_empty());
}

#[test]
fn parallel_scales_get_exactly_the_quota() {
    let (plane, pair) = start();
    impose(&plane, &pair, &quota("team", 8));
    let services: Vec<_> = (0..64)
        .map(|index| plane.create(&service("team", &format!("s{index}"), 0)).ok())
        .collect();
    let scale =
        |index: usize, replicas| plane.patch_at(&services[index], "scale", json!({"spec": {"replicas": replicas}}));
    for round in 0..5 {
        assert_eq!(
            (burst(64, |index| scale(index, 1)), stored_gpus(&plane, "team")),
            (8, 8),
            "round {round}"
        );
        assert_eq!(burst(64, |index| scale(index, 0)), 64);
        wait_until("both replicas to see it empty", || {
            pair.metric("llmkube_gpuquota_used_gpu_count", &[]) == 0.0
        });
    }
    assert_both_reserved(&pair);

    let outputs = in_parallel(16, 16, |index| {
        plane.kubectl(
            &[
                "scale",
                "-n",
                "team",
                "--replicas=1",
                &format!("inferenceservices.inference.llmkube.dev/s{index}"),
            ],
            "",
        )
    });
    assert_eq!(
        outputs
            .iter()
            .filter(|output| output.stderr.contains("[gpu-quota] spec.replicas"))
            .count(),
        8
    );
    assert_eq!(stored_gpus(&plane, "team"), 8);
}

#[test]
fn all_that_fit_are_admitted_and_share_writes() {
    let (plane, pair) = start();
    impose(&plane, &pair, &quota("team", 200));
    assert_eq!(
        burst(200, |index| plane.create(&service("team", &format!("s{index}"), 1))),
        200
    );
    let swaps = pair.metric("admitd_ledger_swaps_total", &[("result", "written")]);
    assert!((1.0..=100.0).contains(&swaps), "{swaps} swaps");
}

#[test]
fn killing_a_replica_in_mid_burst_never_overruns() {
    let (plane, mut pair) = start();
    for (round, team) in ["a", "b", "c"].into_iter().enumerate() {
        plane.create(&namespace(team)).ok();
        impose(&plane, &pair, &quota(team, 40));
        let victim = &pair.replicas[round % 2];
        let done = AtomicUsize::new(0);
        in_parallel(160, 32, |index| {
            plane.create(&service(team, &format!("s{index}"), 1));
            if done.fetch_add(1, Ordering::SeqCst) == 4 * round {
                victim.signal("KILL");
            }
        });
        pair.replace(round % 2);
        // What was reserved for a write that then failed is taken for now, so some may be short.
        in_parallel(64, 32, |index| {
            plane.create(&service(team, &format!("late-{index}"), 1))
        });
        assert!((1..=40).contains(&stored_gpus(&plane, team)));
        plane.create(&service(team, "last", 1)).denied("and 0 are free");
    }
}

#[test]
fn a_name_can_be_reused_at_once() {
    let (plane, pair) = start();
    impose(&plane, &pair, &quota("team", 8));
    for _ in 0..30 {
        plane.create(&service("team", "chat", 8)).ok();
        plane.create(&service("team", "other", 1)).denied("and 0 are free");
        plane.delete(&service("team", "chat", 8)).ok();
    }
    plane.until_admitted(&service("team", "other", 8));
}

#[test]
fn a_model_counts_for_the_service_that_is_applied_with_it() {
    let (plane, pair) = start();
    impose(&plane, &pair, &quota("team", 8));
    let pairs = (0..20).map(|index| {
        let name = format!("m{index}");
        format!(
            "{}\n{}\n",
            model("team", &name, 8),
            service("team", &name, 2).with_spec(json!({"modelRef": name}))
        )
    });
    let applied = plane.kubectl(&["apply", "-f", "-"], pairs.collect::<String>());
    assert_eq!(
        applied.stderr.matches("needs 16 GPUs").count(),
        20,
        "{}",
        applied.stderr
    );

    // Nor is the Model a way around.
    plane.create_all([&model("team", "model", 1), &service("team", "chat", 8)]);
    wait_until("both replicas to see it", || {
        pair.metric("llmkube_gpuquota_used_gpu_count", &[]) == 16.0
    });
    plane
        .patch(&model("team", "model", 1), model("team", "model", 2))
        .denied("spec.hardware.gpu: exceeded quota: chat needs 16 GPUs");
}

#[test]
fn overlapping_quotas_both_hold_across_all_three_kinds() {
    let (plane, pair) = start();
    plane.create_all([
        &namespace("a").labelled("org", "ml"),
        &namespace("b").labelled("org", "ml"),
    ]);
    impose(
        &plane,
        &pair,
        &quota("admitd-system", 12)
            .with_spec(json!({"namespaceRef": null, "selector": {"matchLabels": {"org": "ml"}}})),
    );
    impose(&plane, &pair, &quota("a", 3));
    let resources = json!({"limits": {"nvidia.com/gpu": "1"}});
    let workload = |index: usize| {
        let namespace = ["a", "b"][index % 2];
        let name = &format!("s{index}");
        match index % 3 {
            0 => service(namespace, name, 1),
            1 => isvc(namespace, name).with_spec(json!({"predictor": {"model": {"resources": resources}}})),
            _ => llm_isvc(namespace, name)
                .with_spec(json!({"template": {"containers": [{"name": "main", "resources": resources}]}})),
        }
    };
    assert_eq!(burst(64, |index| plane.create(&workload(index))), 12);
    assert!(
        (0..64)
            .step_by(2)
            .filter(|&index| plane.get(&workload(index)).is_some())
            .count()
            <= 3
    );
}
