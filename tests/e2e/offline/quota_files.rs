//! Files of quotas in `check`: slips in them, and changes to several at once.

use admitd_testkit::objects::*;
use serde_json::{Value, json};

use super::{check, stream};
use crate::{admitd, assert_has, write};

fn cap() -> Value {
    cluster_quota("team", json!({"namespaces": ["team"], "limits": {"gpus": 2}}))
}

#[test]
fn a_slip_that_would_lift_a_cap_is_an_error_among_the_manifests_and_in_the_state() {
    let folder = tempfile::tempdir().unwrap();
    let pod = write(&folder, "pod.json", gpu_pod("team", "train", 8).to_string());
    let patched = |patch: Value| vec![cap().with(patch)];
    for (quotas, message) in [
        (
            patched(json!({"spec": {"limits": null, "limit": {"gpus": 2}}})),
            r#"spec.limit: unknown field "limit"; did you mean "limits"?"#,
        ),
        (
            patched(json!({"spec": {"limits": {"gpus": null, "GPUs": 2}}})),
            r#"did you mean "gpus"?"#,
        ),
        (
            patched(json!({"spec": {"limits": {"nvidia.com/gpu": 2}}})),
            "use one of gpus, memory, models",
        ),
        (patched(json!({"spec": {"raises": [{"gpu": 1}]}})), "spec.raises[0].gpu"),
        (patched(json!({"limits": {"gpus": 2}})), r#"unknown field "limits""#),
        (patched(json!({"spec": null})), "the quota has none"),
        (
            patched(json!({"kind": "ClusterGpuQuota"})),
            r#"did you mean "ClusterGPUQuota"?"#,
        ),
        (
            patched(json!({"kind": "ClusterQuota"})),
            r#"did you mean "ClusterGPUQuota"?"#,
        ),
        (
            patched(json!({"apiVersion": "admitd.io/v1"})),
            r#"has the apiVersion "admitd.dev/v1alpha1""#,
        ),
        (
            vec![quota("team", 2).with_spec(json!({"vramByte": 1}))],
            r#"did you mean "vramBytes"?"#,
        ),
        (
            vec![deployment("team", "web", 9).with(json!({"kind": "deployment"}))],
            r#"did you mean "Deployment"?"#,
        ),
        (
            vec![cap(), cap().with_spec(json!({"namespaces": ["other"]}))],
            "quotas.yaml:2 has a ClusterGPUQuota team too",
        ),
    ] {
        let quotas = write(&folder, "quotas.yaml", stream(&quotas));
        for arguments in [&["check", &quotas, &pod][..], &["check", "--state", &quotas, &pod]] {
            let output = admitd(arguments, "");
            assert_eq!(output.code, Some(2), "{message}: {output:?}");
            assert_has(&output.stderr, &[message]);
        }
    }
    let empty = write(&folder, "quotas.yaml", "# The quotas.\n---\n");
    for arguments in [&["check", &empty, &pod][..], &["check", "--state", &empty, &pod]] {
        assert_has(&admitd(arguments, "").stderr, &["quotas.yaml: the file is empty"]);
    }
}

#[test]
fn a_guarantee_moves_in_either_order_but_not_past_the_pool() {
    let tree = |pool: u32, alpha: u32, zeta: u32| {
        let team = |name: &str, gpus| {
            cluster_quota(
                name,
                json!({"parent": "pool", "namespaces": [name], "guaranteed": {"gpus": gpus}}),
            )
        };
        stream(&[
            team("alpha", alpha),
            cluster_quota("pool", json!({"limits": {"gpus": pool}})),
            team("zeta", zeta),
        ])
    };
    let folder = tempfile::tempdir().unwrap();
    let base = write(&folder, "base.yaml", tree(16, 8, 8));
    for (pool, alpha, zeta) in [(16, 12, 4), (16, 4, 12), (32, 16, 16), (8, 4, 4)] {
        assert_eq!(
            check(&["--base", &base, "-"], tree(pool, alpha, zeta)).0,
            0,
            "{pool} {alpha} {zeta}"
        );
    }
    let (code, report) = check(&["--base", &base, "-"], tree(16, 13, 4));
    assert_eq!(code, 1);
    assert_has(
        &report["results"][0].to_string(),
        &["17 is guaranteed to the children of pool", "apply it again"],
    );
}

#[test]
fn a_base_shows_the_limits_by_model_and_warns_of_each_cap_that_goes() {
    let folder = tempfile::tempdir().unwrap();
    let config = write(&folder, "config.json", with_two_models().to_string());
    let limited = |name: &str, models: Value| {
        cluster_quota(
            name,
            json!({"namespaces": [name], "limits": {"gpus": 8, "models": models}}),
        )
    };
    let base = write(
        &folder,
        "base.yaml",
        stream(&[limited("team", json!({"h100": 4, "l4": 4})), limited("gone", json!({}))]),
    );
    let change = stream(&[limited("team", json!({"h100": 6})), gpu_pod("team", "train", 2)]);
    let output = admitd(&["check", "--config", &config, "--base", &base, "-"], change);
    assert_has(
        &output.stderr,
        &[
            "team: the change deletes its cap on models.l4",
            "gone: the change deletes it, and with it its cap on gpus",
        ],
    );
    let words = output.ok().split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&words, &["gone 0 - - (was 8) team 0 2 8 h100 0 2 6 (was 4) l4 0 "]);
}
