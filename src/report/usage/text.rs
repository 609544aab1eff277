//! The report as a table, with what it lacks and what is to come below.

use std::cmp::Reverse;
use std::io::{self, Write};

use admitd_core::k8s::text::one_line;
use admitd_quota::amount::capped;
use admitd_quota::api::budget::Metered;

use super::Report;
use super::sums::{By, Sums};
use crate::report::bar::bar;
use crate::report::quota::figures::budget_forecast;
use crate::report::table::write_rows;

pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let Report {
        sums,
        completeness,
        history,
    } = report;
    let days = format!("from {} to {} (UTC)", history.period.from, history.period.to);
    if sums.rows.is_empty() {
        writeln!(out, "No GPU usage is recorded {days}.")?;
    } else {
        writeln!(out, "GPU usage {days}\n")?;
        write_rows(table(sums), out)?;
    }
    if sums.by.contains(&By::Quota) && !sums.rows.is_empty() {
        writeln!(
            out,
            "\nUse is in the row of each quota that covered it, and in the total once."
        )?;
    }
    match sums.grand_total() {
        all if all.known_microseconds > 0 => {
            writeln!(out, "Activity is known for {} % of the time.", all.known_percent())?
        }
        all if all.gpu_microseconds > 0 => writeln!(out, "Activity is unknown, since no GPU exporter was read.")?,
        _ => {}
    }
    if let Some(note) = sums.unpriced_note() {
        writeln!(out, "Unpriced: {}", one_line(&note))?;
    }
    for note in completeness.gap_notes() {
        writeln!(out, "Gap: {}", one_line(&note))?;
    }
    if let Some(through) = completeness.through() {
        writeln!(out, "Counted through {through}.")?;
    }
    for (currency, metered) in &sums.forecasts {
        let hours = metered.consumption().gpu_hours;
        let cost = cost(*metered).map(|cost| format!(", costing {cost} {}", one_line(currency)));
        let (cost, day) = (cost.unwrap_or_default(), history.period.to);
        writeln!(
            out,
            "Forecast: {hours:.2} GPU-hours by the end of {day}{cost}, if the Pods that run now go on."
        )?;
    }
    for ((cluster, quota), day) in &history.budgets {
        let place = if cluster.is_empty() {
            String::new()
        } else {
            format!(" in {cluster}")
        };
        writeln!(out, "{}", budget_forecast(&format!("{quota}{place}"), *day))?;
    }
    Ok(())
}

/// `None` if no part of the time has a price.
pub(super) fn cost(metered: Metered) -> Option<String> {
    (metered.unpriced_microseconds < metered.gpu_microseconds).then(|| format!("{:.2}", metered.cost))
}

/// The largest first, unless days lead.
fn table(sums: &Sums) -> Vec<Vec<String>> {
    let has_unpriced = sums.grand_total().unpriced_microseconds > 0;
    let has_activity = sums.grand_total().known_microseconds > 0;
    let aligned = |cells: [String; 5]| {
        let shown = cells
            .into_iter()
            .zip([true, true, has_unpriced, has_activity, has_activity]);
        shown
            .filter(|(_, is_shown)| *is_shown)
            .map(|(cell, _)| format!("{cell:>10}"))
    };
    let figures = |metered: Metered| {
        let if_known = |figure| {
            if metered.known_microseconds > 0 {
                format!("{figure:.2}")
            } else {
                "-".into()
            }
        };
        aligned([
            format!("{:.2}", metered.consumption().gpu_hours),
            cost(metered).unwrap_or("-".into()),
            format!("{:.2}", metered.unpriced_gpu_hours()),
            if_known(metered.idle_gpu_hours()),
            if_known(metered.idle_cost),
        ])
    };
    let mut rows: Vec<_> = sums.rows.iter().collect();
    if sums.by.first() != Some(&By::Day) {
        rows.sort_by_key(|(_, metered)| Reverse(metered.gpu_microseconds));
    }
    let milliseconds = |metered: &Metered| capped(metered.gpu_microseconds / 1000);
    let largest = sums.rows.values().map(milliseconds).max().unwrap_or(0);

    let is_by_currency = sums.by.contains(&By::Currency);
    let currency = sums.totals.keys().next().filter(|_| !is_by_currency);
    let cost_title = currency.map_or("COST".into(), |currency| format!("COST {currency}"));
    let mut header: Vec<String> = sums.by.iter().map(|by| by.to_string().to_uppercase()).collect();
    header.extend(aligned([
        "GPU-HOURS".into(),
        cost_title,
        "UNPRICED H".into(),
        "IDLE H".into(),
        "IDLE COST".into(),
    ]));
    let mut table = vec![header];
    for (values, metered) in rows {
        let shown = |value: &String| if value.is_empty() { "-".into() } else { value.clone() };
        let mut row: Vec<String> = values.iter().map(shown).collect();
        row.extend(figures(*metered));
        row.push(bar(milliseconds(metered), 0, largest));
        table.push(row);
    }
    for (currency, metered) in &sums.totals {
        let mut total = vec!["total".to_owned()];
        total.resize(sums.by.len() - usize::from(is_by_currency), String::new());
        total.extend(is_by_currency.then(|| currency.clone()));
        total.extend(figures(*metered));
        table.push(total);
    }
    table
}
