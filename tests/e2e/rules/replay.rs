//! `serve --record` and `check --changed`.

use std::fs;
use std::path::Path;

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, wait_until};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;

use crate::{admitd_on, assert_has, launch, write};

/// A file may go while it is being read.
fn recorded(folder: &Path) -> String {
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    files.filter_map(|path| fs::read_to_string(path).ok()).collect()
}

#[test]
fn a_recording_keeps_no_secret_and_shows_only_what_a_new_config_would_change() {
    const PASSWORD: &str = "correct-horse";
    let short = json!({"id": "short", "match": {"resources": ["secrets"]}, "cel": "size(object.data.key) < 100"});
    let config = json!({"rules": [short], "policies": {"ray-tls": {"image": "sh"}}});
    let plane = ControlPlane::start();
    let folder = tempfile::tempdir().unwrap();
    let recording = folder.path().join("recording");
    let flags = ["--record", recording.to_str().unwrap()];
    let _admitd = launch().config(config.clone()).args(flags).start_behind(&plane);

    let plain = named("v1", "Secret", "team", "s").with(json!({"stringData": {"key": PASSWORD}}));
    plane.kubectl(&["apply", "-f", "-"], plain.to_string()).ok();
    plane
        .create(&plain.with(json!({"stringData": {"key": PASSWORD.repeat(20)}})))
        .denied("[short]");
    plane.create(&quota("team", 4)).ok();
    plane.until_denied(&deployment("team", "large", 5), "[gpu-quota]");
    plane.create_all([&deployment("team", "web", 3), &ray_pod("team", "head")]);
    plane.create(&deployment("team", "second", 3)).denied("[gpu-quota]");
    plane.delete(&deployment("team", "web", 3)).ok();
    plane.until_admitted(&deployment("team", "second", 3));
    plane.create(&isvc("team", "7b")).denied("[isvc-name]");
    wait_until("the last review", || recorded(&recording).contains(r#""7b""#));
    let text = recorded(&recording);
    assert_has(&text, &[r#""resource":"secrets""#]);
    assert!(!text.contains(PASSWORD) && !text.contains(&BASE64_STANDARD.encode(&PASSWORD[..12])));

    let replay = |config: &serde_json::Value| {
        let config = write(&folder, "config.json", config.to_string());
        admitd_on(
            &plane,
            &["check", "--cluster", "--config", &config, "--changed", flags[1]],
        )
    };
    let same = replay(&config);
    assert_eq!(same.code, Some(0), "{same:?}");
    assert_has(&same.stdout, &["0 checked"]);
    let lenient = replay(&config.with(json!({"policies": {"isvc-name": {"mode": "warn"}}})));
    assert_has(
        &lenient.stdout,
        &["warned  InferenceService team/7b", "it was denied by isvc-name"],
    );
    assert!(!lenient.stdout.contains("Deployment"), "{lenient:?}");
}

#[test]
fn a_recording_stays_within_its_size_and_keeps_the_newest() {
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--record", folder.path().to_str().unwrap(), "--record-mib", "1"];
    let server = launch().state(&[namespace("team")]).args(flags).start();
    for index in 0..60 {
        let name = format!("service-{index}.");
        server.review(
            "/validate",
            &review(&isvc("team", &name).annotated("a", &"x".repeat(50_000)), None),
        );
        wait_until("the review", || recorded(folder.path()).contains(&name));
        assert!(recorded(folder.path()).len() <= 1 << 20);
    }
    assert!(!recorded(folder.path()).contains("service-0."));
}

#[test]
fn a_uri_from_a_secret_is_in_no_recording_and_no_report() {
    let plane = ControlPlane::start();
    let folder = tempfile::tempdir().unwrap();
    let recording = folder.path().join("recording");
    let flags = ["--record", recording.to_str().unwrap()];
    let _admitd = launch().args(flags).start_behind(&plane);
    let connection = secret(
        "team",
        "store",
        json!({"URI": "https://example.com/m?a=b&token=hunter2"}),
    );
    let service = isvc("team", "chat").annotated("opendatahub.io/connections", "store");
    plane
        .create(&connection.annotated("opendatahub.io/connection-type-protocol", "uri"))
        .ok();

    let manifest = write(&folder, "chat.json", service.to_string());
    let report = |format| admitd_on(&plane, &["check", "--cluster", "-o", format, &manifest]).ok();
    for format in ["text", "json"] {
        assert_has(&report(format), &["<from Secret store>"]);
    }
    for format in ["text", "json", "sarif", "junit", "policyreport"] {
        assert!(!report(format).contains("hunter2"), "{format}");
    }
    // This one is meant to be applied.
    assert_has(&report("yaml"), &["token=hunter2"]);

    // Applying what is stored also puts the URI into kubectl's annotation.
    let stored = plane.create(&service).ok().labelled("last", "review");
    plane.kubectl(&["apply", "-f", "-"], stored.to_string()).ok();
    plane.create(&isvc("team", "7b")).denied("[isvc-name]");
    wait_until("the last review", || recorded(&recording).contains(r#""7b""#));
    let text = recorded(&recording);
    assert_has(&text, &["<from Secret store>"]);
    assert!(!text.contains("hunter2"));
}
