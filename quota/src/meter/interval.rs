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

    /// The shortest interval that has both.
    pub fn hull(self, other: Self) -> Self {
        match (self.is_empty(), other.is_empty()) {
            (true, _) => other,
            (_, true) => self,
            _ => Self::new(self.from.min(other.from), self.to.max(other.to)),
        }
    }

    /// The whole days that the interval touches, each with the number of days since `midnight`.
    pub fn days(self, midnight: Second) -> impl Iterator<Item = (usize, Self)> {
        let days = (self.from - midnight) / DAY..=(self.to - midnight) / DAY;
        let whole = move |day| {
            (
                day as usize,
                Self::new(midnight + day * DAY, midnight + (day + 1) * DAY),
            )
        };
        days.map(whole).filter(move |(_, day)| !self.within(*day).is_empty())
    }
}

/// The time of a second that has come from a timestamp.
pub fn timestamp(second: Second) -> Timestamp {
    Timestamp::from_second(second).unwrap_or_default()
}
