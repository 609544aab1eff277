//! GPUs and their memory, as the ledger and the reports have them; and priorities.

use admitd_core::k8s::object::Meta;

/// The label that gives a workload its priority, unless it has a field for that.
pub const PRIORITY_LABEL: &str = "admitd.dev/priority";

/// Kubernetes' integers are signed, so arithmetic saturates here.
pub const MAX: u64 = i64::MAX.unsigned_abs();

pub fn capped(number: impl TryInto<u64>) -> u64 {
    number.try_into().unwrap_or(MAX).min(MAX)
}

/// A count from a manifest. A negative one is 0.
pub fn count(number: i64) -> u64 {
    number.max(0).unsigned_abs()
}

/// How important a workload is, lowest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Batch,
    Low,
    #[default]
    Normal,
    High,
    Critical,
}

impl Priority {
    /// All of them, highest first.
    pub const ALL: [Self; 5] = [Self::Critical, Self::High, Self::Normal, Self::Low, Self::Batch];

    /// The name in manifests.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Batch => "batch",
            Self::Low => "low",
            Self::Normal => "normal",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }

    /// The one that [`PRIORITY_LABEL`] gives.
    pub fn labelled(meta: &Meta) -> Option<Self> {
        Self::named(meta.label(PRIORITY_LABEL)?)
    }

    /// Where [`PRIORITY_LABEL`] is, for a denial.
    pub(crate) fn label_path() -> String {
        format!("metadata.labels[{PRIORITY_LABEL}]")
    }

    /// The priority of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|priority| priority.as_str() == name)
    }
}
