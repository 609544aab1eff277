//! What admitd gets over by itself.

use admitd_testkit::objects::*;
use admitd_testkit::tls::connect;
use admitd_testkit::{Admitd, ControlPlane, Proxy, crds, wait_until};
use serde_json::{Value, json};

use crate::{assert_has, entries_without_tokens, guarded, launch, validating_configuration};

/// A new quota takes effect, so the watches work.
fn assert_follows(plane: &ControlPlane, team: &str) {
    plane.create_all([&namespace(team), &quota(team, 1)]);
    plane.until_denied(&service(team, "chat", 2), "gpuCount");
    plane.until_admitted(&service(team, "chat", 1));
}

#[test]
fn an_api_server_restart_and_an_expired_watch() {
    let (mut plane, admitd) = guarded(json!({}));
    // Without its cache the API server sends no bookmarks, so a quiet watch falls behind etcd's compaction.
    plane.start_api_server(&["--watch-cache=false", "--etcd-compaction-interval=1s"]);
    assert_follows(&plane, "after-restart");
    admitd.until_logged("too old");
    assert_follows(&plane, "after-expiry");
}

#[test]
fn a_connection_that_goes_silent() {
    let plane = ControlPlane::start();
    let proxy = Proxy::start(([127, 0, 0, 1], 0).into(), &[plane.port]);
    let admitd = launch()
        .kubeconfig(&plane.kubeconfig_via("admitd", proxy.address.port()))
        .registering()
        .start();
    Admitd::await_calls(&[&admitd], &plane);
    proxy.silence();
    admitd.until_metric(
        "admitd_view_staleness_seconds",
        &[("resource", "gpuquotas.inference.llmkube.dev")],
        |seconds| seconds > 2.0,
    );
    assert_follows(&plane, "after-silence");
    assert!(admitd.metric("admitd_watch_errors_total", &[]) > 0.0);
}

#[test]
fn wiped_entries_a_deleted_secret_and_breaking_the_glass() {
    let (plane, admitd) = guarded(json!({}));
    let configuration = validating_configuration();
    let label = [("configuration", "validate")];
    let registered = entries_without_tokens(&plane);
    let without_bundles: Value = registered
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry.with(json!({"clientConfig": {"caBundle": null}})))
        .collect();
    for damaged in [without_bundles, Value::Null] {
        plane.patch(&configuration, json!({"webhooks": damaged})).ok();
        wait_until("the repair", || entries_without_tokens(&plane) == registered);
    }
    admitd.until_metric("admitd_registration_writes_total", &label, |writes| writes == 3.0);

    let secret = plane
        .get(&named("v1", "Secret", "admitd-system", "admitd-tls"))
        .unwrap();
    plane.delete(&secret).ok();
    assert_eq!(plane.until_there(&secret)["data"], secret["data"]);

    admitd.until_metric("admitd_registration_in_sync", &[], |in_sync| in_sync > 0.0);

    // The runbook's commands.
    plane.kubectl_line(
        "annotate validatingwebhookconfiguration,mutatingwebhookconfiguration admitd admitd.dev/paused=true",
    );
    plane
        .kubectl(
            &[
                "patch",
                "validatingwebhookconfiguration/admitd",
                "mutatingwebhookconfiguration/admitd",
                "--type=merge",
                "-p",
                r#"{"webhooks":null}"#,
            ],
            "",
        )
        .ok();
    admitd.until_metric("admitd_registration_in_sync", &[], |in_sync| in_sync == 0.0);
    plane.until_admitted(&isvc("team", "7b"));
    assert_eq!(admitd.metric("admitd_registration_paused", &label), 1.0);
    assert_eq!(plane.get(&configuration).unwrap()["webhooks"], Value::Null);
    plane
        .kubectl_line("annotate validatingwebhookconfiguration,mutatingwebhookconfiguration admitd admitd.dev/paused-");
    plane.until_denied(&isvc("team", "7b"), "[isvc-name]");
}

#[test]
fn openshifts_tls_profile_limits_the_versions() {
    let plane = ControlPlane::bare();
    plane.install_crd(&crds::crd("config.openshift.io/v1", "APIServer", true));
    let profile = named("config.openshift.io/v1", "APIServer", "", "cluster");
    plane.create_all([&profile, &namespace("admitd-system")]);
    let custom =
        |ciphers: Value| json!({"type": "Custom", "custom": {"minTLSVersion": "VersionTLS12", "ciphers": ciphers}});
    for (setting, expected) in [
        (json!({"type": "Modern"}), None),
        (
            custom(json!(["AES128-SHA", "ECDHE-ECDSA-CHACHA20-POLY1305"])),
            Some("CHACHA20"),
        ),
        (custom(json!(["AES128-SHA"])), None),
        (json!({"type": "Old"}), Some("AES")),
    ] {
        plane
            .patch(&profile, json!({"spec": {"tlsSecurityProfile": setting}}))
            .ok();
        let admitd = launch()
            .config(json!({"defaultMode": "off"}))
            .kubeconfig(&plane.kubeconfig("admitd"))
            .start();
        let suite = |version| {
            let mut stream = connect(admitd.port, None, Some(version));
            stream.conn.complete_io(&mut stream.sock).ok()?;
            Some(format!("{:?}", stream.conn.negotiated_cipher_suite()))
        };
        assert!(suite(&rustls::version::TLS13).is_some());
        let negotiated = suite(&rustls::version::TLS12);
        match expected {
            Some(cipher) => assert_has(&negotiated.expect("no handshake"), &[cipher]),
            None => assert_eq!(negotiated, None, "{setting}"),
        }
    }
}
