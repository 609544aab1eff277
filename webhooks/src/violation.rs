//! What a policy can object to, and why it may be unable to say.

use crate::object::{DecodeError, ROOT};
use crate::resource::Key;
use crate::store::Need;

/// One thing that is wrong with an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// A short name from a closed set; the `reason` label of the denial metric.
    pub reason: &'static str,
    /// The field at fault, as in `spec.containers[0].name`.
    pub path: String,
    /// What is wrong, with the numbers; then how to fix it.
    pub message: String,
    /// The GPUQuota that was broken, whose status counts the denial.
    pub quota: Option<Key>,
}

impl Violation {
    /// A violation at `path`.
    pub fn new(reason: &'static str, path: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason, path: path.into(), message: message.into(), quota: None }
    }

    /// The violation that stands for a policy that could not decide.
    pub fn undecided(cause: &str) -> Self {
        Self::new("undecided", ROOT, format!("cannot decide: {cause}"))
    }
}

impl From<DecodeError> for Violation {
    fn from(error: DecodeError) -> Self {
        Self::new("unreadable", error.path, format!("{}; correct the field", error.cause))
    }
}

/// Why a policy has no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Undecided {
    /// The caller can get what is missing, and should then evaluate again.
    Needs(Need),
    /// Nothing more can be done. In `enforce` mode this is a denial.
    Failed(Violation),
}

impl Undecided {
    /// A failure with this cause.
    pub fn because(cause: impl AsRef<str>) -> Self {
        Self::Failed(Violation::undecided(cause.as_ref()))
    }
}

impl From<DecodeError> for Undecided {
    fn from(error: DecodeError) -> Self {
        Self::Failed(error.into())
    }
}
