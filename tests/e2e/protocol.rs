//! The server on the wire, with no cluster.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use admitd_certs::KeyPair;
use admitd_testkit::objects::*;
use admitd_testkit::tls::{connect, identity};
use admitd_testkit::{Admitd, PATIENCE, in_parallel};
use serde_json::json;

use crate::{admitd, assert_has, json, launch, write};

pub fn offline() -> admitd_testkit::Launch {
    launch().state(&[namespace("team")])
}

/// Sends raw text, and reads until the server closes the connection.
fn exchange(server: &Admitd, text: &str) -> String {
    let mut stream = connect(server.port, None, None);
    // The server may answer and close before it has read everything.
    match stream.write_all(text.as_bytes()) {
        Ok(()) => read_until_closed(stream),
        Err(_) => String::new(),
    }
}

/// Fails if the server keeps the connection open.
pub fn read_until_closed(mut stream: impl Read) -> String {
    let mut answer = Vec::new();
    if let Err(error) = stream.read_to_end(&mut answer) {
        let timed_out = matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut);
        assert!(!timed_out, "the server did not close the connection");
    }
    String::from_utf8_lossy(&answer).into()
}

#[test]
fn a_bad_request_gets_a_4xx_with_its_cause_and_the_server_goes_on() {
    let server = offline().start();
    let good = review(&isvc("team", "chat"), None).to_string();
    for (body, cause) in [
        (&b""[..], "the body is empty"),
        (&good.as_bytes()[..100], "cut off"),
        (b"hello", "not JSON"),
        (b"\xff\xfe", "not UTF-8"),
        ("[".repeat(100_000).as_bytes(), "too deep"),
        (
            br#"{"apiVersion":"v1","kind":"Pod"}"#,
            "no AdmissionReview: missing field `request`",
        ),
        (good.replace("CREATE", "MAKE").as_bytes(), "request.operation"),
    ] {
        let (status, text) = server.post("/validate", body);
        assert!(status == 400 && text.contains(cause), "{cause}: {status} {text}");
    }
    assert_eq!(server.post("/validate/nonesuch", &good).0, 404);
    assert_has(
        &exchange(&server, "GET /validate HTTP/1.1\r\nconnection: close\r\n\r\n"),
        &["405", "POST"],
    );
    assert_has(
        &exchange(&server, "POST /validate HTTP/1.1\r\ncontent-length: 33554433\r\n\r\n"),
        &["413", "32 MiB"],
    );
    let chunked = format!(
        "POST /validate HTTP/1.1\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n{good}\r\n0\r\n\r\n",
        good.len()
    );
    assert_has(&exchange(&server, &chunked), &[r#""allowed":true"#]);

    let mistyped = review(&service("team", "chat", 1).with_spec(json!({"replicas": "two"})), None);
    let status = &server.review("/validate", &mistyped)["status"];
    assert_eq!(status["code"], 403);
    assert_eq!(status["reason"], "Forbidden");
    assert_has(
        status["message"].as_str().unwrap(),
        &["[gpu-sharing] spec.replicas: expected a whole number, found a string"],
    );
    assert_eq!(server.metric("admitd_rejected_requests_total", &[]), 10.0);
}

#[test]
fn an_answer_echoes_the_version_and_the_uid() {
    let server = offline().start();
    for version in ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"] {
        let question = review(&pod("team", "p"), None).with(json!({"apiVersion": version, "request": {"uid": "é\"1"}}));
        let expected =
            json!({"apiVersion": version, "kind": "AdmissionReview", "response": {"uid": "é\"1", "allowed": true}});
        assert_eq!(json(&server.post("/mutate", question.to_string()).1), expected);
    }
}

#[test]
fn a_bad_config_stops_the_start_and_names_the_file_the_key_and_the_nearest_one() {
    let folder = tempfile::tempdir().unwrap();
    for (text, error) in [
        (
            "policies:\n  gpu-quota:\n    mod: warn\n",
            r#"config.yaml:3: policies.gpu-quota.mod: unknown key "mod"; did you mean "mode"?"#,
        ),
        (
            "reconcilers: {route: {enabled: true}}",
            r#"config.yaml:1: reconcilers.route: unknown reconciler "route"; did you mean "routes"?"#,
        ),
        (
            "rules:\n- id: a\n  match: {resources: [pods]}\n  cel: 1 +\n",
            r#"config.yaml:4: rules[0].cel: rule "a": line 1, column"#,
        ),
        (
            "policies:\n  ray-tls:\nimage: busybox\n",
            r#"config.yaml:3: image: this key is of the chart's values, and "policies" is of a config"#,
        ),
        (
            "config: {}\nmultitenancy: {enable: true}\n",
            r#"config.yaml:2: multitenancy.enable: unknown key "enable"; did you mean "enabled"?"#,
        ),
        (
            "policies: {}\npolicies: {}\n",
            r#"config.yaml:2: duplicate key "policies""#,
        ),
    ] {
        let config = write(&folder, "config.yaml", text);
        let output = admitd(&["serve", "--state", "testdata/examples", "--config", &config], "");
        assert_eq!(output.code, Some(2));
        assert_has(&output.stderr, &[error]);
    }
    for text in ["", "{}", "# nothing\n", "rules:\npolicies:\n  isvc-name: {mode: off}\n"] {
        let config = write(&folder, "config.yaml", text);
        admitd(&["print", "policies", "--config", &config], "").ok();
    }
}

#[test]
fn users_text_stays_on_its_log_line_and_a_secrets_content_stays_out() {
    let connection = secret("team", "c", json!({"URI": "https://u:hunter2@example.com"}))
        .annotated("opendatahub.io/connection-type-protocol", "uri");
    let server = launch().state(&[connection]).args(["--log-format=json"]).start();
    server.review("/validate", &review(&isvc("team", "a\n{\"forged\":1}"), None));
    let connected = isvc("team", "a").annotated("opendatahub.io/connections", "c");
    let answer = server.review("/mutate", &review(&connected, None));
    assert!(answer["patch"].is_string());

    let log = server.log();
    let lines: Vec<_> = log.lines().map(json).collect();
    let line_with = |message: &str| lines.iter().find(|line| line["message"] == message).unwrap();
    let denied = line_with("denied");
    assert_eq!(denied["user"], "alice");
    assert_eq!(denied["name"], "a\n{\"forged\":1}");
    assert_eq!(denied["policy"], "isvc-name");
    assert_eq!(denied["reason"], "format");
    assert_eq!(
        line_with("patched")["paths"],
        "/metadata/annotations/admitd.dev~1connection, /spec/predictor/model/storageUri"
    );
    assert!(!log.contains("hunter2"));

    let metrics = server.metrics();
    assert_has(&metrics, &["admitd_denials_total"]);
    assert!(!metrics.contains("forged"));
}

#[test]
fn slow_handshakes_headers_and_bodies_time_out() {
    let server = offline().start();
    let answers = in_parallel(3, 3, |case| match case {
        0 => {
            let silent = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
            silent.set_read_timeout(Some(PATIENCE)).unwrap();
            read_until_closed(silent)
        }
        1 => exchange(&server, "POST /validate HTTP/1.1\r\nhost"),
        _ => exchange(&server, "POST /validate HTTP/1.1\r\ncontent-length: 10\r\n\r\n{"),
    });
    assert_eq!(answers[..2], ["", ""]);
    assert_has(&answers[2], &["408", "too slowly"]);
    for reason in ["handshake", "slow"] {
        assert_eq!(
            server.metric("admitd_rejected_requests_total", &[("reason", reason)]),
            1.0
        );
    }
}

#[test]
fn under_256_mib_it_outlives_slow_connections_and_huge_reviews() {
    let rule = json!({
        "id": "small",
        "match": {"resources": ["configmaps"]},
        "schema": {"properties": {"data": {"additionalProperties": {"maxLength": 9}}}},
    });
    let mut server = offline().config(json!({"rules": [rule]})).memory_cap(256).start();
    let of_size = |mib: usize| {
        review(&config_map("team", "big", json!({"a": "PAD"})), None)
            .to_string()
            .replace("PAD", &"x".repeat(mib << 20))
    };
    assert_has(
        &server.post("/validate", of_size(12)).1,
        &["[small] data.a: the value is longer than 9"],
    );

    let mut slow = Vec::new();
    for index in 0..200 {
        // The handshake comes with the first write, and must not wait for those of all the others.
        let mut stream = connect(server.port, None, None);
        let length = if index % 2 == 0 { 60_000 } else { 2_000_000 };
        write!(stream, "POST /validate HTTP/1.1\r\ncontent-length: {length}\r\n\r\n{{").unwrap();
        slow.push(stream);
    }
    let huge = of_size(30);
    let request = format!(
        "POST /validate HTTP/1.1\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{huge}",
        huge.len()
    );
    let ordinary = review(&isvc("team", "chat"), None);
    let is_allowed = || server.review("/validate", &ordinary)["allowed"].to_string();
    let answers = in_parallel(13, 13, |client| match client {
        0 => (0..50).map(|_| is_allowed()).collect(),
        _ => exchange(&server, &request),
    });
    assert_eq!(answers[0], "true".repeat(50));
    assert!(answers.iter().any(|answer| answer.contains("[small]")));
    assert!(server.exit_status().is_none());
    assert!(server.is_ready());
    eprintln!("peak memory: {:.0} MiB", server.memory("VmHWM"));
}

#[test]
fn with_a_client_ca_only_its_clients_are_served() {
    let (ca, client) = identity("client");
    let (_, stranger) = identity("client");
    let folder = tempfile::tempdir().unwrap();
    let server = offline().args(["--client-ca", &write(&folder, "ca.crt", ca)]).start();
    assert!(is_served(&server, Some(&client)));
    assert!(!is_served(&server, Some(&stranger)));
    assert!(!is_served(&server, None));
}

fn is_served(server: &Admitd, client: Option<&KeyPair>) -> bool {
    let mut stream = connect(server.port, client, None);
    let sent = stream.write_all(b"GET /validate HTTP/1.1\r\nconnection: close\r\n\r\n");
    sent.is_ok() && !read_until_closed(stream).is_empty()
}
