//! No review takes a replica past the chart's memory limit, or holds up another tenant's.

use std::io::{Read, Write};

use admitd_testkit::objects::*;
use admitd_testkit::tls::connect;
use admitd_testkit::{Admitd, ControlPlane, Proxy, in_parallel, wait_for};
use serde_json::{Value, json};

use crate::protocol::offline;
use crate::{assert_has, launch};

const PATIENT: &str = "?timeout=30s";

/// Posts `body` as the API server does: again after a 429.
fn post(server: &Admitd, path: &str, body: &str) -> String {
    wait_for("room for the review", || {
        let (status, text) = server.post(&format!("{path}{PATIENT}"), body);
        if status == 429 { None } else { Some(text) }
    })
}

/// The review of `object`, with `count` of `item` in place of the string "ITEMS".
fn with_items(object: &Value, item: &str, count: usize) -> String {
    let items = vec![item; count].join(",");
    review(object, None).to_string().replace(r#""ITEMS""#, &items)
}

fn capped(config: Value) -> Admitd {
    offline().config(config).memory_cap(256).start()
}

#[test]
fn heavy_objects_of_several_tenants_are_patched_under_256_mib() {
    let server = capped(json!({"policies": {"ray-tls": {"image": "example/ray-tls"}}}));
    let answers = in_parallel(4, 4, |tenant| {
        let mut pod = ray_pod(&format!("team-{tenant}"), "p");
        let env = pod["spec"]["containers"][0]["env"].as_array_mut().unwrap();
        env.push("ITEMS".into());
        post(&server, "/mutate", &with_items(&pod, r#"{"name":"A"}"#, 60_000))
    });
    for answer in answers {
        assert_has(&answer, &["JSONPatch"]);
    }
}

#[test]
fn what_is_too_heavy_to_parse_is_refused_with_the_cause() {
    let server = capped(json!({}));
    let owned = pod("team", "p").with(json!({"metadata": {"ownerReferences": ["ITEMS"]}}));
    let (status, text) = server.post("/validate", with_items(&owned, "{}", 300_000));
    assert_eq!(status, 413, "{text}");
    assert_has(&text, &["too many values"]);

    let typed = isvc("team", "chat").with_spec(json!({"canary": ["ITEMS"]}));
    let answer = post(&server, "/validate", &with_items(&typed, "{}", 100_000));
    assert_has(&answer, &["spec: the object has too many values"]);
}

#[test]
fn a_long_key_is_not_repeated_for_each_violation_below_it() {
    let lists_of_strings = json!({"additionalProperties": {"items": {"type": "string"}}});
    let rule = json!({
        "id": "strings",
        "match": {"resources": ["configmaps"]},
        "schema": {"properties": {"data": lists_of_strings}},
    });
    let server = capped(json!({"rules": [rule]}));
    let object = config_map("team", "c", json!({"k".repeat(100_000): ["ITEMS"]}));
    let many = post(&server, "/validate", &with_items(&object, "0", 5000));
    assert_has(&many, &["[strings]", "too many values to say where"]);
    let few = post(&server, "/validate", &with_items(&object, "0", 10));
    assert_has(&few, &["kkk...: the value is not of type"]);
    assert!(few.len() < 100_000);
}

#[test]
fn rounds_of_large_reviews_fit_in_256_mib() {
    let server = capped(json!({}));
    for (size, clients) in [(30_000_000, 1), (1_900_000, 8), (12_000_000, 2), (3_000_000, 8)] {
        let object = config_map("team", "c", json!({"a": "ITEMS"}));
        let body = with_items(&object, &format!("\"{}\"", "x".repeat(size)), 1);
        for answer in in_parallel(clients, clients, |_| post(&server, "/validate", &body)) {
            assert_has(&answer, &[r#""allowed":true"#]);
        }
    }
}

#[test]
fn reviews_that_wait_for_the_ledger_hold_no_room() {
    let plane = ControlPlane::start();
    let growth = service("team", "chat", 1).with(json!({"metadata": {"uid": "7"}}));
    let its_model = model("team", growth["spec"]["modelRef"].as_str().unwrap(), 1);
    plane.create_all([&namespace("admitd-system"), &quota("team", 8), &its_model]);
    let link = Proxy::start(([127, 0, 0, 1], 0).into(), &[plane.port]);
    let kubeconfig = plane.kubeconfig_via("admitd", link.address.port());
    let server = launch().trusting_all_callers().kubeconfig(&kubeconfig).start();
    link.set_backends(&[]);
    link.silence();

    // The pool has room for only one of these.
    let padded = |object: &Value| review(object, None).to_string() + &" ".repeat(17 << 20);
    let body = padded(&growth);
    let mut waiting = connect(server.port, None, None);
    let headers = format!("connection: close\r\ncontent-length: {}", body.len());
    write!(waiting, "POST /validate{PATIENT} HTTP/1.1\r\n{headers}\r\n\r\n{body}").unwrap();
    let other = post(&server, "/validate", &padded(&pod("default", "p")));
    assert_has(&other, &[r#""allowed":true"#]);
    assert_eq!(server.metric("admitd_admission_requests_total", &[]), 1.0);

    link.set_backends(&[plane.port]);
    link.cut();
    let mut answer = String::new();
    let _ = waiting.read_to_string(&mut answer);
    assert_has(&answer, &[r#""allowed":true"#]);
}
