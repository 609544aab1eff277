//! The two sums that must stay within a quota's limits.

use std::ops::{Index, IndexMut};

use crate::amount::Amount;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sum {
    /// The sum of the top-level workloads' charges.
    Used,
    /// The sum of the GPUs of live Pods and ResourceClaims.
    Running,
}

impl Sum {
    pub const BOTH: [Self; 2] = [Self::Used, Self::Running];
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sums([Amount; 2]);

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
    pub fn new(used: Amount, running: Amount) -> Self {
        Self([used, running])
    }

    pub fn is_zero(&self) -> bool {
        self.0.iter().all(Amount::is_zero)
    }

    /// Whether either sum is larger than in `other` by any measure.
    pub fn exceeds(&self, other: &Self) -> bool {
        Sum::BOTH.into_iter().any(|sum| self[sum].exceeds(&other[sum]))
    }

    /// The larger of the two sums, by each measure.
    pub fn largest(&self) -> Amount {
        self[Sum::Used].at_least(&self[Sum::Running])
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self(Sum::BOTH.map(|sum| &self[sum] + &other[sum]))
    }

    pub fn beyond(&self, other: &Self) -> Self {
        Self(Sum::BOTH.map(|sum| self[sum].beyond(&other[sum])))
    }

    pub fn at_least(&self, other: &Self) -> Self {
        Self(Sum::BOTH.map(|sum| self[sum].at_least(&other[sum])))
    }

    pub fn without_unsized(&self) -> Self {
        Self(self.0.clone().map(Amount::without_unsized))
    }
}
