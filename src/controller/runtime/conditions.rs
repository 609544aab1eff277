//! `status.conditions`, for the reconcilers that write them.

use admitd_core::k8s::object::Meta;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Longer ones could make the object too large for us to read again.
const MAX_MESSAGE_CHARS: usize = 1000;

/// A status, of which only the conditions are read. Those of other controllers stay as they are.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    conditions: Vec<Value>,
}

impl Conditions {
    pub fn status(&self, name: &str) -> Option<&str> {
        let condition = self.conditions.iter().find(|condition| condition["type"] == name)?;
        condition["status"].as_str()
    }

    /// Its `lastTransitionTime` moves only if its status does.
    pub fn set(&mut self, name: &str, status: &str, reason: &str, message: &str, of: &Meta, now: Timestamp) {
        let message: String = message.chars().take(MAX_MESSAGE_CHARS).collect();
        let mut new = json!({
            "type": name,
            "status": status,
            "reason": reason,
            "message": message,
            "observedGeneration": of.generation,
            "lastTransitionTime": format!("{now:.0}"),
        });
        let Some(old) = self.conditions.iter_mut().find(|old| old["type"] == name) else {
            self.conditions.push(new);
            return;
        };
        if old["status"] == status && old["lastTransitionTime"].is_string() {
            new["lastTransitionTime"] = old["lastTransitionTime"].take();
        }
        *old = new;
    }
}
