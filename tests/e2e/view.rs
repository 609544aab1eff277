//! The view, under a cluster that is not tidy.

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, crds, path_of, wait_until};
use serde_json::json;

use crate::{assert_has, launch};

#[test]
fn a_crd_may_come_go_and_come_back() {
    let plane = ControlPlane::bare();
    let admitd = launch().start_behind(&plane);
    let platform = named(
        "dscinitialization.opendatahub.io/v2",
        "DSCInitialization",
        "",
        "default",
    )
    .with_spec(json!({"applicationsNamespace": "team"}));
    let services = crds::named("inferenceservices.serving.kserve.io");
    let platforms = crds::named("dscinitializations.dscinitialization.opendatahub.io");
    plane.install_crd(&services);
    plane.until_admitted(&isvc("team", "chat"));
    for _ in 0..2 {
        plane.install_crd(&platforms);
        plane.create(&platform).ok();
        plane.until_denied(&isvc("team", "chat"), "[protected-namespaces]");
        plane.delete(&platforms).ok();
        plane.until_gone(&platforms);
        plane.until_admitted(&isvc("team", "chat"));
    }
    assert!(admitd.is_ready());
}

#[test]
fn the_storage_version_is_watched_when_conversion_is_dead() {
    let plane = ControlPlane::bare();
    let mut crd = crds::named("dscinitializations.dscinitialization.opendatahub.io");
    let v2 = crd["spec"]["versions"][0].clone();
    crd["spec"]["versions"] = json!([v2.with(json!({"storage": false})), v2.with(json!({"name": "v1"}))]);
    let dead = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1"}});
    plane.install_crd(&crd.with_spec(json!({"conversion": {"strategy": "Webhook", "webhook": dead}})));
    plane.install_crd(&crds::named("inferenceservices.serving.kserve.io"));
    let platform = named(
        "dscinitialization.opendatahub.io/v1",
        "DSCInitialization",
        "",
        "default",
    )
    .with_spec(json!({"applicationsNamespace": "team"}));
    plane.create(&platform).ok();
    let _admitd = launch().start_behind(&plane);
    plane.create(&isvc("team", "chat")).denied("is protected");
}

#[test]
fn one_unreadable_object_does_not_stop_its_watch() {
    let plane = ControlPlane::start();
    plane.create_all([
        &quota("team", 2),
        &service("team", "odd", 1).with_spec(json!({"resources": "many"})),
        &service("team", "plain", 1),
    ]);
    let admitd = launch().start_behind(&plane);
    assert_eq!(admitd.metric("admitd_undecodable_objects_total", &[]), 1.0);
    assert_has(&admitd.log(), &["team/odd", "spec.resources: expected a map"]);
    plane.create(&service("team", "chat", 2)).denied("1 is used");
    // Its owner can repair it, and then it counts.
    plane
        .patch(&service("team", "odd", 1), json!({"spec": {"resources": {"gpu": 1}}}))
        .ok();
    plane.create(&service("team", "chat", 1)).denied("2 are used");
}

#[test]
fn a_namespace_counts_from_the_moment_that_it_exists() {
    let plane = ControlPlane::start();
    plane.create(&namespace("seen").labelled("org", "ml")).ok();
    let admitd = launch().trusting_all_callers().start_behind(&plane);
    let selecting =
        quota("admitd-system", 0).with_spec(json!({"namespaceRef": null, "selector": {"matchLabels": {"org": "ml"}}}));
    plane.create(&selecting).ok();
    plane.until_denied(&service("seen", "chat", 1), "gpuCount");
    for index in 0..30 {
        let name = format!("fresh-{index}");
        plane.create(&namespace(&name).labelled("org", "ml")).ok();
        plane.create(&service(&name, "chat", 1)).denied("gpuCount");
    }

    // Only a namespace that the view lacks is fetched.
    admitd.review("/validate", &review(&service("unseen", "chat", 1), None));
    wait_until("the lookup in the audit log", || was_fetched(&plane, "unseen"));
    assert!(!was_fetched(&plane, "seen"));
}

fn was_fetched(plane: &ControlPlane, name: &str) -> bool {
    let path = path_of(&namespace(name));
    let events = plane.audit_log();
    events
        .iter()
        .any(|event| event.resource == "namespaces" && event.uri.starts_with(&path))
}
