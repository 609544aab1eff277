//! `nim`, against a mock of NGC.

use admitd_testkit::objects::*;
use admitd_testkit::{Call, Mock, crds, wait_until};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::{Rig, assert_controlled_by, keys, secret_value};

/// The state is a status to answer everything with.
pub fn ngc(fault: &mut Option<u16>, call: &Call) -> (u16, String) {
    if let Some(status) = *fault {
        return (status, "{}".into());
    }
    let shown = call.header("authorization");
    let basic = format!("Basic {}", BASE64_STANDARD.encode("$oauthtoken:hunter2"));
    let image = |name: &str| json!({"resourceId": format!("nim/team/{name}"), "name": name, "attributes": [{"key": "latestTag", "value": "1"}]});
    let body = match (call.path.rsplit_once('/').unwrap(), shown) {
        (("/v2/search/catalog/resources", "CONTAINER"), "") => {
            let images = if crate::json(&call.parameter("q"))["page"] == 0 {
                vec![image("embargoed"), image("a")]
            } else {
                vec![image("b")]
            };
            json!({"resultPageTotal": 2, "results": [{"groupValue": "_scored", "resources": [image("x")]}, {"groupValue": "CONTAINER", "resources": images}]})
        }
        (("/v3/keys", "get-caller-info"), "Bearer nvapi-hunter2")
            if call.parameter("credentials") == "nvapi-hunter2" =>
        {
            json!({})
        }
        (("", "proxy_auth"), _) if shown == basic => json!({"token": "hunter2-pull"}),
        (("/v2/nim/team/embargoed/manifests", _), _) | ((_, "embargoed"), _) => return (451, "{}".into()),
        (("/v2/nim/team/a/manifests", "1"), "Bearer hunter2-pull") => json!({}),
        (("", "token"), "ApiKey hunter2") => json!({"token": "hunter2-ngc"}),
        (("/v2/org/nim/team/team/repos", name), "Bearer nvapi-hunter2" | "Bearer hunter2-ngc") => {
            json!({"name": name, "latestTag": "1", "extra": 1})
        }
        _ => return (401, "{}".into()),
    };
    (200, body.to_string())
}

pub fn settings(mock: &Mock<Option<u16>>) -> Value {
    json!({"apiUrl": mock.url, "authUrl": mock.url, "registryUrl": mock.url, "pollSeconds": 1})
}

pub fn account() -> Value {
    named("nim.opendatahub.io/v1", "Account", "team", "nim")
        .with_spec(json!({"apiKeySecret": {"name": "key"}, "modelListConfig": {"name": "list"}}))
}

fn made() -> [Value; 3] {
    [
        named("v1", "ConfigMap", "team", "nim-cm"),
        named("template.openshift.io/v1", "Template", "team", "nim-template"),
        named("v1", "Secret", "team", "nim-pull"),
    ]
}

fn start(extra: Value) -> (Rig, Mock<Option<u16>>) {
    let mock = Mock::start(None, ngc);
    let mut rig = Rig::start("nim", settings(&mock).with(extra));
    rig.restart(|plane| {
        plane.install_crd(&crds::crd("template.openshift.io/v1", "Template", false));
        plane.create(&account()).ok();
    });
    (rig, mock)
}

