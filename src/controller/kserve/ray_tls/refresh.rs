//! Making the kubelet show a waiting Pod its certificate.
//!
//! By itself it refreshes a Secret volume every minute or two, but it does so at once when the Pod changes.
//! It may hear of that change before it hears of the Secret's, so this is repeated, less and less often.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::Pod;
use crate::controller::runtime::{Item, Plan};

/// Its value is a count and a time.
pub(super) const ANNOTATION: &str = "admitd.dev/ray-tls-refresh";
const MOST_TRIES: u32 = 5;

fn last_try(pod: &Item<Pod>) -> Option<(u32, Timestamp)> {
    let (count, time) = pod.meta.annotation(ANNOTATION)?.split_once(' ')?;
    Some((count.parse().ok()?, time.parse().ok()?))
}

pub(super) fn plan(pod: &Item<Pod>, now: Timestamp, plan: &mut Plan) {
    let (tries, last) = last_try(pod).unwrap_or_default();
    if !pod.awaits_certificate || tries >= MOST_TRIES {
        return;
    }
    let left = SignedDuration::from_secs(1 << tries) - now.duration_since(last);
    if left.is_positive() {
        return plan.requeue_after(left.unsigned_abs());
    }
    let annotations = json!({ANNOTATION: format!("{} {now:.0}", tries + 1)});
    plan.patch(pod.reference(), json!({"metadata": {"annotations": annotations}}));
}
