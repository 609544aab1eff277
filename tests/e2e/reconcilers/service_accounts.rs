//! OpenShift adds its own Secrets to every ServiceAccount, ours included.

use admitd_testkit::objects::*;
use serde_json::{Value, json};

use super::Rig;

fn references(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name})).collect()
}

fn start_monitoring() -> Rig {
    Rig::start(
        "monitoring",
        json!({"serviceAccount": {"name": "puller", "imagePullSecrets": ["a", "b"]}}),
    )
}

#[test]
fn pull_secrets_are_only_appended_to() {
    let mut rig = start_monitoring();
    let account = named("v1", "ServiceAccount", "team", "puller");
    rig.create(&isvc("team", "chat")).ok();
    rig.until(&account, |stored| stored["imagePullSecrets"] == references(&["a", "b"]));

    let extended = rig
        .patch(&account, json!({"imagePullSecrets": references(&["a", "b", "theirs"])}))
        .ok();
    rig.assert_restart_writes_nothing();
    assert_eq!(rig.get(&account), Some(extended));

    rig.patch(&account, json!({"imagePullSecrets": references(&["theirs", "b"])}))
        .ok();
    rig.until(&account, |stored| {
        stored["imagePullSecrets"] == references(&["theirs", "b", "a"])
    });
    rig.assert_common_rules(&account);
}

#[test]
fn pull_secrets_that_an_older_release_applied_stay() {
    let mut rig = start_monitoring();
    let account = named("v1", "ServiceAccount", "team", "puller")
        .labelled("admitd.dev/reconciler", "monitoring")
        .with(json!({"imagePullSecrets": references(&["old", "a"])}));
    rig.restart(|plane| {
        plane.create(&isvc("team", "chat")).ok();
        plane
            .kubectl(
                &["apply", "--server-side", "--field-manager=admitd", "-f", "-"],
                account.to_string(),
            )
            .ok();
    });
    rig.until(&account, |stored| {
        stored["imagePullSecrets"] == references(&["old", "a", "b"])
    });
}

#[test]
fn a_secret_added_to_a_connections_account_causes_no_write() {
    let mut rig = Rig::start("connection-accounts", json!({}));
    let bucket = secret("team", "bucket", json!({})).annotated("opendatahub.io/connection-type-protocol", "s3");
    let account = named("v1", "ServiceAccount", "team", "bucket-sa");
    rig.create_all([
        &bucket,
        &isvc("team", "chat").annotated("opendatahub.io/connections", "bucket"),
    ]);
    rig.until_there(&account);
    let extended = rig
        .patch(&account, json!({"secrets": references(&["theirs", "bucket"])}))
        .ok();
    rig.assert_restart_writes_nothing();
    assert_eq!(rig.get(&account), Some(extended));
}
