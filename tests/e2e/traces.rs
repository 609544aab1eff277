//! Traces. They go through the client for outside services, so its trust and its proxy are tested here.

use admitd_testkit::objects::*;
use admitd_testkit::tls::identity;
use admitd_testkit::{Admitd, Launch, Mock, agent, wait_for, wait_until};
use serde_json::json;

use crate::protocol::offline;
use crate::{admitd, assert_has, json, write};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";

fn accept(_: &mut (), _: &admitd_testkit::Call) -> (u16, String) {
    (200, "{}".into())
}

/// A server that has judged one review, and sends its span to `collector`.
fn traced(launch: Launch, collector: &Mock<()>) -> Admitd {
    let server = launch.args(["--otlp-endpoint", &collector.url]).start();
    let request = agent().post(format!("https://127.0.0.1:{}/validate", server.port));
    let body = review(&isvc("team", "7b"), None).to_string();
    request
        .header("traceparent", format!("00-{TRACE}-{PARENT}-01"))
        .send(body)
        .unwrap();
    server
}

#[test]
fn each_review_is_a_span_in_the_callers_trace() {
    let collector = Mock::start((), accept);
    let _server = traced(offline(), &collector);
    let export = wait_for("an export", || collector.calls("/v1/traces").pop());
    let sent = json(&export.body);
    let span = &sent["resourceSpans"][0]["scopeSpans"][0]["spans"][0];
    assert_eq!(span["traceId"], TRACE);
    assert_eq!(span["parentSpanId"], PARENT);
    assert_eq!(span["name"], "validate");
    let denied = json!({"key": "admission.result", "value": {"stringValue": "denied"}});
    assert!(span["attributes"].as_array().unwrap().contains(&denied));
}

#[test]
fn a_private_ca_is_trusted_only_when_it_is_given() {
    let (ca, pair) = identity("127.0.0.1");
    let folder = tempfile::tempdir().unwrap();
    let collector = Mock::start_as(&pair, (), accept);
    let wary = traced(offline(), &collector);
    wary.until_logged("UnknownIssuer");
    assert_eq!(wary.metric("admitd_spans_dropped_total", &[]), 1.0);
    assert!(collector.calls("").is_empty());

    let ca_file = write(&folder, "ca.crt", ca);
    let _trusting = traced(offline().args(["--outside-ca", &ca_file]), &collector);
    wait_for("an export", || collector.calls("/v1/traces").pop());

    let empty_file = write(&folder, "empty", "");
    let refused = admitd(&["serve", "--state=testdata/examples", "--outside-ca", &empty_file], "");
    assert_has(&refused.stderr, &["--outside-ca: there is no certificate in"]);
}

#[test]
fn calls_go_through_the_proxy_in_the_environment_but_not_to_loopback() {
    let collector = Mock::start((), accept);
    let proxy = Mock::start((), |(), _| (502, String::new()));
    let proxied = || offline().env("HTTP_PROXY", &proxy.url).env("NO_PROXY", "example.com");
    let _direct = traced(proxied(), &collector);
    wait_until("a span", || !collector.calls("").is_empty());
    assert!(proxy.calls("").is_empty());

    let server = proxied()
        .args(["--otlp-endpoint=http://collector.invalid:4318"])
        .start();
    server.review("/validate", &review(&isvc("team", "chat"), None));
    server.until_logged("cannot export spans");
    assert_eq!(proxy.calls("")[0].method, "CONNECT");
}
