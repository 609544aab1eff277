//! Measures and budgets in the cells of a table.

use admitd_core::k8s::text::{counted, listed, one_line};
use admitd_quota::amount::{Measure, in_gib};
use admitd_quota::api::budget::BudgetLine;
use admitd_quota::api::cluster_gpu_quota::{Amounts, Scheduled};
use jiff::Timestamp;
use jiff::civil::Date;

use crate::report::bar::bar;

/// `gpus`, `memory` or `h100`.
pub fn label(measure: &Measure) -> String {
    match measure {
        Measure::Model(name) => name.to_string(),
        other => other.to_string(),
    }
}

/// `8`, `640Gi`, or `-` for none.
pub fn figure(measure: &Measure, number: Option<&u64>) -> String {
    match (measure, number) {
        (_, None) => "-".into(),
        (Measure::Memory, Some(&bytes)) => format!("{}Gi", in_gib(bytes)),
        (_, Some(number)) => number.to_string(),
    }
}

/// The sentence under a table for a budget that will not last the month.
pub fn budget_forecast(quota: &str, day: Date) -> String {
    format!(
        "At the present rate, the budget of {} runs out on {day}.",
        one_line(quota)
    )
}

/// The cells of a budget's row: its name, what is spent, the limit, a bar, and what is left.
pub fn budget_cells(line: BudgetLine) -> [String; 5] {
    let BudgetLine {
        field, limit, spent, ..
    } = line;
    [
        format!("{field}/month"),
        format!("{spent:.1}"),
        limit.to_string(),
        bar(spent.millionths().unsigned_abs(), 0, limit.millionths().unsigned_abs()),
        format!("{:.1}", (f64::from(limit) - f64::from(spent)).max(0.0)),
    ]
}

/// `research: preemptible work runs on 8 GPUs, with 4 more to spare`.
pub(super) fn borrowing(quota: &str, borrowed: i64, spare: &Amounts) -> String {
    let spare = spare
        .gpus
        .map(|gpus| format!(", with {gpus} more to spare"))
        .unwrap_or_default();
    format!(
        "{}: preemptible work runs on {}{spare}",
        one_line(quota),
        counted(borrowed.unsigned_abs(), "GPU")
    )
}

/// `vision: a booking of 16 gpus, 16 h100 runs from 2027-02-01T08:00:00Z until 2027-02-08T08:00:00Z (paper deadline).`
pub(super) fn schedule_line(quota: &str, scheduled: &Scheduled) -> String {
    let Scheduled {
        r#type,
        amounts,
        from,
        until,
        reason,
    } = scheduled;
    let amounts = amounts.by_measure();
    let amounts = listed(
        amounts
            .iter()
            .map(|(measure, number)| format!("{} {}", figure(measure, Some(number)), label(measure))),
    );
    let from = from
        .as_ref()
        .map_or("is in force".into(), |from| format!("runs from {from}"));
    one_line(&format!(
        "{quota}: a {type} of {amounts} {from} until {until} ({reason})."
    ))
    .into()
}

/// The time from `since` to `now`, as kubectl shows an age: `45s`, `12m`, `5h` or `21d`.
pub fn age(since: Timestamp, now: Timestamp) -> String {
    match now.duration_since(since).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
