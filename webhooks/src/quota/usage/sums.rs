//! The two sums that a quota holds to its cap.

use std::ops::{AddAssign, SubAssign};

use crate::quota::charge::{Charge, Total};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Sums {
    /// Of the roots' charges.
    pub used: Total,
    /// Of what live Pods and claims hold.
    pub running: Total,
}

impl Sums {
    pub fn used(charge: Charge) -> Self {
        Self {
            used: charge.into(),
            ..Self::default()
        }
    }

    pub fn running(charge: Charge) -> Self {
        Self {
            running: charge.into(),
            ..Self::default()
        }
    }
}

impl AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.used += other.used;
        self.running += other.running;
    }
}

impl SubAssign for Sums {
    fn sub_assign(&mut self, other: Self) {
        self.used -= other.used;
        self.running -= other.running;
    }
}
