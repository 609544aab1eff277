//! GPU-hours and money, and the budgets that limit them. These types also generate the CRDs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;

use jiff::civil::Date;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::month::Month;

const MILLION: i64 = 1_000_000;
/// An hour in microseconds.
const HOUR: i128 = 3_600_000_000;
/// The part of a budget, in percent, from which growth gets a warning.
const NEARLY_SPENT: i128 = 80;

/// A number with six decimals, so that a sum does not depend on its order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Decimal {
    millionths: i64,
}

impl Decimal {
    pub const ONE: Self = Self { millionths: MILLION };

    /// The price of `microseconds`, if this number is the price of an hour.
    fn for_microseconds(self, microseconds: u128) -> Self {
        let microseconds = i128::try_from(microseconds).unwrap_or(i128::MAX);
        let millionths = i128::from(self.millionths)
            .saturating_mul(microseconds)
            .saturating_add(HOUR / 2)
            / HOUR;
        Self {
            millionths: millionths.try_into().unwrap_or(i64::MAX),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            millionths: self.millionths.saturating_add(other.millionths),
        }
    }

    /// The rounded product with `factor`.
    pub fn times(self, factor: Self) -> Self {
        let millionths = (i128::from(self.millionths) * i128::from(factor.millionths) + i128::from(MILLION / 2))
            / i128::from(MILLION);
        Self {
            millionths: millionths.try_into().unwrap_or(i64::MAX),
        }
    }

    pub fn from_millionths(millionths: u64) -> Self {
        Self {
            millionths: millionths.try_into().unwrap_or(i64::MAX),
        }
    }

    /// The number times a million.
    pub fn millionths(self) -> i64 {
        self.millionths
    }
}

impl From<f64> for Decimal {
    fn from(number: f64) -> Self {
        Self {
            millionths: (number * MILLION as f64).round() as i64,
        }
    }
}

impl From<Decimal> for f64 {
    fn from(number: Decimal) -> Self {
        number.millionths as f64 / MILLION as f64
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f64::from(*self).fmt(f)
    }
}

impl JsonSchema for Decimal {
    fn schema_name() -> Cow<'static, str> {
        "Decimal".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        f64::json_schema(generator)
    }
}

/// Metered time, and what it cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Metered {
    pub gpu_microseconds: u128,
    /// The part of that time which has no price, and so is not in the cost.
    pub unpriced_microseconds: u128,
    pub cost: Decimal,
    /// The part of the time in which the GPUs were known to be busy or idle.
    pub known_microseconds: u128,
    pub idle_microseconds: u128,
    pub idle_cost: Decimal,
}

impl Metered {
    /// `gpu_microseconds` at a price for each hour.
    pub fn at(hourly_cost: Option<Decimal>, gpu_microseconds: u128) -> Self {
        Self {
            gpu_microseconds,
            unpriced_microseconds: if hourly_cost.is_none() { gpu_microseconds } else { 0 },
            cost: hourly_cost.unwrap_or_default().for_microseconds(gpu_microseconds),
            ..Self::default()
        }
    }

    /// This use, of which the activity of `known` microseconds is known, and `idle` ones were idle.
    pub fn with_activity(self, hourly_cost: Option<Decimal>, known: u64, idle: u64) -> Self {
        // Time that was taken back is taken only from the total.
        let known_microseconds = self.gpu_microseconds.min(known.into());
        let idle_microseconds = known_microseconds.min(idle.into());
        Self {
            known_microseconds,
            idle_microseconds,
            idle_cost: hourly_cost.unwrap_or_default().for_microseconds(idle_microseconds),
            ..self
        }
    }

    pub fn idle_gpu_hours(self) -> Decimal {
        Decimal::ONE.for_microseconds(self.idle_microseconds)
    }

    /// The part of the time whose activity is known, rounded down.
    pub fn known_percent(self) -> u128 {
        (100 * self.known_microseconds)
            .checked_div(self.gpu_microseconds)
            .unwrap_or(0)
    }

    pub fn known_gpu_hours(self) -> Decimal {
        Decimal::ONE.for_microseconds(self.known_microseconds)
    }