#[track_caller]
fn until_reasons(rig: &Rig, expected: &str) -> Value {
    let reasons = |account: &Value| {
        let all = account["status"]["conditions"].as_array().into_iter().flatten();
        all.map(|condition| condition["reason"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    rig.until(&account(), |account| reasons(account) == expected)
}

const READY: &str = "ApiKeyValidated ConfigMapUpdated TemplateUpdated SecretUpdated AccountSuccessful";
const KEYLESS: &str = "ApiKeyNotValidated NotReconciled NotReconciled NotReconciled AccountNotSuccessful";

#[test]
fn both_kinds_of_key_work_and_ngc_is_called_only_when_that_is_due() {
    let (mut rig, mock) = start(json!({}));
    let [models, _, pull] = made();
    let key = secret("team", "key", json!({"api_key": " nvapi-hunter2\n"}));
    until_reasons(&rig, KEYLESS);
    rig.create(&key).ok();
    let ready = until_reasons(&rig, READY);
    for object in made() {
        assert_controlled_by(&rig.get(&object).unwrap(), &ready);
    }
    assert_eq!(ready["status"]["nimPullSecret"]["name"], "nim-pull");
    let listed = rig.get(&models).unwrap();
    assert_eq!(keys(&listed), ["a", "b"]);
    assert_eq!(ready["status"]["nimConfig"]["name"], "nim-cm");
    let model = crate::json(listed["data"]["a"].as_str().unwrap());
    assert_eq!(model.as_object().unwrap().len(), 7);

    rig.patch(&key, json!({"stringData": {"api_key": "hunter2"}})).ok();
    rig.until(&pull, |pull| {
        secret_value(pull, ".dockerconfigjson")
            == r#"{"auths":{"nvcr.io":{"password":"hunter2","username":"$oauthtoken"}}}"#
    });
    assert_eq!(mock.calls("get-caller-info").len(), 1);
    assert_eq!(mock.calls("manifests").len(), 2);
    rig.create(&config_map("team", "list", json!({"models": r#"["b"]"#})))
        .ok();
    rig.until(&models, |models| keys(models) == ["b"]);

    rig.settle_after(rig.passes());
    let calls = mock.calls("").len();
    rig.assert_restart_writes_nothing();
    rig.settle_after(2.0);
    assert_eq!(mock.calls("").len(), calls);

    let force = || {
        rig.patch(
            &key,
            json!({}).annotated("runtimes.opendatahub.io/nim-force-validation", "true"),
        )
        .ok()
    };
    force();
    rig.until(&key, |key| key["metadata"]["annotations"].is_null());
    assert_eq!(mock.calls("manifests").len(), 4);

    mock.with(|fault| *fault = Some(503));
    force();
    until_reasons(
        &rig,
        "ApiKeyNotValidated ConfigMapUpdated TemplateUpdated SecretUpdated AccountNotSuccessful",
    );
    assert!(made().iter().all(|object| rig.get(object).is_some()));
    mock.with(|fault| *fault = None);
    until_reasons(&rig, READY);
    rig.patch(&key, json!({"stringData": {"api_key": "nvapi-revoked"}}))
        .ok();
    assert_eq!(until_reasons(&rig, KEYLESS)["status"]["nimPullSecret"], Value::Null);
    assert!(made().iter().all(|object| rig.get(object).is_none()));

    rig.patch(&key, key.clone()).ok();
    let shown =
        until_reasons(&rig, READY).to_string() + &rig.admitd.log() + &rig.read("/api/v1/events").ok().to_string();
    assert!(!shown.contains("hunter2"));
    rig.delete(&account()).ok();
    rig.until_gone(&account());
    assert!(made().iter().all(|object| rig.get(object).is_none()));
}

#[test]
fn air_gapped_nothing_is_called_and_removed_nothing_is_left() {
    let (mut rig, mock) = start(json!({"airGapped": true}));
    let [_, template, pull] = made();
    let own = rig
        .create(&config_map("admitd-system", "nim-cm", json!({"mine": "{}"})))
        .ok();
    let status = &until_reasons(&rig, READY)["status"];
    assert_eq!(status["nimConfig"]["namespace"], "admitd-system");
    assert_eq!(rig.get(&pull), None);
    assert!(
        !rig.get(&template).unwrap()["objects"]
            .to_string()
            .contains("NGC_API_KEY")
    );
    rig.assert_common_rules(&template);
    until_reasons(
        &rig,
        "ApiKeyValidated ConfigMapUpdated TemplateNotUpdated SecretUpdated AccountNotSuccessful",
    );

    rig.admitd
        .reconfigure(json!({"reconcilers": {"nim": settings(&mock).with(json!({"enabled": true, "removed": true}))}}));
    until_reasons(
        &rig,
        "ApiKeyNotReconciled ConfigMapNotReconciled TemplateNotReconciled SecretNotReconciled AccountNotReconciled",
    );
    wait_until("the finalizer to go", || {
        rig.get(&account()).unwrap()["metadata"]["finalizers"].is_null()
    });
    assert!(mock.calls("").is_empty());
    assert!(rig.get(&own).is_some());
}
