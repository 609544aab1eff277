//! ClusterGPUQuotas, each under its parent, with a row for each measure.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use admitd_core::k8s::text::counted;
use admitd_quota::amount::Measure;
use admitd_quota::api::budget::BudgetLine;
use admitd_quota::api::cluster_gpu_quota::{Amounts, QuotaMode};
use admitd_quota::report::overview::ClusterQuotaUsage;

use super::figures::{borrowing, budget_cells, budget_forecast, figure, label, schedule_line};
use super::list_of;
use crate::report::bar::bar;
use crate::report::table::write_table;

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

pub(super) fn write(quotas: &[ClusterQuotaUsage], out: &mut dyn Write) -> io::Result<()> {
    let mut by_parent = ByParent::new();
    for quota in quotas {
        by_parent.entry(quota.parent.as_deref()).or_default().push(quota);
    }
    let mut rows = Vec::new();
    for root in by_parent.get(&None).into_iter().flatten() {
        add_rows(root, "", "", &by_parent, &mut rows);
    }
    write_table(HEADER, rows.into_iter(), out)?;
    for quota in quotas {
        if let Some(day) = quota.budget_runs_out_on {
            writeln!(out, "{}", budget_forecast(&quota.name, day))?;
        }
        let borrowed = quota.status.preemptible.gpus.unwrap_or(0);
        let preemptions = quota.preemptions.preemptions.unwrap_or(0);
        if borrowed > 0 || preemptions > 0 {
            let preemptions = counted(preemptions.unsigned_abs(), "preemption");
            writeln!(
                out,
                "{}; {preemptions} so far.",
                borrowing(&quota.name, borrowed, &quota.status.spare)
            )?;
        }
        for scheduled in &quota.status.schedule {
            writeln!(out, "{}", schedule_line(&quota.name, scheduled))?;
        }
    }
    Ok(())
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

/// Adds the rows of a quota and its descendants. `branch` comes before its name, and `indent` before all below that.
fn add_rows(quota: &ClusterQuotaUsage, branch: &str, indent: &str, by_parent: &ByParent, rows: &mut Vec<Row>) {
    let children = by_parent.get(&Some(quota.name.as_str())).map_or(&[][..], Vec::as_slice);
    let of_measures = measures(quota).into_iter().map(|measure| row(quota, &measure));
    let of_budget = quota.budget.lines(quota.spent).map(budget_row);
    for (index, mut row) in of_measures.chain(of_budget).enumerate() {
        if index == 0 {
            row[0] = format!("{branch}{}", title(quota));
            // A parent's largest are its children's.
            if children.is_empty() {
                row[HEADER.len() - 1] = list_of(&quota.largest_consumers);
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
        add_rows(
            child,
            &format!("{indent}{branch}"),
            &format!("{indent}{line}"),
            by_parent,
            rows,
        );
    }
}

fn title(quota: &ClusterQuotaUsage) -> String {
    let default = if quota.default { " (default)" } else { "" };
    let mode = if quota.mode == QuotaMode::Warn { " (warn)" } else { "" };
    format!("{}{default}{mode}", quota.name)
}

fn measures(quota: &ClusterQuotaUsage) -> BTreeSet<Measure> {
    let limited = quota.status.limits.by_measure().into_keys();
    limited
        .chain(quota.status.guaranteed.by_measure().into_keys())
        .chain([Measure::Gpus])
        .collect()
}

fn row(quota: &ClusterQuotaUsage, measure: &Measure) -> Row {
    let number = |amounts: &Amounts| amounts.by_measure().remove(measure);
    let shown = |amounts: &Amounts| figure(measure, number(amounts).as_ref());
    let used = number(&quota.status.used).unwrap_or(0);
    let reserved = number(&quota.reserved).unwrap_or(0);
    [
        String::new(),
        label(measure),
        figure(measure, Some(&used)),
        shown(&quota.status.limits),
        number(&quota.status.limits)
            .map(|limit| bar(used, reserved, limit))
            .unwrap_or_default(),
        figure(measure, Some(&number(&quota.status.running).unwrap_or(0))),
        shown(&quota.status.guaranteed),
        shown(&quota.status.available),
        String::new(),
    ]
}
