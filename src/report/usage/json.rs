//! The report as JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};

use admitd_core::k8s::text::listed;
use admitd_quota::api::budget::{Decimal, Metered};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Serialize, Serializer};

use super::Report;
use super::completeness::PlacedGap;
use super::sums::By;
use crate::report::output::write_json;

#[derive(Serialize)]
struct Json<'a> {
    from: Date,
    to: Date,
    currency: String,
    rows: Vec<Row<'a>>,
    total: Figures,
    totals: BTreeMap<&'a str, Figures>,
    forecasts: BTreeMap<&'a str, Figures>,
    activity_known_percent: u128,
    budgets: Vec<Budget<'a>>,
    through: Option<Timestamp>,
    gaps: &'a [PlacedGap],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Figures {
    gpu_hours: Decimal,
    /// `None` in a total over several currencies.
    cost: Option<Decimal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unpriced_gpu_hours: Option<Decimal>,
    #[serde(flatten)]
    activity: Option<Activity>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Activity {
    idle_gpu_hours: Decimal,
    /// `None` in a total over several currencies.
    idle_cost: Option<Decimal>,
    activity_known_gpu_hours: Decimal,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    keys: Keys<'a>,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Budget<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    cluster: &'a str,
    quota: &'a str,
    runs_out_on: Date,
}

struct Keys<'a> {
    by: &'a [By],
    values: &'a [String],
}

impl Serialize for Keys<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.by.iter().map(By::to_string).zip(self.values))
    }
}

pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let Report {
        sums,
        completeness,
        history,
    } = report;
    let all = sums.grand_total();
    let figures = |metered: &Metered| Figures {
        gpu_hours: metered.consumption().gpu_hours,
        cost: Some(metered.cost),
        unpriced_gpu_hours: (all.unpriced_microseconds > 0).then(|| metered.unpriced_gpu_hours()),
        activity: (all.known_microseconds > 0).then(|| Activity {
            idle_gpu_hours: metered.idle_gpu_hours(),
            idle_cost: Some(metered.idle_cost),
            activity_known_gpu_hours: metered.known_gpu_hours(),
        }),
    };
    let rows = sums.rows.iter().map(|(values, metered)| Row {
        keys: Keys { by: &sums.by, values },
        figures: figures(metered),
    });
    let budgets = history.budgets.iter().map(|((cluster, quota), day)| Budget {
        cluster,
        quota,
        runs_out_on: *day,
    });
    let [totals, forecasts] = [&sums.totals, &sums.forecasts].map(|by_currency| {
        let named = by_currency
            .iter()
            .map(|(currency, sum)| (currency.as_str(), figures(sum)));
        named.collect()
    });
    let mut total = figures(&all);
    if sums.totals.len() > 1 {
        total.cost = None;
        total.activity.iter_mut().for_each(|activity| activity.idle_cost = None);
    }
    let json = Json {
        from: history.period.from,
        to: history.period.to,
        currency: listed(&sums.currencies),
        rows: rows.collect(),
        total,
        activity_known_percent: all.known_percent(),
        totals,
        forecasts,
        budgets: budgets.collect(),
        through: completeness.through(),
        gaps: &completeness.gaps,
    };
    write_json(&json, out)
}
