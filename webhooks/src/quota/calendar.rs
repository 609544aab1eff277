//! Months and days in UTC, and stretches of whole seconds.

use std::borrow::Cow;
use std::fmt;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

/// Since 1970.
pub(super) type Second = i64;

const DAY: Second = 24 * 3600;

/// The day in UTC.
pub fn day_of(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

/// A calendar month. It displays as `2026-12`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Month {
    first_day: Date,
}

impl Month {
    /// The one that has `day`.
    pub fn of(day: Date) -> Self {
        Self {
            first_day: day.first_of_month(),
        }
    }

    /// The one that has `time`.
    pub fn at(time: Timestamp) -> Self {
        Self::of(day_of(time))
    }

    /// A later one, or with a negative number an earlier one.
    pub fn plus(self, months: i16) -> Self {
        Self::of(self.first_day.saturating_add(months.months()))
    }

    pub fn first_day(self) -> Date {
        self.first_day
    }

    /// As `202612`, which a label selector can compare.
    pub fn number(self) -> i32 {
        i32::from(self.first_day.year()) * 100 + i32::from(self.first_day.month())
    }

    /// When the next one begins.
    pub(super) fn end(self) -> Timestamp {
        self.plus(1).start()
    }

    fn start(self) -> Timestamp {
        Offset::UTC
            .to_timestamp(self.first_day.into())
            .unwrap_or(Timestamp::MIN)
    }

    pub(super) fn seconds(self) -> Stretch {
        Stretch::new(self.start().as_second(), self.end().as_second())
    }
}

impl fmt::Display for Month {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.first_day.strftime("%Y-%m").fmt(f)
    }
}

impl From<Month> for String {
    fn from(month: Month) -> Self {
        month.to_string()
    }
}

impl TryFrom<String> for Month {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let first_day = format!("{text}-01").parse();
        first_day.map(Self::of).map_err(|_| "expected a month such as 2026-12")
    }
}

impl JsonSchema for Month {
    fn schema_name() -> Cow<'static, str> {
        "Month".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}

/// The seconds from `from` up to, but without, `to`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Stretch {
    pub from: Second,
    pub to: Second,
}

impl Stretch {
    /// It is empty unless `from` comes first.
    pub fn new(from: Second, to: Second) -> Self {
        Self { from, to: to.max(from) }
    }

    pub fn is_empty(self) -> bool {
        self.from == self.to
    }

    pub fn within(self, other: Self) -> Self {
        Self::new(self.from.max(other.from), self.to.min(other.to))
    }

    /// What lies before `other`, and what lies after it.
    pub fn without(self, other: Self) -> [Self; 2] {
        [
            Self::new(self.from, self.to.min(other.from)),
            Self::new(self.from.max(other.to), self.to),
        ]
    }

    /// Its seconds on each day that it touches, with the number of days since `midnight`.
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
pub(super) fn timestamp(second: Second) -> Timestamp {
    Timestamp::from_second(second).unwrap_or_default()
}
