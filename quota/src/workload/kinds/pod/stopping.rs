//! The grace period that a kubelet is keeping to.
//!
//! A kubelet keeps to the first grace period that it saw. So after `kubectl delete --grace-period=86400`, a second
//! delete with `--force` removes the Pod from the API, while a container that ignores SIGTERM runs on for a day.

use admitd_core::k8s::object::Object;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

/// The longest that a forced delete may leave a container running, in seconds.
pub const MAX_SECONDS_UNSEEN: i64 = 120;
/// A longer grace period overflows in the API server, whose `deletionTimestamp` is then arbitrary.
const LONGEST_GRACE: i64 = i64::MAX / 1_000_000_000;

/// The time between the SIGTERM and the SIGKILL of a Pod's containers.
#[derive(Clone, Debug, PartialEq)]
pub struct Stopping {
    from: Timestamp,
    until: Timestamp,
    pub grace_seconds: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    deletion_timestamp: Option<Timestamp>,
    deletion_grace_period_seconds: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    active_deadline_seconds: Option<i64>,
    termination_grace_period_seconds: i64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    start_time: Option<Timestamp>,
}

impl Stopping {
    /// `None` unless a delete or `activeDeadlineSeconds` stops the Pod with a long grace period.
    pub(super) fn of(pod: &Object) -> Option<Self> {
        if !pod.meta.terminating() && !pod.spec_text().contains("activeDeadlineSeconds") {
            return None;
        }
        let Fields { metadata, spec, status } = pod.pick().ok()?;
        let after = |time: Timestamp, seconds| {
            time.checked_add(SignedDuration::from_secs(seconds))
                .unwrap_or(Timestamp::MAX)
        };
        let stopping = match (metadata.deletion_timestamp, metadata.deletion_grace_period_seconds) {
            (Some(end), grace_seconds) => Self {
                from: Timestamp::MIN,
                until: if grace_seconds > LONGEST_GRACE {
                    Timestamp::MAX
                } else {
                    end
                },
                grace_seconds,
            },
            (None, _) => {
                let from = after(status.start_time?, spec.active_deadline_seconds?);
                let grace_seconds = spec.termination_grace_period_seconds;
                Self {
                    from,
                    until: after(from, grace_seconds),
                    grace_seconds,
                }
            }
        };
        (stopping.grace_seconds > MAX_SECONDS_UNSEEN).then_some(stopping)
    }

    /// Whether the grace period is so long that the Pod's `deletionTimestamp` has overflowed, and may lie in the past.
    pub(super) fn is_endless(&self) -> bool {
        self.grace_seconds > LONGEST_GRACE
    }

    /// The seconds until the SIGKILL, if the SIGTERM has been sent.
    pub fn seconds_left(&self, now: Timestamp) -> i64 {
        if now < self.from {
            0
        } else {
            self.until.as_second() - now.as_second()
        }
    }
}
