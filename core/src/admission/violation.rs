//! What a policy can object to.

use crate::k8s::object::{DecodeError, ROOT};
use crate::k8s::quota_id::QuotaId;
use crate::k8s::text::clipped;

/// In bytes. A path holds a tenant's keys, and one long key can be in the path of many violations.
pub const MAX_PATH: usize = 1024;
/// In bytes.
pub const MAX_MESSAGE: usize = 4096;

/// The reason of [`Violation::unauthenticated`].
pub const UNAUTHENTICATED: &str = "unauthenticated";

/// One thing that is wrong with an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// A short name from a closed set; the `reason` label of the denial metric.
    pub reason: &'static str,
    /// The field at fault, as in `spec.containers[0].name`.
    pub path: String,
    /// What is wrong, with the numbers; then how to fix it.
    pub message: String,
    /// The quota that was broken, whose status counts the denial.
    pub quota: Option<QuotaId>,
}

impl Violation {
    /// A violation at `path`.
    pub fn new(reason: &'static str, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            reason,
            path: clipped(&path.into(), MAX_PATH),
            message: message.into(),
            quota: None,
        }
    }

    /// The violation that stands for a policy that could not decide.
    pub fn undecided(cause: &str) -> Self {
        Self::new("undecided", ROOT, format!("cannot decide: {cause}"))
    }

    /// The violation of a policy that needs stored objects, when the caller may not learn of them.
    pub fn unauthenticated() -> Self {
        let message = "cannot decide: the call to admitd is not authenticated; try again, since that passes during an \
                       upgrade. If it lasts, an admin must let admitd register its webhooks, or set --client-ca \
                       or --allow-unauthenticated";
        Self::new(UNAUTHENTICATED, ROOT, message)
    }
}

impl From<DecodeError> for Violation {
    fn from(error: DecodeError) -> Self {
        Self::new("unreadable", error.path, format!("{}; correct the field", error.cause))
    }
}
