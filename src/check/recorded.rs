//! What a recording holds: documents of two kinds, one JSON line each.
//!
//! A `RecordedConfig` holds for the reviews after it in its file. A review is an AdmissionReview with a field `recorded`.

use std::collections::BTreeSet;

use admitd_core::admission::review::Review;
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::policy::builtin::kserve::connections::SecretValues;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const CONFIG_KIND: &str = "RecordedConfig";

/// A verdict without its messages and its patch, which may quote a Secret.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Gist {
    /// Each as a policy and its effect.
    findings: BTreeSet<(String, String)>,
    patched_by: BTreeSet<String>,
}

impl Gist {
    pub fn of(verdict: &Verdict) -> Self {
        let findings = verdict.findings.iter();
        let patched_by = verdict.patched_by();
        Self {
            findings: findings
                .map(|finding| (finding.policy.to_string(), finding.effect.as_str().into()))
                .collect(),
            patched_by: patched_by.iter().map(ToString::to_string).collect(),
        }
    }

    /// `denied by a, warned by b`, or `admitted`.
    pub fn describe(&self) -> String {
        let findings = self
            .findings
            .iter()
            .map(|(policy, effect)| format!("{effect} by {policy}"));
        let parts: Vec<_> = findings
            .chain(self.patched_by.iter().map(|policy| format!("patched by {policy}")))
            .collect();
        if parts.is_empty() {
            "admitted".into()
        } else {
            parts.join(", ")
        }
    }
}

pub fn config_document(config: &Value) -> Value {
    json!({"apiVersion": "admitd.dev/v1alpha1", "kind": CONFIG_KIND, "metadata": {"name": "config"}, "config": config})
}

/// `None` if it should not be kept at all.
pub fn review_document(body: &[u8], gist: &Gist) -> Option<Value> {
    let mut review: Value = serde_json::from_slice(body).ok()?;
    let secrets = SecretValues::in_request(&Review::parse(body).ok()?.request);
    let request = review.get_mut("request")?.as_object_mut()?;
    // These kinds carry tokens.
    if request
        .get("kind")
        .is_some_and(|kind| kind["group"] == "authentication.k8s.io")
    {
        return None;
    }
    let resource = request.get("resource")?;
    let is_secret = resource["resource"] == "secrets" && resource["group"].as_str().is_none_or(str::is_empty);
    if let Some(Value::Object(user)) = request.get_mut("userInfo") {
        user.remove("extra");
    }
    for field in ["object", "oldObject"] {
        let Some(object) = request.get_mut(field) else { continue };
        secrets.conceal_json(object);
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.remove("managedFields");
        }
        // kubectl copies a Secret's data into an annotation.
        for pointer in ["/data", "/stringData", "/metadata/annotations"]
            .into_iter()
            .filter(|_| is_secret)
        {
            match object.pointer_mut(pointer) {
                Some(Value::Object(values)) => values.values_mut().for_each(|value| *value = "".into()),
                Some(other) => *other = Value::Null,
                None => {}
            }
        }
    }
    review["recorded"] = json!(gist);
    Some(review)
}
