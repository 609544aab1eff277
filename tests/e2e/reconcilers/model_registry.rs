//! `model-registry`, against a mock of a Kubeflow model registry.

use admitd_testkit::objects::*;
use admitd_testkit::tls::identity;
use admitd_testkit::{Call, Mock, wait_until};
use serde_json::{Value, json};

use super::Rig;

pub const RECORD_ID: &str = "modelregistry.opendatahub.io/inference-service-id";

/// A record's id is its index.
#[derive(Default)]
pub struct Registry {
    records: Vec<Value>,
    is_down: bool,
}

pub fn registry(Registry { records, is_down }: &mut Registry, call: &Call) -> (u16, String) {
    if *is_down {
        return (503, String::new());
    }
    let path = call.path.strip_prefix("/api/model_registry/v1alpha3/").unwrap();
    let index = match (call.method.as_str(), path.split_once('/')) {
        ("POST", _) => {
            records.push(crate::json(&call.body).with(json!({"id": records.len().to_string()})));
            Some(records.len() - 1)
        }
        (_, Some((_, id))) => id.parse().ok(),
        _ => records
            .iter()
            .position(|record| record["name"] == call.parameter("name")),
    };
    let Some(Value::Object(record)) = index.and_then(|index| records.get_mut(index)) else {
        return (404, String::new());
    };
    if call.method == "PATCH" {
        record.extend(crate::json(&call.body).as_object().unwrap().clone());
    }
    (200, json!(record).to_string())
}

pub fn registered(namespace: &str, name: &str) -> Value {
    isvc(namespace, name).labelled("modelregistry.opendatahub.io/registered-model-id", "7")
}

#[test]
fn each_service_has_one_record_in_a_registry_that_may_be_called() {
    let (ca, pair) = identity("127.0.0.1");
    let folder = tempfile::tempdir().unwrap();
    let mock = Mock::start_as(&pair, Registry::default(), registry);
    let unlisted = Mock::start(Registry::default(), registry);
    let files =
        json!({"caFile": crate::write(&folder, "ca", ca), "tokenFile": crate::write(&folder, "token", "hunter2\n")});
    let mut rig = Rig::start("model-registry", files.with(json!({"registriesNamespace": "default"})));
    let service = named("v1", "Service", "default", "registry")
        .labelled("component", "model-registry")
        .with_spec(json!({"ports": [{"port": 80}]}));
    let [_, chat] = rig.create_all([
        &service.annotated(
            "routing.opendatahub.io/external-address-rest",
            &mock.url["https://".len()..],
        ),
        &registered("team", "chat"),
    ]);
    rig.until(&chat, |chat| chat["metadata"]["labels"][RECORD_ID] == "1");
    let record = || mock.with(|state| state.records[1].clone());
    let name = format!("chat/{}", chat["metadata"]["uid"].as_str().unwrap());
    assert_eq!(
        record(),
        json!({"id": "1", "name": name, "servingEnvironmentId": "0", "registeredModelId": "7", "desiredState": "DEPLOYED", "customProperties": {}})
    );
    assert_eq!(mock.calls("")[0].header("authorization"), "Bearer hunter2");

    // As if admitd had died before it wrote the label.
    mock.with(|state| state.records[1]["customProperties"]["theirs"] = "x".into());
    rig.restart(|plane| {
        plane
            .patch(&chat, json!({"metadata": {"labels": {RECORD_ID: null}}}))
            .ok();
    });
    rig.until(&chat, |chat| chat["metadata"]["labels"][RECORD_ID] == "1");
    rig.patch_at(&chat, "status", json!({"status": {"url": "https://chat"}}))
        .ok();
    let properties =
        json!({"theirs": "x", "url": {"metadataType": "MetadataStringValue", "string_value": "https://chat"}});
    wait_until("the URL", || record()["customProperties"] == properties);
    assert_eq!(mock.with(|state| state.records.len()), 2);

    let [thief, stray] = rig.create_all([
        &isvc("default", "thief").labelled(RECORD_ID, "1"),
        &registered("team", "stray").annotated("modelregistry.opendatahub.io/url", &unlisted.url),
    ]);
    assert!(
        rig.until_event("default", "RegistryFailed", "thief")
            .contains("another namespace")
    );
    assert!(
        rig.until_event("team", "RegistryFailed", "stray")
            .contains("allowedOrigins")
    );
    let remove = |service: &Value| {
        rig.delete(service).ok();
        rig.until_gone(service);
    };
    remove(&thief);
    remove(&stray);
    assert!(record()["desiredState"] == "DEPLOYED");
    assert!(unlisted.calls("").is_empty());
    remove(&chat);
    assert_eq!(record()["desiredState"], "UNDEPLOYED");

    rig.until(&rig.create(&registered("team", "last")).ok(), |last| {
        last["metadata"]["labels"][RECORD_ID].is_string()
    });
    mock.with(|state| state.is_down = true);
    remove(&registered("team", "last"));
    assert!(!(rig.admitd.log() + &rig.read("/api/v1/events").ok().to_string()).contains("hunter2"));
}
