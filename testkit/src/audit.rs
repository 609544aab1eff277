//! The API server's audit log.

use jiff::Timestamp;
use serde_json::{Value, json};

/// One request that admitd, or a ServiceAccount, made.
#[derive(Debug, PartialEq)]
pub struct AuditEvent {
    pub verb: String,
    pub resource: String,
    pub uri: String,
    pub code: u64,
    pub received: Timestamp,
}

impl AuditEvent {
    /// Gives nothing for a line that is still being written, or for a request that began before `since`.
    pub(crate) fn parse(line: &str, since: Timestamp) -> Option<Self> {
        let event: Value = serde_json::from_str(line).ok()?;
        let received: Timestamp = event["requestReceivedTimestamp"].as_str()?.parse().ok()?;
        if received < since {
            return None;
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Some(Self {
            verb: text(&event["verb"]),
            resource: text(&event["objectRef"]["resource"]),
            uri: text(&event["requestURI"]),
            code: event["responseStatus"]["code"].as_u64().unwrap_or(0),
            received,
        })
    }

    pub(crate) fn is_read(&self) -> bool {
        matches!(self.verb.as_str(), "get" | "list" | "watch")
    }

    /// Whether it is about the Lease, or about what every start sets up.
    pub(crate) fn is_upkeep(&self) -> bool {
        matches!(self.resource.as_str(), "leases" | "namespaces")
            || self.resource.ends_with("webhookconfigurations")
            || self.uri.contains("/secrets/admitd-webhook-key")
    }
}

/// Tells the API server which requests to log.
pub(crate) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "Metadata", "users": ["admitd"]},
            {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
        ],
    })
}
