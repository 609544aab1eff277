//! The days that a report is about, as people type them.

use admitd_webhooks::quota::calendar::{Month, day_of};
use anyhow::{Result, ensure};
use jiff::Timestamp;
use jiff::civil::Date;

/// From the first day to the last, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub from: Date,
    pub to: Date,
}

impl Period {
    /// Without `from`, it starts with the month of `to`. Without `to`, it ends today. Without any, it is this month.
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

    pub fn months(self) -> [Month; 2] {
        [self.from, self.to].map(Month::of)
    }
}

fn today() -> Date {
    day_of(Timestamp::now())
}

/// The numbers of `2026-12-01`, `2026/12/1` or `20261201`. The year must lead: `01/02/2026` has two meanings.
fn numbers(text: &str) -> Option<(i16, Vec<i8>)> {
    let (year, rest) = text.split_at_checked(4)?;
    let parts: Vec<&str> = match rest.strip_prefix(['-', '/', '.']) {
        Some(parts) => parts.split(['-', '/', '.']).collect(),
        None if rest.len() % 2 == 0 => (0..rest.len())
            .step_by(2)
            .map(|at| rest.get(at..at + 2))
            .collect::<Option<_>>()?,
        None => return None,
    };
    let parts: Option<_> = parts.into_iter().map(|part| part.parse().ok()).collect();
    Some((year.parse().ok().filter(|year| (1970..9999).contains(year))?, parts?))
}

pub fn parse_day(text: &str) -> Result<Date, String> {
    const FORM: &str = "write a day like 2026-12-01, or today or yesterday";
    let text = text.trim().to_lowercase();
    match (text.as_str(), numbers(&text)) {
        ("today", _) => Ok(today()),
        ("yesterday", _) => today().yesterday().map_err(|_| FORM.into()),
        (_, Some((year, parts))) if parts.len() == 2 => {
            Date::new(year, parts[0], parts[1]).map_err(|_| format!("there is no such day; {FORM}"))
        }
        _ => Err(FORM.into()),
    }
}

pub fn parse_month(text: &str) -> Result<Month, &'static str> {
    const FORM: &str = "write a month like 2026-12, or this or last";
    let text = text.trim().to_lowercase();
    match (text.as_str(), numbers(&text)) {
        ("this", _) => Ok(Month::of(today())),
        ("last", _) => Ok(Month::of(today()).plus(-1)),
        (_, Some((year, parts))) if parts.len() == 1 => Date::new(year, parts[0], 1).map(Month::of).map_err(|_| FORM),
        _ => Err(FORM),
    }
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
            assert!(parse_day(text).unwrap_err().starts_with("write a day like"), "{text}");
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
