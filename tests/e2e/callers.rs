//! Who gets what from admitd's ports: the API server, Prometheus, and anyone else.

mod metrics;
mod tokens;

use std::io::Write;

use admitd_testkit::objects::*;
use admitd_testkit::tls::{dial_as_stranger, over};
use admitd_testkit::{ControlPlane, Pair, wait_until};
use serde_json::{Value, json};

use crate::protocol::read_until_closed;
use crate::{assert_has, guarded, launch};

/// The registered path of the entry of this name, which ends in its token.
fn registered_path(plane: &ControlPlane, kind: &str, entry: &str) -> String {
    let configuration = plane.get(&named("admissionregistration.k8s.io/v1", kind, "", "admitd"));
    let entries = configuration.unwrap()["webhooks"].take();
    let is_wanted = |own: &&Value| own["name"] == format!("{entry}.admitd.dev");
    let target = &entries.as_array().unwrap().iter().find(is_wanted).unwrap()["clientConfig"];
    match target["url"].as_str() {
        Some(url) => url.parse::<http::Uri>().unwrap().path().into(),
        None => target["service"]["path"].as_str().unwrap().into(),
    }
}

fn path_for_pods(plane: &ControlPlane) -> String {
    registered_path(plane, "ValidatingWebhookConfiguration", "gpu-quota.pods")
}

#[test]
fn a_forged_review_reads_no_secret_reserves_no_gpu_and_leaves_no_text() {
    let (plane, admitd) = guarded(json!({"events": true}));
    let connection = secret("team", "store", json!({"URI": "https://example.com/m?token=hunter2"}))
        .annotated("opendatahub.io/connection-type-protocol", "uri");
    plane.create_all([&connection, &quota("team", 2)]);
    plane.until_denied(&gpu_pod("team", "large", 3), "gpuCount");
    let connected = isvc("team", "forged").annotated("opendatahub.io/connections", "store");
    let for_services = "inferenceservices.serving.kserve.io";
    let wrong_token = format!("9999999999-{}", "0".repeat(64));
    let token_of_pods = path_for_pods(&plane).rsplit('/').next().unwrap().to_owned();

    for (path, object) in [
        ("/mutate".into(), &connected),
        (format!("/mutate/{for_services}"), &connected),
        (format!("/mutate/{for_services}/{token_of_pods}"), &connected),
        ("/validate".into(), &gpu_pod("team", "forged", 2)),
        ("/validate/gpu-quota.pods".into(), &gpu_pod("team", "forged", 3)),
        (
            format!("/validate/gpu-quota.pods/{wrong_token}"),
            &gpu_pod("team", "forged", 2),
        ),
    ] {
        let answer = admitd.review(&path, &review(object, None));
        assert_eq!(answer["patch"], Value::Null, "{path}");
        let denial = answer["status"]["message"].as_str().unwrap();
        assert_has(denial, &["not authenticated", "--allow-unauthenticated"]);
        assert!(!denial.contains("gpuCount"), "{denial}");
    }
    assert_eq!(admitd.metric("admitd_unauthenticated_requests_total", &[]), 6.0);
    assert!(
        !plane
            .audit_log()
            .iter()
            .any(|event| event.uri.contains("secrets/store"))
    );

    // The operators' paths keep their use, for the policies that read only the request.
    let operators_path = "/validate-serving-kserve-io-v1beta1-inferenceservice";
    let answer = admitd.review(operators_path, &review(&isvc("team", "7-forged"), None));
    assert_has(&answer.to_string(), &["[isvc-name]"]);

    plane.create(&gpu_pod("team", "real", 2)).ok();
    let stored = plane
        .create(&connected.with(json!({"metadata": {"name": "real"}})))
        .ok();
    assert_has(&stored.to_string(), &["token=hunter2"]);
    let shown = admitd.log() + &admitd.metrics() + &plane.read("/api/v1/events").ok().to_string();
    assert!(!shown.contains("forged"), "{shown}");
    assert!(!shown.contains(token_of_pods.split('-').nth(1).unwrap()));
}

