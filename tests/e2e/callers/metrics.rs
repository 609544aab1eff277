//! Who may read the series that name a quota.

use std::io::{Read, Write};

use admitd_testkit::objects::*;
use admitd_testkit::tls::{dial_as_stranger, over};
use admitd_testkit::{ControlPlane, wait_until};
use serde_json::json;

use crate::protocol::read_until_closed;
use crate::{assert_has, launch};

fn scrape(mut stream: impl Read + Write, token: Option<&str>) -> String {
    let header = token.map(|token| format!("authorization: Bearer {token}\r\n"));
    write!(stream, "GET /metrics HTTP/1.1\r\n{}\r\n", header.unwrap_or_default()).unwrap();
    read_until_closed(stream)
}

#[test]
fn they_go_to_loopback_and_over_https_to_a_token_that_may_get_metrics() {
    let plane = ControlPlane::without_operators();
    let admitd = launch().start_behind(&plane);
    let spec = json!({"namespaces": ["project-x"], "limits": {"gpus": 4}, "budget": {"gpuHours": 9}});
    plane.create_all([
        &namespace("project-x"),
        &quota("project-x", 2),
        &cluster_quota("project-x", spec),
    ]);
    plane.until_denied(&gpu_pod("project-x", "large", 3), "gpuCount");
    plane.create(&gpu_pod("project-x", "large", 3)).denied("gpuCount");
    let bound = gpu_pod("project-x", "bound", 1).with_spec(json!({"nodeName": "node"}));
    plane.create(&bound).ok();
    admitd.until_metric("admitd_gpu_seconds_total", &[], |seconds| seconds > 0.0);

    let http = |token| scrape(dial_as_stranger(admitd.metrics_port), token);
    let https = |token| scrape(over(dial_as_stranger(admitd.metrics_port), None, None), token);
    for without_token in [http(None), https(None)] {
        assert_has(&without_token, &["200 OK", "admitd_leader", "admitd_denials_total"]);
        assert!(!without_token.contains("project-x"), "{without_token}");
    }
    assert_has(&https(Some("nobody")), &["401", "not valid"]);
    assert_has(&https(Some("alice")), &["403", "may not get /metrics"]);

    plane.kubectl_line("create clusterrole scraper --verb=get --non-resource-url=/metrics");
    plane.kubectl_line("create clusterrolebinding scraper --clusterrole=scraper --user=bob");
    wait_until("the right to count", || https(Some("bob")).contains("project-x"));
    assert_has(&http(Some("bob")), &["400", "over HTTPS"]);

    let reviews = || {
        plane
            .writes()
            .iter()
            .filter(|event| event.resource == "tokenreviews")
            .count()
    };
    let before = reviews();
    assert_has(&https(Some("bob")), &["llmkube_gpuquota_gpu_count_limit{"]);
    assert_eq!(reviews(), before);
    assert!(!admitd.log().contains("nobody"));
}
