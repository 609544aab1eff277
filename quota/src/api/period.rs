//! The times at which a booking or a raise is in force.

use admitd_core::k8s::text::Quoted;
use jiff::civil::{Date, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, Zoned};
use schemars::JsonSchema;
use serde::Deserialize;

/// The path of a field, and what is wrong with it.
pub type Fault = (String, String);

const DAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

/// Hours that come back every day, or on some days of the week.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["from", "until"]))]
pub struct Daily {
    /// The time of day at which the window opens, such as 20:00.
    from: String,
    /// The time of day at which it closes. One that is not later than from is on the next day.
    until: String,
    /// The days on which it opens, such as Mon. Default: all.
    days: Vec<String>,
    /// The time zone, such as Europe/Berlin. Default: UTC.
    time_zone: Option<String>,
}

/// A stretch of time, or the daily windows in one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Period {
    pub from: Timestamp,
    pub until: Timestamp,
    windows: Option<Windows>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Windows {
    opens: Time,
    closes: Time,
    days: Vec<Weekday>,
    zone: TimeZone,
}

/// Reads the value of `field`. A time without a zone is refused, since the writer's zone is not known.
pub fn instant(field: &str, text: &str) -> Result<Timestamp, Fault> {
    let zoned = || text.trim().parse::<Zoned>().map(|time| time.timestamp());
    zoned().or_else(|_| text.trim().parse()).map_err(|_| {
        let form = "write it like 2027-01-08T00:00:00Z, 2027-01-08 09:00+01:00 or 2027-01-08 09:00[Europe/Berlin]";
        (field.into(), format!("{} is no time with a zone; {form}", Quoted(text)))
    })
}

fn time_of_day(field: &str, text: &str) -> Result<Time, Fault> {
    match text.trim() {
        "24:00" => Ok(Time::midnight()),
        time => Time::strptime("%H:%M", time).map_err(|_| {
            let cause = format!("{} is no time of day; write it like 07:00 or 20:30", Quoted(text));
            (field.into(), cause)
        }),
    }
}

fn weekday(index: usize, text: &str) -> Result<Weekday, Fault> {
    let is_meant = |(day, _): &(&str, Weekday)| text.len() >= 3 && day.starts_with(&text.to_lowercase());
    let found = DAYS.into_iter().zip(Weekday::Monday.cycle_forward()).find(is_meant);
    found.map(|(_, day)| day).ok_or_else(|| {
        let cause = format!("{} is no day; list each, as in [Mon, Tue, Wed]", Quoted(text));
        (format!("daily.days[{index}]"), cause)
    })
}

impl Windows {
    fn of(daily: &Daily) -> Result<Self, Fault> {
        let zone = daily.time_zone.as_deref().unwrap_or("UTC");
        let days = daily.days.iter().enumerate().map(|(index, day)| weekday(index, day));
        Ok(Self {
            opens: time_of_day("daily.from", &daily.from)?,
            closes: time_of_day("daily.until", &daily.until)?,
            days: days.collect::<Result<_, _>>()?,
            zone: TimeZone::get(zone).map_err(|_| {
                let cause = format!("{} is no time zone; write it like Europe/Berlin", Quoted(zone));
                ("daily.timeZone".to_owned(), cause)
            })?,
        })
    }

    /// The window that opens on `date`. A time that daylight saving skips is taken an hour later, and one that it
    /// repeats is taken the first time.
    fn on(&self, date: Date) -> Option<(Timestamp, Timestamp)> {
        if !self.days.is_empty() && !self.days.contains(&date.weekday()) {
            return None;
        }
        let last_day = if self.closes > self.opens {
            date
        } else {
            date.tomorrow().ok()?
        };
        let at = |date: Date, time| self.zone.to_timestamp(date.to_datetime(time)).ok();
        Some((at(date, self.opens)?, at(last_day, self.closes)?))
    }
}

impl Period {
    /// The paths of a fault start at the fields of these names.
    pub fn new(from: Option<&str>, until: Option<&str>, daily: Option<&Daily>) -> Result<Self, Fault> {
        let period = Self {
            from: from.map_or(Ok(Timestamp::MIN), |text| instant("from", text))?,
            until: until.map_or(Ok(Timestamp::MAX), |text| instant("until", text))?,
            windows: daily.map(Windows::of).transpose()?,
        };
        if period.until <= period.from {
            return Err(("until".into(), "it is not after from; correct one of them".into()));
        }
        Ok(period)
    }

