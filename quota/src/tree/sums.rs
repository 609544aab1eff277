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
