//! The sums that must stay within a quota's limits.
//!
//! | | Regular work | Preemptible work |
//! | --- | --- | --- |
//! | Used | What it declares, or its Pods if they have more | Nothing |
//! | Regular | Its live Pods and claims | Nothing |
//! | Running | Its live Pods and claims | Its live Pods and claims |

use std::ops::{Index, IndexMut};

use crate::amount::Amount;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sum {
    /// The sum of the top-level workloads' charges.
    Used,
    /// The part of the running sum that is not preemptible.
    Regular,
    /// The sum of the GPUs of live Pods and ResourceClaims.
    Running,
}

impl Sum {
    pub const ALL: [Self; 3] = [Self::Used, Self::Regular, Self::Running];
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sums([Amount; 3]);

impl Index<Sum> for Sums {
    type Output = Amount;

    fn index(&self, sum: Sum) -> &Amount {
        &self.0[sum as usize]
    }
}

impl IndexMut<Sum> for Sums {
    fn index_mut(&mut self, sum: Sum) -> &mut Amount {
        &mut self.0[sum as usize]
    }
}

impl Sums {
    pub fn from_fn(of: impl FnMut(Sum) -> Amount) -> Self {
        Self(Sum::ALL.map(of))
    }

    pub fn of_regular(used: Amount, running: Amount) -> Self {
        Self([used, running.clone(), running])
    }

    pub fn of_preemptible(running: Amount) -> Self {
        Self([Amount::default(), Amount::default(), running])
    }

    pub fn preemptible(&self) -> Amount {
        self[Sum::Running].beyond(&self[Sum::Regular])
    }

    pub fn is_zero(&self) -> bool {
        self.0.iter().all(Amount::is_zero)
    }

    /// Whether any sum is larger than in `other` by any measure.
    pub fn exceeds(&self, other: &Self) -> bool {
        Sum::ALL.into_iter().any(|sum| self[sum].exceeds(&other[sum]))
    }

    /// The charge of the regular work: the larger of its two sums, by each measure.
    pub fn largest(&self) -> Amount {
        self[Sum::Used].at_least(&self[Sum::Regular])
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self(Sum::ALL.map(|sum| &self[sum] + &other[sum]))
    }

    pub fn beyond(&self, other: &Self) -> Self {
        Self(Sum::ALL.map(|sum| self[sum].beyond(&other[sum])))
    }

    pub fn at_least(&self, other: &Self) -> Self {
        Self(Sum::ALL.map(|sum| self[sum].at_least(&other[sum])))
    }

    pub fn without_unsized(&self) -> Self {
        Self(self.0.clone().map(Amount::without_unsized))
    }
}