    /// The same use in GPU-hours, as people count it.
    pub fn consumption(self) -> Consumption {
        Consumption {
            gpu_hours: Decimal::ONE.for_microseconds(self.gpu_microseconds),
            cost: self.cost,
        }
    }

    pub fn unpriced_gpu_hours(self) -> Decimal {
        Decimal::ONE.for_microseconds(self.unpriced_microseconds)
    }
}

impl AddAssign for Metered {
    fn add_assign(&mut self, other: Self) {
        self.known_microseconds += other.known_microseconds;
        self.idle_microseconds += other.idle_microseconds;
        self.idle_cost = self.idle_cost.plus(other.idle_cost);
        self.gpu_microseconds = self.gpu_microseconds.saturating_add(other.gpu_microseconds);
        self.unpriced_microseconds = self.unpriced_microseconds.saturating_add(other.unpriced_microseconds);
        self.cost.millionths = self.cost.millionths.saturating_add(other.cost.millionths);
    }
}

/// GPU-hours, and their cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Consumption {
    pub gpu_hours: Decimal,
    pub cost: Decimal,
}

/// The limits for a calendar month (UTC). Once either is reached, nothing may grow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MonthlyBudget {
    /// The number of GPUs times the hours for which Pods have them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_hours: Option<Decimal>,
    /// The GPU-hours times the hourlyCost of their models.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Decimal>,
}

/// How far a budget has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Ample,
    NearlySpent,
    Spent,
}

/// One number of a budget, and what has been used of it.
#[derive(Clone, Copy)]
pub struct BudgetLine {
    /// The name of the field in the budget.
    pub field: &'static str,
    pub limit: Decimal,
    pub spent: Decimal,
}

impl BudgetLine {
    pub fn level(self) -> Level {
        if self.spent >= self.limit {
            Level::Spent
        } else if i128::from(self.spent.millionths) * 100 >= i128::from(self.limit.millionths) * NEARLY_SPENT {
            Level::NearlySpent
        } else {
            Level::Ample
        }
    }
}

impl MonthlyBudget {
    /// Whether the budget limits nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The limits that the budget sets, each with what has been used of it.
    pub fn lines(self, consumption: Consumption) -> impl Iterator<Item = BudgetLine> {
        let both = [
            ("gpuHours", self.gpu_hours, consumption.gpu_hours),
            ("cost", self.cost, consumption.cost),
        ];
        both.into_iter()
            .filter_map(|(field, limit, spent)| limit.map(|limit| BudgetLine { field, limit, spent }))
    }

    /// The seconds until a limit is reached, at `hourly` for each hour. `None` if one has been, or none ever will be.
    pub fn seconds_left(self, consumption: Consumption, hourly: Consumption) -> Option<i64> {
        let seconds = |(line, rate): (BudgetLine, BudgetLine)| {
            let left = i128::from(line.limit.millionths) - i128::from(line.spent.millionths);
            i64::try_from((left * 3600).checked_div(rate.spent.millionths.into())?).ok()
        };
        let soonest = self
            .lines(consumption)
            .zip(self.lines(hourly))
            .filter_map(seconds)
            .min();
        soonest.filter(|_| self.level(consumption) < Level::Spent)
    }

    pub fn level(self, consumption: Consumption) -> Level {
        self.lines(consumption)
            .map(BudgetLine::level)
            .max()
            .unwrap_or(Level::Ample)
    }
}

/// The use that has been metered against the budget. The leader writes it, and every replica judges by it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BudgetStatus {
    /// The month that it is about.
    pub month: Month,
    /// The month's use. For a default quota, it is the most of any one namespace.
    #[serde(flatten)]
    pub consumption: Consumption,
    /// The namespaces that have used 80 % of a default quota's budget or more.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub near_limit: Vec<NamespaceConsumption>,
    /// The day of this month on which the budget runs out, if the Pods that run now go on. For a default quota, it is the
    /// first of any namespace.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub runs_out_on: Option<Date>,
}

/// One namespace's part of a month.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceConsumption {
    pub namespace: String,
    #[serde(flatten)]
    pub consumption: Consumption,
}

/// The price of an hour, by the name of the model.
pub type Prices = BTreeMap<String, Decimal>;
