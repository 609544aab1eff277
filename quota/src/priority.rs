//! How important a workload is.

use admitd_core::k8s::object::Meta;

/// The label that gives a workload its priority, unless it has a field for that.
pub const PRIORITY_LABEL: &str = "admitd.dev/priority";

/// How important a workload is, lowest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A name that is none of the five. It meets no floor, since it may be a misspelt `low`.
    Unknown,
    Batch,
    Low,
    #[default]
    Normal,
    High,
    Critical,
}

impl Priority {
    /// The five priorities, highest first.
    pub const ALL: [Self; 5] = [Self::Critical, Self::High, Self::Normal, Self::Low, Self::Batch];

    /// The name in manifests.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Batch => "batch",
            Self::Low => "low",
            Self::Normal => "normal",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }

    /// The priority that [`PRIORITY_LABEL`] gives.
    pub fn labelled(meta: &Meta) -> Option<Self> {
        meta.label(PRIORITY_LABEL)
            .map(|name| Self::named(name).unwrap_or(Self::Unknown))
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
