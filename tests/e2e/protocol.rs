//! The server on the wire, with no cluster.

use std::io::{Read, Write};
use std::net::TcpStream;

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
    let (mut stream, mut answer) = (connect(server.port, None, None), Vec::new());
    let _ = stream
        .write_all(text.as_bytes())
        .and_then(|()| stream.read_to_end(&mut answer));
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
    assert_eq!((&status["code"], &status["reason"]), (&json!(403), &json!("Forbidden")));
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
            "policies: {}\npolicies: {}\n",
            r#"config.yaml:2: duplicate key "policies""#,
        ),
    ] {
        let output = admitd(
            &[
                "serve",
                "--state",
                "testdata/examples",
                "--config",
                &write(&folder, "config.yaml", text),
            ],
            "",
        );
        assert_eq!(output.code, Some(2));
        assert_has(&output.stderr, &[error]);
    }
    for text in ["", "{}", "# nothing\n", "rules:\npolicies:\n  isvc-name: {mode: off}\n"] {
        admitd(
            &["print", "policies", "--config", &write(&folder, "config.yaml", text)],
            "",
        )
        .ok();
    }
}

#[test]
fn users_text_stays_on_its_log_line_and_a_secrets_content_stays_out() {
    let connection = secret("team", "c", json!({"URI": "https://u:hunter2@example.com"}))
        .annotated("opendatahub.io/connection-type-protocol", "uri");
    let server = launch().state(&[connection]).args(["--log-format=json"]).start();
    server.review("/validate", &review(&isvc("team", "a\n{\"forged\":1}"), None));
    assert!(
        server.review(
            "/mutate",
            &review(&isvc("team", "a").annotated("opendatahub.io/connections", "c"), None)
        )["patch"]
            .is_string()
    );

    let lines: Vec<_> = server.log().lines().map(json).collect();
    let with = |message: &str| lines.iter().find(|line| line["message"] == message).unwrap();
    assert_eq!(
        ["user", "name", "policy", "reason"].map(|key| &with("denied")[key]),
        ["alice", "a\n{\"forged\":1}", "isvc-name", "format"]
    );
    assert_eq!(with("patched")["paths"], "/spec/predictor/model/storageUri");
    assert!(!server.log().contains("hunter2") && !server.metrics().contains("forged"));
}

#[test]
fn slow_handshakes_headers_and_bodies_time_out() {
    let server = offline().start();
    let answers = in_parallel(3, 3, |case| match case {
        0 => {
            let mut silent = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
            silent.set_read_timeout(Some(PATIENCE)).unwrap();
            format!("{:?}", silent.read(&mut [0]))
        }
        1 => exchange(&server, "POST /validate HTTP/1.1\r\nhost"),
        _ => exchange(&server, "POST /validate HTTP/1.1\r\ncontent-length: 10\r\n\r\n{"),
    });
    assert_eq!(answers[..2], ["Ok(0)", ""]);
    assert_has(&answers[2], &["408", "too slowly"]);
}

#[test]
fn under_256_mib_it_outlives_slow_connections_and_huge_reviews() {
    let rule = json!({"id": "small", "match": {"resources": ["configmaps"]}, "schema": {"properties": {"data": {"additionalProperties": {"maxLength": 9}}}}});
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

    let mut slow: Vec<_> = (0..200).map(|_| connect(server.port, None, None)).collect();
    for (index, stream) in slow.iter_mut().enumerate() {
        let length = [60_000, 2_000_000][index % 2];
        write!(stream, "POST /validate HTTP/1.1\r\ncontent-length: {length}\r\n\r\n{{").unwrap();
    }
    let huge = of_size(30);
    let request = format!(
        "POST /validate HTTP/1.1\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{huge}",
        huge.len()
    );
    let answers = in_parallel(13, 13, |client| match client {
        0 => (0..50)
            .map(|_| server.review("/validate", &review(&isvc("team", "chat"), None))["allowed"].to_string())
            .collect(),
        _ => exchange(&server, &request),
    });
    assert_eq!(answers[0], "true".repeat(50));
    assert!(answers.iter().any(|answer| answer.contains("[small]")));
    assert!(server.exit_status().is_none() && server.is_ready());
    eprintln!("peak memory: {:.0} MiB", server.memory("VmHWM"));
}

#[test]
fn with_a_client_ca_only_its_clients_are_served() {
    let ((ca, client), (_, stranger), folder) = (identity("client"), identity("client"), tempfile::tempdir().unwrap());
    let server = offline().args(["--client-ca", &write(&folder, "ca.crt", ca)]).start();
    let is_served = |identity| {
        let mut stream = connect(server.port, identity, None);
        stream
            .write_all(b"GET /validate HTTP/1.1\r\n\r\n")
            .and_then(|()| stream.read_exact(&mut [0]))
            .is_ok()
    };
    assert_eq!(
        [Some(&client), Some(&stranger), None].map(is_served),
        [true, false, false]
    );
}
