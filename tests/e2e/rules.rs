//! Users' rules, modes, exceptions and reloading.

mod house;
mod replay;

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, wait_until};
use serde_json::{Value, json};

use crate::{assert_has, guarded, launch};

fn team_label() -> Value {
    json!({
        "id": "team-label",
        "match": {"resources": ["configmaps"], "namespaces": ["team*"]},
        "schema": {"properties": {"metadata": {"required": ["labels"]}}},
        "message": "label it",
    })
}

#[test]
fn modes_and_exceptions_work_alike_for_a_policy_and_a_rule() {
    let plane = ControlPlane::start();
    let admitd = launch().trusting_all_callers().start_behind(&plane);
    for (id, object) in [
        ("isvc-name", isvc("team", "7b")),
        ("team-label", config_map("team", "7b", json!({}))),
    ] {
        let configure = |mode: &str, expires: Option<&str>| {
            let mode_of = |other| if other == id { mode } else { "off" };
            let exceptions: Vec<_> = expires
                .iter()
                .map(|day| json!({"policy": id, "names": ["7*"], "reason": "legacy", "expires": day}))
                .collect();
            let rules = [team_label().with(json!({"mode": mode_of("team-label")}))];
            admitd.reconfigure(json!({"policies": {"isvc-name": {"mode": mode_of("isvc-name")}}, "rules": rules, "exceptions": exceptions}));
        };
        let tag = format!("[{id}]");
        let violations = |mode| admitd.metric("admitd_violations_total", &[("policy", id), ("mode", mode)]);
        let admitted_with = || {
            let reply = plane.dry_run(&object);
            assert!(reply.is_ok(), "{reply:?}");
            reply.warnings.concat()
        };
        configure("enforce", Some("2020-01-01"));
        plane.until_denied(&object, &tag);

        configure("enforce", Some("2999-01-01"));
        assert_has(&admitted_with(), &[&tag, "(excepted: legacy)"]);
        configure("warn", None);
        assert_has(&admitted_with(), &[&tag]);
        configure("audit", None);
        assert_eq!(admitted_with(), "");
        assert_has(
            admitd.review("/validate", &review(&object, None))["auditAnnotations"][id]
                .as_str()
                .unwrap(),
            &[&tag],
        );
        configure("off", None);
        assert_eq!(admitted_with(), "");
        assert_eq!(violations("excepted"), 1.0);
        assert_eq!(violations("warned"), 1.0);
        assert_eq!(violations("audited"), 2.0);
    }
}

#[test]
fn only_enforce_patches() {
    let defaults =
        json!({"id": "owner", "match": {"resources": ["pods"]}, "defaults": {"metadata": {"labels": {"owner": "ml"}}}});
    let server = launch().state(&[namespace("team")]).start();
    for mode in ["enforce", "warn", "audit", "off"] {
        server.reconfigure(json!({"defaultMode": mode, "policies": {"ray-tls": {"image": "sh"}}, "rules": [defaults]}));
        assert_eq!(
            server.review("/mutate", &review(&ray_pod("team", "p"), None))["patch"].is_string(),
            mode == "enforce",
            "{mode}"
        );
    }
    for id in ["ray-tls", "owner"] {
        assert_eq!(server.metric("admitd_patches_total", &[("policy", id)]), 1.0, "{id}");
    }
}

#[test]
fn a_reload_brings_new_watches_and_entries_and_a_broken_file_changes_nothing() {
    let off = json!({"mode": "off"});
    let quotas_off = json!({"policies": {"gpu-quota": off}});
    let (plane, mut admitd) = guarded(quotas_off.clone());
    let watches_namespaces = || admitd.metric("admitd_view_synced", &[("resource", "namespaces")]) == 1.0;
    assert!(!watches_namespaces());
    plane
        .patch(&namespace("team"), json!({"metadata": {"labels": {"tier": "prod"}}}))
        .ok();
    let tier = json!({
        "id": "tier",
        "match": {"resources": ["secrets", "namespaces"], "namespaceSelector": {"matchLabels": {"tier": "prod"}}},
        "cel": "namespaceObject != null && object.metadata.labels.tier == namespaceObject.metadata.labels.tier && size(object.?data.orValue({})) == 0",
        "defaults": {"metadata": {"labels": {"tier": "prod"}}},
    });
    let everywhere = json!({"id": "none", "match": {"resources": ["serviceaccounts"]}, "cel": "false"});
    admitd.reconfigure(quotas_off.with(json!({"rules": [tier, everywhere]})));
    let mislabelled = secret("team", "s", json!({})).labelled("tier", "dev");
    plane.until_denied(&mislabelled, "[tier]");
    plane.until_admitted(&secret("team", "s", json!({})));
    assert!(watches_namespaces());
    plane
        .create(&mislabelled.with(json!({"metadata": {"namespace": "default"}})))
        .ok();
    plane
        .create(&namespace("prod").labelled("tier", "prod"))
        .denied("[tier]");
    // Rules keep out of what admitd and the cluster need.
    plane
        .create(&named("v1", "ServiceAccount", "team", "a"))
        .denied("[none]");
    for namespace in ["admitd-system", "kube-system"] {
        plane.create(&named("v1", "ServiceAccount", namespace, "a")).ok();
    }

    assert_eq!(admitd.metric("admitd_config_valid", &[]), 1.0);
    admitd.reconfigure("rules: [{id: broken");
    assert_eq!(
        admitd.metric("admitd_config_reloads_total", &[("result", "error")]),
        1.0
    );
    assert_eq!(admitd.metric("admitd_config_valid", &[]), 0.0);
    assert_has(
        &admitd.log(),
        &["keeping the last good config", "config.yaml:1: broken YAML"],
    );
    plane.create(&mislabelled).denied("[tier]");

    // While admitd is down, an object that is being deleted can lose a finalizer, and only that.
    let held = plane
        .create(&secret("team", "held", json!({})).with(json!({"metadata": {"finalizers": ["example.com/f"]}})))
        .ok();
    assert_eq!(held["metadata"]["labels"]["tier"], "prod");
    plane.delete(&held).ok();
    admitd.stop();
    assert_has(
        plane.patch(&held, json!({"data": {"a": "YQ=="}})).message(),
        &["failed calling webhook"],
    );
    plane.patch(&held, json!({"metadata": {"finalizers": null}})).ok();
    wait_until("the Secret to go", || plane.get(&held).is_none());
}
