//! Warning Events.

use admitd_core::k8s::resource::Resource;
use jiff::Timestamp;
use serde_json::{Value, json};

pub const EVENTS: Resource = Resource::built_in("", "events", "Event");

const MAX_MESSAGE_CHARS: usize = 1000;

/// An Event about the object that `involved` refers to. It still needs its `metadata`.
pub fn warning(involved: Value, component: &str, reason: &str, message: &str) -> Value {
    let message: String = message.chars().take(MAX_MESSAGE_CHARS).collect();
    let now = format!("{:.0}", Timestamp::now());
    json!({
        "involvedObject": involved,
        "type": "Warning",
        "reason": reason,
        "message": message,
        "source": {"component": component},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    })
}
