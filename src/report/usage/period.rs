//! The days that a report is about, as people type them.

use admitd_quota::api::month::{Month, day_of};
use anyhow::{Result, ensure};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

/// The days of a report, the first and the last included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub from: Date,
    pub to: Date,
}

impl Period {
    /// The period of the flags. It starts with the month of `to` unless `from` is given, and ends today unless `to` is.
    pub fn new(month: Option<Month>, from: Option<Date>, to: Option<Date>) -> Result<Self> {
        let whole = month.unwrap_or(Month::of(today())).first_day();
        let period = match (from, to) {
            (None, None) => Self {
                from: whole,
                to: whole.last_of_month(),
            },
            (from, to) => {
                let to = to.unwrap_or_else(today);
                let from = from.unwrap_or(to.first_of_month());
                Self { from, to }
            }
        };
        let Self { from, to } = period;
        ensure!(from <= to, "--from {from} is after the last day, {to}");
        Ok(period)
    }

    pub fn has(self, day: Date) -> bool {
        (self.from..=self.to).contains(&day)
    }

    pub fn start(self) -> Timestamp {
        midnight(self.from)
    }

    /// The midnight after the last day.
    pub fn end(self) -> Timestamp {
        self.to.tomorrow().map_or(Timestamp::MAX, midnight)
    }

    pub fn months(self) -> [Month; 2] {
        [self.from, self.to].map(Month::of)
    }
}

/// The start of a day in UTC.
pub fn midnight(day: Date) -> Timestamp {
    Offset::UTC.to_timestamp(day.into()).unwrap_or(Timestamp::MAX)
}

fn today() -> Date {
    day_of(Timestamp::now())
}

/// The day `2026-12-01`, `2026/12/1` or `20261201`. The year must lead: `01/02/2026` has two meanings.
fn typed_day(text: &str) -> Option<Date> {
    let date = Date::strptime("%Y-%m-%d", text.replace(['/', '.'], "-")).or_else(|_| text.parse());
    date.ok().filter(|date| (1970..9999).contains(&date.year()))
}

pub fn parse_day(text: &str) -> Result<Date, &'static str> {
    let day = match text.trim().to_lowercase().as_str() {
        "today" => Some(today()),
        "yesterday" => today().yesterday().ok(),
        text => typed_day(text),
    };
    day.ok_or("there is no such day; write a day like 2026-12-01, or today or yesterday")
}

pub fn parse_month(text: &str) -> Result<Month, &'static str> {
    let month = match text.trim().to_lowercase().as_str() {
        "this" => Some(Month::of(today())),
        "last" => Some(Month::of(today()).plus(-1)),
        text if text.len() == "202612".len() && text.parse::<u32>().is_ok() => {
            typed_day(&format!("{text}01")).map(Month::of)
        }
        text => typed_day(&format!("{text}-01")).map(Month::of),
    };
    month.ok_or("write a month like 2026-12, or this or last")
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn a_day_is_read_in_any_form_that_has_one_meaning() {
        for text in ["2026-12-01", "2026-12-1", " 2026/12/01 ", "2026.12.1", "20261201"] {
            assert_eq!(parse_day(text), Ok(date(2026, 12, 1)), "{text}");
        }
        for text in [
            "01/12/2026",
            "1.12.26",
            "2026-12",
            "2026121",
            "Dec 1",
            "",
            "２０２６",
            "20261é1",
        ] {
            assert!(parse_day(text).unwrap_err().contains("write a day like"), "{text}");
        }
        assert!(parse_day("2026-02-30").unwrap_err().contains("no such day"));
        assert_eq!(parse_day("Yesterday").unwrap().tomorrow().unwrap(), today());
    }

    #[test]
    fn so_is_a_month() {
        for text in ["2026-02", "2026/2", "202602"] {
            assert_eq!(parse_month(text), Ok(Month::of(date(2026, 2, 1))), "{text}");
        }
        for text in ["2026-13", "12/2026", "2026-02-01", "2026"] {
            assert!(parse_month(text).unwrap_err().contains("like 2026-12"), "{text}");
        }
    }
}
