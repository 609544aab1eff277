//! Months and days in UTC.

use std::borrow::Cow;
use std::fmt;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

/// A time in seconds since 1970.
pub type Second = i64;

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
    /// The month of `day`.
    pub fn of(day: Date) -> Self {
        Self {
            first_day: day.first_of_month(),
        }
    }

    /// The month of `time`.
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

    /// The month as a number such as `202612`, which a label selector can compare.
    pub fn number(self) -> i32 {
        i32::from(self.first_day.year()) * 100 + i32::from(self.first_day.month())
    }

    /// The start of the next month.
    pub fn end(self) -> Timestamp {
        self.plus(1).start()
    }

    pub fn start(self) -> Timestamp {
        Offset::UTC
            .to_timestamp(self.first_day.into())
            .unwrap_or(Timestamp::MIN)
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
