//! `ca-bundle`, `storage-config` and `connection-accounts`.

use admitd_testkit::objects::*;
use serde_json::json;

use super::{Rig, keys, secret_value};
use crate::json;

#[test]
fn ca_bundle_joins_its_inputs() {
    let mut rig = Rig::start("ca-bundle", json!({}));
    let trusted = config_map(
        "team",
        "odh-trusted-ca-bundle",
        json!({"odh-ca-bundle.crt": "B\n", "ca-bundle.crt": "\n A\nA2 ", "other": "x"}),
    );
    let service_ca = config_map("team", "openshift-service-ca.crt", json!({"service-ca.crt": "C\n"}));
    let bundle = named("v1", "ConfigMap", "team", "odh-kserve-custom-ca-bundle");
    let until = |text: &str| rig.until(&bundle, |map| map["data"] == json!({"cabundle.crt": text}));
    rig.create_all([&trusted, &service_ca]);
    assert_eq!(
        until("A\nA2\n\nB\n\nC")["metadata"]["labels"]["opendatahub.io/managed"],
        "true"
    );
    rig.delete(&trusted).ok();
    until("C");
    rig.patch(&service_ca, json!({"data": {"service-ca.crt": "D"}})).ok();
    until("D");
    rig.patch(&service_ca, json!({"data": {"service-ca.crt": " \n"}})).ok();
    rig.until_gone(&bundle);
    rig.create(&trusted).ok();
    rig.assert_common_rules(&bundle);
}

#[test]
fn storage_config_follows_connections_and_the_bundle() {
    let mut rig = Rig::start("storage-config", json!({}));
    let connection = |name, data| {
        secret("team", name, data)
            .labelled("opendatahub.io/managed", "true")
            .labelled("opendatahub.io/dashboard", "true")
    };
    let secure = connection(
        "secure",
        json!({"AWS_S3_ENDPOINT": "https://s3", "AWS_SECRET_ACCESS_KEY": "hunter2"}),
    )
    .annotated("opendatahub.io/connection-type", "s3");
    let plain = connection("plain", json!({"AWS_S3_ENDPOINT": "http://s3"}));
    let config = named("v1", "Secret", "team", "storage-config");
    rig.create_all([
        &secret("team", "half", json!({})).labelled("opendatahub.io/dashboard", "true"),
        &secure,
        &plain,
    ]);
    let first = rig.until(&config, |config| keys(config) == ["plain", "secure"]);
    let expected = r#"{"access_key_id":"","bucket":"","endpoint_url":"https://s3","region":"","secret_access_key":"hunter2","type":"s3"}"#;
    assert_eq!(secret_value(&first, "secure"), expected);

    rig.patch(&secure, json!({"stringData": {"AWS_SECRET_ACCESS_KEY": "rotated"}}))
        .ok();
    rig.until(&config, |config| secret_value(config, "secure").contains("rotated"));
    rig.create(&config_map(
        "team",
        "odh-kserve-custom-ca-bundle",
        json!({"cabundle.crt": "A"}),
    ))
    .ok();
    let marked = rig.until(&config, |config| {
        json(&secret_value(config, "secure"))["cabundle_configmap"] == "odh-kserve-custom-ca-bundle"
    });
    assert_eq!(marked["metadata"]["uid"], first["metadata"]["uid"]);
    assert_eq!(secret_value(&marked, "plain"), secret_value(&first, "plain"));
    assert!(!rig.admitd.log().contains("hunter2"));

    rig.delete(&secure).ok();
    rig.until(&config, |config| keys(config) == ["plain"]);
    rig.delete(&plain).ok();
    rig.until_gone(&config);
    rig.create(&plain).ok();
    rig.assert_common_rules(&config);
}

#[test]
fn an_s3_connection_has_its_account_while_a_service_names_it() {
    let mut rig = Rig::guarded("connection-accounts");
    let typed = |name, protocol| {
        secret("team", name, json!({"AWS_S3_BUCKET": "b"}))
            .annotated("opendatahub.io/connection-type-protocol", protocol)
    };
    let using = |service: serde_json::Value, name| {
        service
            .annotated("opendatahub.io/connections", name)
            .annotated("opendatahub.io/connection-path", "p")
    };
    let a = using(isvc("team", "a"), "bucket");
    let b = using(llm_isvc("team", "b"), "bucket");
    let account = named("v1", "ServiceAccount", "team", "bucket-sa");
    rig.create_all([
        &typed("bucket", "s3"),
        &typed("registry", "oci"),
        &using(isvc("team", "c"), "registry"),
        &a,
        &b,
    ]);
    assert_eq!(rig.until_there(&account)["secrets"], json!([{"name": "bucket"}]));
    rig.restart(|plane| {
        plane.delete(&a).ok();
    });
    assert_eq!(rig.list(&account).len(), 1);

    // The running service needs its account, also while its Secret is being replaced.
    rig.restart(|plane| {
        plane.delete(&typed("bucket", "s3")).ok();
    });
    assert_eq!(rig.list(&account).len(), 1);
    rig.create(&typed("bucket", "s3")).ok();
    rig.delete(&b).ok();
    rig.until_gone(&account);
    rig.until_admitted(&a);
    rig.create(&a).ok();
    rig.assert_common_rules(&account);
}
