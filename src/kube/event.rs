//! Warning Events.

use std::time::Duration;

use admitd_core::k8s::resource::Resource;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{ApiResult, Cluster, Collection};

pub const EVENTS: Resource = Resource::built_in("", "events", "Event");

const MAX_MESSAGE_CHARS: usize = 1000;
const QUEUE: usize = 50;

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

pub async fn create(cluster: &Cluster, namespace: &str, mut event: Value) -> ApiResult<()> {
    event["metadata"] = json!({"generateName": "admitd."});
    cluster
        .swap(&Collection::of(&EVENTS).within(namespace), &event)
        .await
        .map(drop)
}

/// A namespace, and an Event to create in it.
pub type Queued = (String, Value);

/// A queue of Events, and the task that writes one after each `pause`. What an Event says is elsewhere too, so one that
/// is lost is not worth a line in the log.
pub fn queue(cluster: Cluster, pause: Duration) -> (mpsc::Sender<Queued>, impl Future<Output = ()>) {
    let (queue, mut queued) = mpsc::channel::<Queued>(QUEUE);
    let write = async move {
        while let Some((namespace, event)) = queued.recv().await {
            let _ = create(&cluster, &namespace, event).await;
            tokio::time::sleep(pause).await;
        }
        std::future::pending().await
    };
    (queue, write)
}
