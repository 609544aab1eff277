//! GPU time for each day of a month, stored as seconds in one string such as `86400,0,12.5`.

use serde::{Deserialize, Serialize};

use crate::api::budget::{Decimal, Metered};

const SECOND: u64 = 1_000_000;
const DECIMALS: usize = 6;

/// GPU-microseconds for each day. As one string, they cost the API server and every reader far less than a list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Days(Vec<u64>);

impl Days {
    /// The days that have some time, by their index from 0.
    pub fn iter(&self) -> impl Iterator<Item = (usize, u64)> {
        self.0.iter().copied().enumerate().filter(|(_, time)| *time > 0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn on(&self, day: usize) -> u64 {
        self.0.get(day).copied().unwrap_or(0)
    }

    pub fn add_all(&mut self, other: &Self) {
        other.iter().for_each(|(day, microseconds)| self.add(day, microseconds));
    }

    pub(super) fn days(&self) -> usize {
        self.0.len()
    }

    pub fn total(&self) -> u64 {
        self.0.iter().fold(0, |sum, time| sum.saturating_add(*time))
    }

    /// The total at `hourly_cost`. Each day's cost is rounded by itself, so that sums agree however they are grouped.
    pub fn at(&self, hourly_cost: Option<Decimal>) -> Metered {
        let mut total = Metered::default();
        for (_, microseconds) in self.iter() {
            total += Metered::at(hourly_cost, microseconds.into());
        }
        total
    }

    pub fn add(&mut self, day: usize, microseconds: u64) {
        self.0.resize(self.0.len().max(day + 1), 0);
        self.0[day] = self.0[day].saturating_add(microseconds);
    }

    /// Takes as many of `microseconds` as the day has, and returns how many that was.
    pub fn take(&mut self, day: usize, microseconds: u64) -> u64 {
        let Some(own) = self.0.get_mut(day) else { return 0 };
        let taken = microseconds.min(*own);
        *own -= taken;
        taken
    }
}

/// The microseconds in `12` or `12.5`. A float would lose some of a large number.
fn parse(seconds: &str) -> Option<u64> {
    let (whole, decimals) = seconds.split_once('.').unwrap_or((seconds, "0"));
    let scale = 10_u64.pow(DECIMALS.checked_sub(decimals.len())? as u32);
    let whole = whole.parse::<u64>().ok()?.saturating_mul(SECOND);
    Some(whole.saturating_add(decimals.parse::<u64>().ok()? * scale))
}

fn show(microseconds: u64) -> String {
    match (microseconds / SECOND, microseconds % SECOND) {
        (whole, 0) => whole.to_string(),
        (whole, rest) => format!("{whole}.{rest:0DECIMALS$}").trim_end_matches('0').into(),
    }
}

impl TryFrom<String> for Days {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let days: Option<_> = text.split(',').map(parse).collect();
        days.map(Self)
            .ok_or("expected numbers of up to six decimals, with commas between them")
    }
}

impl From<Days> for String {
    fn from(mut days: Days) -> Self {
        days.0.resize(days.0.len().max(1), 0);
        let numbers: Vec<String> = days.0.into_iter().map(show).collect();
        numbers.join(",")
    }
}