    /// The start and the end of the stretch that is in force at `time`, or else of the next.
    pub fn current_or_next(&self, time: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let earliest = time.max(self.from);
        let (from, until) = match &self.windows {
            None => (self.from, self.until),
            Some(windows) => {
                let yesterday = windows.zone.to_datetime(earliest).date().yesterday().ok()?;
                let dates = yesterday.series(Span::new().days(1)).take(DAYS.len() + 2);
                let (from, until) = dates
                    .filter_map(|date| windows.on(date))
                    .find(|(_, until)| *until > earliest)?;
                (from.max(self.from), until.min(self.until))
            }
        };
        (time < until && from < until).then_some((from, until))
    }

    pub fn has(&self, time: Timestamp) -> bool {
        self.current_or_next(time).is_some_and(|(from, _)| from <= time)
    }

    /// The first time after `time` at which the period starts or ends.
    pub fn next_change(&self, time: Timestamp) -> Option<Timestamp> {
        let (from, until) = self.current_or_next(time)?;
        Some(if from > time { from } else { until })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn daily(fields: Value) -> Result<Period, Fault> {
        Period::new(None, None, Some(&serde_json::from_value(fields).unwrap()))
    }

    #[track_caller]
    fn assert_next(period: &Period, after: &str, expected: [&str; 2]) {
        let [from, until] = expected.map(|time| time.parse().unwrap());
        assert_eq!(period.current_or_next(after.parse().unwrap()), Some((from, until)));
        let tick = jiff::SignedDuration::from_nanos(1);
        assert_eq!(
            [from - tick, from, until - tick, until].map(|time| period.has(time)),
            [false, true, true, false]
        );
    }

    #[test]
    fn a_night_follows_both_changes_of_daylight_saving() {
        let nights = daily(json!({"from": "20:00", "until": "7:00", "timeZone": "Europe/Berlin"})).unwrap();
        assert_next(&nights, "2027-03-27T12:00Z", ["2027-03-27T19:00Z", "2027-03-28T05:00Z"]);
        assert_next(&nights, "2027-03-28T12:00Z", ["2027-03-28T18:00Z", "2027-03-29T05:00Z"]);
        assert_next(&nights, "2027-10-31T03:00Z", ["2027-10-30T18:00Z", "2027-10-31T06:00Z"]);

        let in_the_change = daily(json!({"from": "02:30", "until": "05:00", "timeZone": "Europe/Berlin"})).unwrap();
        assert_next(
            &in_the_change,
            "2027-03-27T12:00Z",
            ["2027-03-28T01:30Z", "2027-03-28T03:00Z"],
        );
        assert_next(
            &in_the_change,
            "2027-10-30T12:00Z",
            ["2027-10-31T00:30Z", "2027-10-31T04:00Z"],
        );
    }

    #[test]
    fn days_are_those_on_which_the_window_opens() {
        let fridays = daily(json!({"from": "20:00", "until": "07:00", "days": ["FRIDAY"]})).unwrap();
        assert_next(
            &fridays,
            "2027-01-09T06:00Z",
            ["2027-01-08T20:00Z", "2027-01-09T07:00Z"],
        );
        assert_next(
            &fridays,
            "2027-01-09T07:00Z",
            ["2027-01-15T20:00Z", "2027-01-16T07:00Z"],
        );
    }

    #[test]
    fn times_are_read_as_people_type_them_or_the_form_is_shown() {
        for text in [
            "2027-01-08T08:00:00Z",
            "2027-01-08 08:00Z",
            "2027-01-08T09:00+01:00",
            "2027-01-08 09:00[Europe/Berlin]",
        ] {
            assert_eq!(
                instant("from", text),
                Ok("2027-01-08T08:00:00Z".parse().unwrap()),
                "{text}"
            );
        }
        for text in ["2027-01-08", "2027-01-08 08:00", "8.1.2027", ""] {
            assert!(instant("from", text).unwrap_err().1.contains("write it like"), "{text}");
        }
        for (fields, path) in [
            (json!({"from": "8pm", "until": "07:00"}), "daily.from"),
            (
                json!({"from": "20:00", "until": "24:00", "days": ["Mon-Fri"]}),
                "daily.days[0]",
            ),
            (
                json!({"from": "20:00", "until": "07:00", "timeZone": "Berlin"}),
                "daily.timeZone",
            ),
        ] {
            assert_eq!(daily(fields).unwrap_err().0, path);
        }
    }
}
