//! Intervals of whole seconds.

use jiff::Timestamp;

use crate::api::month::{Month, Second};

const DAY: Second = 24 * 3600;

/// The seconds from `from` up to, but without, `to`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Interval {
    pub from: Second,
    pub to: Second,
}

impl Interval {
    /// The interval is empty unless `from` comes first.
    pub fn new(from: Second, to: Second) -> Self {
        Self { from, to: to.max(from) }
    }

    pub fn of_month(month: Month) -> Self {
        Self::new(month.start().as_second(), month.end().as_second())
    }

    pub fn is_empty(self) -> bool {
        self.from == self.to
    }

    pub fn within(self, other: Self) -> Self {
        Self::new(self.from.max(other.from), self.to.min(other.to))
    }

    /// The part of this interval before `other`, and the part after it.
    pub fn without(self, other: Self) -> [Self; 2] {
        [
            Self::new(self.from, self.to.min(other.from)),
            Self::new(self.from.max(other.to), self.to),
        ]
    }

    /// The interval's seconds on each day that it touches, with the number of days since `midnight`.
    pub fn by_day(self, midnight: Second) -> impl Iterator<Item = (usize, u64)> {
        let days = (self.from - midnight) / DAY..=(self.to - midnight) / DAY;
        days.filter_map(move |day| {
            let start = midnight + day * DAY;
            let part = self.within(Self::new(start, start + DAY));
            (!part.is_empty()).then_some((day as usize, part.to.abs_diff(part.from)))
        })
    }
}

/// The time of a second that has come from a timestamp.
pub fn timestamp(second: Second) -> Timestamp {
    Timestamp::from_second(second).unwrap_or_default()
}
