//! GPUs and their memory, as the ledger and the reports have them; and priorities.

use std::iter::Sum;
use std::ops::{Add, AddAssign, SubAssign};

use serde::{Deserialize, Serialize};

use crate::k8s::object::Meta;

/// The label that gives a workload its priority, unless it has a field for that.
pub const PRIORITY_LABEL: &str = "admitd.dev/priority";

/// Kubernetes' integers are signed, so arithmetic saturates here.
pub(super) const MAX: u64 = i64::MAX.unsigned_abs();

pub(super) fn capped(number: impl TryInto<u64>) -> u64 {
    number.try_into().unwrap_or(MAX).min(MAX)
}

/// A count from a manifest. A negative one is 0.
pub(crate) fn count(number: i64) -> u64 {
    number.max(0).unsigned_abs()
}

/// What a workload costs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Charge {
    /// Whole devices, slices and shared seats alike.
    pub gpus: u64,
    /// Their memory.
    pub vram_bytes: u64,
    /// How many of them have an unknown size, and so add no bytes.
    #[serde(skip)]
    pub unsized_gpus: u64,
}

impl Charge {
    /// The larger of each part.
    pub fn at_least(self, other: Self) -> Self {
        self.combine(other, u64::max)
    }

    /// Whether it has more GPUs or more VRAM than `other`.
    pub fn exceeds(self, other: Self) -> bool {
        self.gpus > other.gpus || self.vram_bytes > other.vram_bytes
    }

    /// By how much each part is larger than in `other`.
    pub fn beyond(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }

    fn combine(self, other: Self, with: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            gpus: with(self.gpus, other.gpus),
            vram_bytes: with(self.vram_bytes, other.vram_bytes),
            unsized_gpus: with(self.unsized_gpus, other.unsized_gpus),
        }
    }
}

impl Add for Charge {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, |a, b| capped(a.saturating_add(b)))
    }
}

impl Sum for Charge {
    fn sum<I: Iterator<Item = Self>>(charges: I) -> Self {
        charges.fold(Self::default(), Add::add)
    }
}

/// An exact running sum of charges. A saturated one would be wrong after the first subtraction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Total {
    gpus: u128,
    vram_bytes: u128,
}

impl Total {
    /// The sum, saturated.
    pub fn charge(self) -> Charge {
        Charge {
            gpus: capped(self.gpus),
            vram_bytes: capped(self.vram_bytes),
            unsized_gpus: 0,
        }
    }
}

impl From<Charge> for Total {
    fn from(charge: Charge) -> Self {
        Self {
            gpus: charge.gpus.into(),
            vram_bytes: charge.vram_bytes.into(),
        }
    }
}

impl<T: Into<Total>> AddAssign<T> for Total {
    fn add_assign(&mut self, other: T) {
        let other = other.into();
        self.gpus += other.gpus;
        self.vram_bytes += other.vram_bytes;
    }
}

impl<T: Into<Total>> SubAssign<T> for Total {
    fn sub_assign(&mut self, other: T) {
        let other = other.into();
        self.gpus = self.gpus.saturating_sub(other.gpus);
        self.vram_bytes = self.vram_bytes.saturating_sub(other.vram_bytes);
    }
}

/// How important a workload is, lowest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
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
    pub(crate) fn labelled(meta: &Meta) -> Option<Self> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quota::amount::{Amount, GIB};

    #[test]
    fn a_total_recovers_from_a_saturating_charge() {
        let huge = Charge::from(&Amount::sized(u64::MAX, 80 * GIB));
        let small = Charge::from(&Amount::sized(2, 80 * GIB));
        assert_eq!((huge + huge).gpus, MAX);
        let mut total = Total::from(small);
        total += huge;
        assert_eq!(total.charge().vram_bytes, MAX);
        total -= huge;
        assert_eq!(total.charge(), small);
    }
}
