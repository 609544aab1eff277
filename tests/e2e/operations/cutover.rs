//! `admitd cleanup --finalizers`, the last step of a cutover from odh-model-controller.

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, wait_until};
use serde_json::{Value, json};

use crate::reconcilers::nim::account;
use crate::{admitd_on, assert_has, launch};

const MONITORING: &str = "odh.inferenceservice.finalizers";
const REGISTRY: &str = "modelregistry.opendatahub.io/finalizer";
const NIM: &str = "runtimes.opendatahub.io/nim-cleanup-finalizer";
const KSERVE: &str = "inferenceservice.finalizers";

fn with_finalizers(object: &Value, finalizers: &[&str]) -> Value {
    object.with(json!({"metadata": {"finalizers": finalizers}}))
}

fn finalizers(plane: &ControlPlane, object: &Value) -> Value {
    plane.get(object).unwrap()["metadata"]["finalizers"].clone()
}

#[test]
fn only_the_three_finalizers_come_off_and_a_running_reconciler_puts_its_own_back() {
    let plane = ControlPlane::start();
    plane.create(&namespace("admitd-system")).ok();
    let config = json!({"defaultMode": "off", "reconcilers": {"monitoring": {"enabled": true}}});
    let _admitd = launch().config(config).kubeconfig(&plane.kubeconfig("admitd")).start();

    let authenticated = isvc("team", "private").annotated("security.opendatahub.io/enable-auth", "true");
    let registered = with_finalizers(&isvc("team", "registered"), &[REGISTRY, KSERVE]);
    let stuck = with_finalizers(&isvc("default", "stuck"), &[REGISTRY]);
    let account = with_finalizers(&account(), &[NIM]);
    plane.create_all([&authenticated, &registered, &stuck, &account]);
    plane.delete(&stuck).ok();
    wait_until("the reconciler's finalizer", || {
        finalizers(&plane, &authenticated) == json!([MONITORING])
    });
    let secret = named("v1", "Secret", "admitd-system", "admitd-tls");
    let secret = plane.until_there(&secret);

    let planned = admitd_on(&plane, &["cleanup", "--finalizers", "--dry-run"]).ok();
    assert_has(
        &planned,
        &[&format!("would remove the finalizer {NIM} of Account team/nim")],
    );
    assert_eq!(finalizers(&plane, &account), json!([NIM]));
    assert_eq!(finalizers(&plane, &stuck), json!([REGISTRY]));

    let done = admitd_on(&plane, &["cleanup", "--finalizers", "--namespace=admitd-system"]).ok();
    assert_eq!(done, planned.replace("would remove", "removed"));
    assert_has(
        &done,
        &[&format!(
            "removed the finalizer {MONITORING} of InferenceService team/private"
        )],
    );
    assert_eq!(finalizers(&plane, &registered), json!([KSERVE]));
    assert_eq!(finalizers(&plane, &account), Value::Null);
    assert_eq!(plane.get(&stuck), None);
    assert_eq!(plane.get(&secret), Some(secret));
    wait_until("the finalizer to come back", || {
        finalizers(&plane, &authenticated) == json!([MONITORING])
    });
}

#[test]
fn only_the_flag_takes_off_finalizers_that_another_controller_has_set() {
    let plane = ControlPlane::start();
    let service = with_finalizers(&isvc("team", "chat"), &[MONITORING, KSERVE, REGISTRY]);
    plane.create(&service).ok();

    // admitd has not set them, so they may be those of an odh-model-controller that is running.
    admitd_on(&plane, &["cleanup"]).ok();
    assert_eq!(finalizers(&plane, &service), json!([MONITORING, KSERVE, REGISTRY]));

    admitd_on(&plane, &["cleanup", "--finalizers"]).ok();
    assert_eq!(finalizers(&plane, &service), json!([KSERVE]));
    assert_has(&admitd_on(&plane, &["cleanup", "--finalizers"]).ok(), &["found none"]);
}
