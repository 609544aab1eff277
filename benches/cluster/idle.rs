//! The least that any webhook costs: one entry without conditions, to a path that runs no policy.

use admitd_testkit::objects::{With, named};
use admitd_testkit::{Admitd, ControlPlane, crds, wait_until};
use serde_json::{Value, json};

use crate::{ADMISSION, start_with_few_policies};

pub struct IdleWebhook {
    _server: Admitd,
}

impl IdleWebhook {
    /// For each create of an object of the kind of `sample`.
    pub fn start(plane: &ControlPlane, sample: &Value) -> Self {
        let rule = json!({"id": "r", "match": {"resources": ["limitranges"]}, "cel": "true"});
        let config = json!({"defaultMode": "off", "rules": [rule.with(json!({"mode": "enforce"}))]});
        let server = start_with_few_policies(plane, config);
        let resource = crds::plural(sample["kind"].as_str().unwrap());
        let path = "/mutate-serving-kserve-io-v1alpha1-inferencegraph";
        // The entry of that rule has the server's CA.
        let registered = plane.get(&named(ADMISSION, "ValidatingWebhookConfiguration", "", "admitd"));
        let entry = registered.unwrap()["webhooks"][0].with(json!({
            "clientConfig": {"url": format!("https://127.0.0.1:{}{path}", server.port)},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource], "operations": ["CREATE"]}],
            "matchConditions": null,
            "namespaceSelector": null,
        }));
        let configuration = named(ADMISSION, "ValidatingWebhookConfiguration", "", "idle");
        plane.create(&configuration.with(json!({"webhooks": [entry]}))).ok();
        let calls = || server.metric("admitd_admission_requests_total", &[]);
        let before = calls();
        wait_until("a call", || plane.dry_run(sample).is_ok() && calls() > before);
        Self { _server: server }
    }
}