#[test]
fn idle_connections_shut_out_neither_the_api_server_nor_the_probes() {
    let plane = ControlPlane::without_operators();
    let pair = Pair::start(&plane, launch());
    let server = &pair.replicas[0];
    plane.create(&quota("team", 2)).ok();
    pair.proxy.set_backends(&[server.port]);
    plane.until_denied(&gpu_pod("team", "large", 3), "gpuCount");

    // The API server has to connect anew, as after 90 quiet seconds.
    pair.proxy.cut();
    let _idle = [(server.port, 1000), (server.metrics_port, 256)].map(|(port, limit)| {
        let connect = |_| {
            let mut stream = over(dial_as_stranger(port), None, None);
            stream.conn.complete_io(&mut stream.sock).unwrap();
            stream
        };
        let mut all: Vec<_> = (0..limit + 10).map(connect).collect();
        assert_eq!(read_until_closed(all.remove(0)), "");
        all
    });
    plane.create(&gpu_pod("team", "large", 3)).denied("gpuCount");
    assert!(server.is_ready());
}

#[test]
fn a_review_that_finds_no_room_is_denied_without_showing_the_token() {
    let plane = ControlPlane::without_operators();
    let admitd = launch().start_behind(&plane);
    let mut large = gpu_pod("team", "large", 1);
    large["spec"]["containers"][0]["args"] = json!(["x".repeat(1 << 20)]);

    // These take all the room for bodies of that size, for as long as they keep sending.
    let path = path_for_pods(&plane);
    let mut slow: Vec<_> = (0..8)
        .map(|_| admitd_testkit::tls::connect(admitd.port, None, None))
        .collect();
    for stream in &mut slow {
        write!(
            stream,
            "POST {path}?timeout=30s HTTP/1.1\r\ncontent-length: 2000000\r\n\r\n"
        )
        .unwrap();
    }
    let refused = std::thread::scope(|scope| {
        let write = scope.spawn(|| {
            admitd_testkit::wait_for("a refusal", || {
                Some(plane.dry_run(&large)).filter(|reply| !reply.is_ok())
            })
        });
        wait_until("the answer", || {
            slow.iter_mut().for_each(|stream| stream.write_all(b" ").unwrap());
            write.is_finished()
        });
        write.join().unwrap()
    });
    assert_eq!(refused.code, 429, "{refused:?}");
    assert_eq!(refused.body["details"]["retryAfterSeconds"], 1);
    assert_has(refused.message(), &["try again"]);
    assert!(!refused.message().contains("/validate/"), "{refused:?}");
}

#[test]
fn a_review_that_is_too_large_is_denied_without_showing_the_token() {
    let plane = ControlPlane::without_operators();
    let admitd = launch().start_behind(&plane);
    let body = r#"{"request":{"uid":"7"}}"#.to_owned() + &" ".repeat(33 << 20);
    let mut stream = admitd_testkit::tls::connect(admitd.port, None, None);
    let headers = format!("connection: close\r\ncontent-length: {}", body.len());
    // The API server would quote the URL if this write failed.
    write!(
        stream,
        "POST {} HTTP/1.1\r\n{headers}\r\n\r\n{body}",
        path_for_pods(&plane)
    )
    .unwrap();
    assert_has(
        &read_until_closed(stream),
        &["200 OK", r#""allowed":false"#, "the limit is 32 MiB"],
    );
}

#[test]
fn a_tenant_gets_another_teams_hardware_profile_only_with_the_right_to_get_it() {
    let (plane, _admitd) = guarded(json!({}));
    let profile = named(
        "infrastructure.opendatahub.io/v1",
        "HardwareProfile",
        "default",
        "theirs",
    );
    plane
        .create(&profile.with_spec(json!({"scheduling": {"node": {"nodeSelector": {"pool": "project-x"}}}})))
        .ok();
    plane.kubectl_line("create rolebinding -n team alice --clusterrole=cluster-admin --user=alice");
    let service = isvc("team", "chat")
        .annotated("opendatahub.io/hardware-profile-name", "theirs")
        .annotated("opendatahub.io/hardware-profile-namespace", "default");
    let alice = plane.client("alice");
    alice.until_denied(&service, "you may not get HardwareProfile");
    // The mutating call fails on this status, which is dropped before the validating one.
    let note = r#"{"profile":{"namespace":"default","name":"theirs"}}"#;
    let heavy = json!({"status": {"padding": vec![json!({}); 140_000]}});
    let forged = service
        .clone()
        .annotated("admitd.dev/hardware-profile", note)
        .with(heavy);
    alice.dry_run(&forged).denied("you may not get HardwareProfile");

    plane.kubectl_line("create role -n default reader --verb=get --resource=hardwareprofiles --resource-name=theirs");
    plane.kubectl_line("create rolebinding -n default tenants --role=reader --group=tenants");
    alice.until_admitted(&service);
    let stored = alice.create(&service).ok();
    assert_eq!(stored["spec"]["predictor"]["nodeSelector"]["pool"], "project-x");
}
