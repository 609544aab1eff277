//! The most that Pod sets need at one time, if some start only after others have finished.
//!
//! A JobSet that prepares on 8 GPUs, and then trains on 4 while it evaluates on 2, needs 8 and not 14.

use crate::amount::Amount;

/// The search doubles with each stage, so the stages of a longer list are all added up.
const MAX_STAGES: usize = 12;

/// A Pod set's place in the order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stage {
    bit: u64,
    starts_after: u64,
}

impl Stage {
    pub fn new(index: usize, starts_after: u64) -> Self {
        Self {
            bit: 1_u64.unbounded_shl(index as u32),
            starts_after,
        }
    }

    pub fn waits(self) -> bool {
        self.starts_after != 0
    }
}

/// The largest sum of stages that can run together, by each measure. `stages` must be in their order.
pub fn peak(stages: &[(Stage, Amount)]) -> Amount {
    if stages.len() > MAX_STAGES {
        return stages.iter().map(|(_, amount)| amount).sum();
    }
    peak_beside(stages, 0)
}

/// The same while the earlier stages in `running` run.
fn peak_beside(stages: &[(Stage, Amount)], running: u64) -> Amount {
    let Some(((first, amount), rest)) = stages.split_first() else {
        return Amount::default();
    };
    if first.starts_after & running != 0 {
        return peak_beside(rest, running);
    }
    let with_first = peak_beside(rest, running | first.bit) + amount;
    let is_waited_for = rest.iter().any(|(later, _)| later.starts_after & first.bit != 0);
    if is_waited_for {
        with_first.at_least(peak_beside(rest, running))
    } else {
        with_first
    }
}
