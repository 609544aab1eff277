//! ClusterGPUQuotas, each under its parent, with a row for each measure.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use admitd_webhooks::quota::amount::{ByMeasure, Measure};
use admitd_webhooks::quota::cluster_quota::{Amounts, ClusterQuotaStatus, QuotaMode};
use admitd_webhooks::quota::spend::{BudgetLine, MonthlyBudget, Spend};
use admitd_webhooks::quota::usage::Summary;
use serde::Serialize;

use super::figures::{budget_cells, figure, label};
use super::{Consumer, list_of};
use crate::check::bar::bar;
use crate::check::table::write_table;

const HEADER: [&str; 9] = [
    "QUOTA",
    "MEASURE",
    "USED",
    "LIMIT",
    "USE",
    "RUNNING",
    "GUARANTEED",
    "AVAILABLE",
    "LARGEST",
];

type Row = [String; HEADER.len()];
type ByParent<'a> = BTreeMap<Option<&'a str>, Vec<&'a ClusterQuotaUsage>>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ClusterQuotaUsage {
    name: String,
    parent: Option<String>,
    default: bool,
    mode: QuotaMode,
    #[serde(flatten)]
    status: ClusterQuotaStatus,
    guaranteed: Amounts,
    reserved: Amounts,
    budget: MonthlyBudget,
    spent: Spend,
    largest_consumers: Vec<Consumer>,
}

pub(super) fn write(quotas: &[ClusterQuotaUsage], out: &mut dyn Write) -> io::Result<()> {
    let mut by_parent = ByParent::new();
    for quota in quotas {
        by_parent.entry(quota.parent.as_deref()).or_default().push(quota);
    }
    let mut rows = Vec::new();
    for root in by_parent.get(&None).into_iter().flatten() {
        root.add_rows("", "", &by_parent, &mut rows);
    }
    write_table(HEADER, rows.into_iter(), out)
}

fn budget_row(line: BudgetLine) -> Row {
    let [name, spent, limit, bar, left] = budget_cells(line);
    let none = || "-".to_owned();
    [
        String::new(),
        name,
        spent,
        limit,
        bar,
        none(),
        none(),
        left,
        String::new(),
    ]
}

impl ClusterQuotaUsage {
    pub fn new(summary: &Summary, reserved: &ByMeasure, largest_consumers: Vec<Consumer>) -> Self {
        Self {
            name: summary.key.name.clone(),
            parent: summary.parent.clone(),
            default: summary.is_default,
            mode: summary.mode,
            status: summary.status(),
            guaranteed: Amounts::from(&summary.guaranteed),
            reserved: Amounts::from(reserved),
            budget: summary.budget,
            spent: summary.spent,
            largest_consumers,
        }
    }

    /// Its own rows and those of its descendants. `branch` comes before its name, and `indent` before all below that.
    fn add_rows(&self, branch: &str, indent: &str, by_parent: &ByParent, rows: &mut Vec<Row>) {
        let children = by_parent.get(&Some(self.name.as_str())).map_or(&[][..], Vec::as_slice);
        let of_measures = self.measures().into_iter().map(|measure| self.row(&measure));
        let of_budget = self.budget.lines(self.spent).map(budget_row);
        for (index, mut row) in of_measures.chain(of_budget).enumerate() {
            if index == 0 {
                row[0] = format!("{branch}{}", self.title());
                // A parent's largest are its children's.
                if children.is_empty() {
                    row[HEADER.len() - 1] = list_of(&self.largest_consumers);
                }
            } else {
                row[0] = format!("{indent}{}", if children.is_empty() { "" } else { "│" });
            }
            rows.push(row);
        }
        for (index, child) in children.iter().enumerate() {
            let (branch, line) = if index + 1 == children.len() {
                ("└ ", "  ")
            } else {
                ("├ ", "│ ")
            };
            child.add_rows(
                &format!("{indent}{branch}"),
                &format!("{indent}{line}"),
                by_parent,
                rows,
            );
        }
    }

    fn title(&self) -> String {
        let default = if self.default { " (default)" } else { "" };
        let mode = if self.mode == QuotaMode::Warn { " (warn)" } else { "" };
        format!("{}{default}{mode}", self.name)
    }

    fn measures(&self) -> BTreeSet<Measure> {
        let limited = self.status.limits.by_measure().into_keys();
        limited
            .chain(self.guaranteed.by_measure().into_keys())
            .chain([Measure::Gpus])
            .collect()
    }

    fn row(&self, measure: &Measure) -> Row {
        let number = |amounts: &Amounts| amounts.by_measure().remove(measure);
        let shown = |amounts: &Amounts| figure(measure, number(amounts).as_ref());
        let used = number(&self.status.used).unwrap_or(0);
        let reserved = number(&self.reserved).unwrap_or(0);
        [
            String::new(),
            label(measure),
            figure(measure, Some(&used)),
            shown(&self.status.limits),
            number(&self.status.limits)
                .map(|limit| bar(used, reserved, limit))
                .unwrap_or_default(),
            figure(measure, Some(&number(&self.status.running).unwrap_or(0))),
            shown(&self.guaranteed),
            shown(&self.status.available),
            String::new(),
        ]
    }
}
