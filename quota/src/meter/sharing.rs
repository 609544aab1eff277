//! Splitting the time of a claim's devices among the Pods that use them.
//!
//! Each second is split evenly among the Pods that run in it. If `a` runs from 0 to 60 and `b` from 20 to 60, then `a`
//! pays for 20 + 40 / 2 = 40 seconds and `b` for 20. Devices that one Pod has to itself are the case of one Pod.

use std::collections::BTreeMap;

use super::interval::Interval;
use crate::amount::{WHOLE_GPU, capped};
use crate::api::month::Second;

/// The millionths of each second that one Pod pays for, as a running sum. A lookup costs the same for any number of Pods.
pub(super) struct Split {
    steps: Vec<Step>,
}

/// A time at which the number of Pods changes.
struct Step {
    from: Second,
    /// The running sum at `from`.
    sum: u128,
    per_second: u128,
}

impl Split {
    pub fn among(intervals: impl Iterator<Item = Interval>) -> Self {
        let mut changes: BTreeMap<Second, i64> = BTreeMap::new();
        for interval in intervals.filter(|interval| !interval.is_empty()) {
            *changes.entry(interval.from).or_default() += 1;
            *changes.entry(interval.to).or_default() -= 1;
        }
        let mut split = Self { steps: Vec::new() };
        let mut pods = 0;
        for (from, change) in changes {
            pods += change;
            split.steps.push(Step {
                from,
                sum: split.sum_at(from),
                per_second: WHOLE_GPU.checked_div(pods.unsigned_abs().into()).unwrap_or(0),
            });
        }
        split
    }

    /// The GPU-microseconds that a Pod pays for `interval`, if the devices are `millionths` of a GPU.
    pub fn part(&self, interval: Interval, millionths: u64) -> u64 {
        let microseconds = self.sum_at(interval.to) - self.sum_at(interval.from);
        capped(microseconds * u128::from(millionths) / WHOLE_GPU)
    }

    fn sum_at(&self, time: Second) -> u128 {
        let passed = &self.steps[..self.steps.partition_point(|step| step.from <= time)];
        let sum = |step: &Step| step.sum + step.per_second * u128::from(time.abs_diff(step.from));
        passed.last().map_or(0, sum)
    }
}
