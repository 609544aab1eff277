//! The report as HTML: the cost page of `admitd ui`, and the one file of `-o html`.

use std::cmp::Reverse;
use std::io::Write;

use admitd_quota::api::budget::Metered;
use anyhow::Result;
use jiff::Span;
use maud::{Markup, PreEscaped, html};

use super::Report;
use super::sums::{By, Sums};
use super::text::cost;
use crate::report::html::{Part, STYLE, bar, card, document, legend, table};

/// A page shows no more rows, so that it stays quick. The CSV has them all.
const ROWS_SHOWN: usize = 200;

/// `report` has the rows that were asked for, and `days` those by day.
pub(super) fn write(report: &Report, days: &Sums, out: &mut dyn Write) -> Result<()> {
    let head = html! {
        meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
        style { (PreEscaped(STYLE)) }
    };
    let body = html! { main { h1 { (title(report)) } (sections(report, days, html! {}, usize::MAX)) } };
    Ok(out.write_all(document(&title(report), head, body).as_bytes())?)
}

fn title(Report { history, .. }: &Report) -> String {
    format!("GPU cost from {} to {}", history.period.from, history.period.to)
}

/// The page below its heading. `choices` stands above the table.
pub(super) fn for_site(report: &Report, days: &Sums, choices: Markup) -> Markup {
    sections(report, days, choices, ROWS_SHOWN)
}

fn hours(metered: Metered) -> String {
    format!("{:.2}", metered.consumption().gpu_hours)
}

fn sections(report: &Report, days: &Sums, choices: Markup, most_rows: usize) -> Markup {
    let Report {
        sums,
        completeness,
        history,
    } = report;
    let notes = sums
        .unpriced_note()
        .into_iter()
        .chain(completeness.staleness())
        .chain(completeness.gap_notes());
    html! {
        @if sums.rows.is_empty() {
            section { h2 { "No GPU usage is recorded in these days" } p.quiet { "admitd meters each GPU Pod from the time at which it is bound to a Node." } }
        } @else {
            (cards(sums))
            (chart(days, report))
            section { h2 { "Where it went" } (choices) (rows(sums, most_rows)) }
        }
        @for note in notes.chain(history.warnings.iter().cloned()) { p.quiet { (note) } }
        @if let Some(through) = completeness.through() { p.quiet { "Counted through " (through) ". Days are in UTC." } }
    }
}

fn cards(sums: &Sums) -> Markup {
    let priced =
        |metered: &Metered, currency| cost(*metered).map_or("No price".into(), |cost| format!("{cost} {currency}"));
    html! {
        div.cards {
            @for (currency, total) in &sums.totals {
                (card("Cost", &priced(total, currency), html! { p { (hours(*total)) " GPU-hours" } }))
                @if let Some(forecast) = sums.forecasts.get(currency) {
                    (card("Forecast", &priced(forecast, currency), html! { p { (hours(*forecast)) " GPU-hours, if the Pods that run go on" } }))
                }
                @if total.known_microseconds > 0 {
                    @let more = html! { p { (format!("{:.2}", total.idle_gpu_hours())) " GPU-hours; activity is known for " (total.known_percent()) "\u{a0}% of the time" } };
                    (card("Idle", &format!("{:.2} {currency}", total.idle_cost), more))
                } @else {
                    (card("Idle", "Unknown", html! { p { "No GPU exporter was read" } }))
                }
            }
        }
    }
}

/// The size of `metered` in a picture, and that of its idle part. Costs compare only in one currency, with all priced.
fn sizes(metered: &Metered, sums: &Sums) -> (f64, f64) {
    match is_by_cost(sums) {
        true => (metered.cost.into(), metered.idle_cost.into()),
        false => (metered.consumption().gpu_hours.into(), metered.idle_gpu_hours().into()),
    }
}

fn is_by_cost(sums: &Sums) -> bool {
    sums.totals.len() == 1 && sums.grand_total().unpriced_microseconds == 0
}

fn chart(days: &Sums, Report { history, .. }: &Report) -> Markup {
    let period = history.period;
    let of_day = |day: String| {
        let rows = days
            .rows
            .range(vec![day.clone()]..)
            .take_while(|(values, _)| values[0] == day);
        let (all, idle) = rows
            .map(|(_, metered)| sizes(metered, days))
            .fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        (day, all, idle)
    };
    let dates = period
        .from
        .series(Span::new().days(1))
        .take_while(|day| *day <= period.to);
    let columns: Vec<_> = dates.map(|day| of_day(day.to_string())).collect();
    let highest = columns.iter().map(|(_, all, _)| *all).fold(f64::MIN_POSITIVE, f64::max);
    let unit = days
        .totals
        .keys()
        .next()
        .filter(|_| is_by_cost(days))
        .map_or("GPU-hours", String::as_str);
    let (width, percent) = (100.0 / columns.len() as f64, |number: f64| format!("{number:.2}%"));
    html! {
        section {
            h2 { "By day" }
            div.axis { "Highest: " (format!("{highest:.2} {unit}")) }
            svg.days role="img" aria-label="A column for each day. The table below has the numbers." {
                @for (index, (day, all, idle)) in columns.iter().enumerate().filter(|(_, (_, all, _))| *all > 0.0) {
                    g {
                        title { (format!("{day}: {all:.2} {unit}, of which {idle:.2} idle")) }
                        @for (part, height) in [(Part::Regular, all), (Part::Idle, idle)] {
                            rect x=(percent(width * (index as f64 + 0.12))) width=(percent(width * 0.76))
                                y=(percent(100.0 - 100.0 * all / highest)) height=(percent(100.0 * height / highest)) fill=(part.fill()) {}
                        }
                    }
                }
            }
            div.axis { span { (period.from) } span { (period.to) } }
            (legend(&[(Some(Part::Regular), "Busy or unknown"), (Some(Part::Idle), "Idle")]))
            details #days { summary { "The days as a table" } (rows(days, usize::MAX)) }
        }
    }
}

fn rows(sums: &Sums, most: usize) -> Markup {
    let mut rows: Vec<_> = sums.rows.iter().collect();
    let largest = rows
        .iter()
        .map(|(_, metered)| sizes(metered, sums).0)
        .fold(0.0, f64::max);
    if sums.by.first() != Some(&By::Day) {
        rows.sort_by_key(|(_, metered)| Reverse((is_by_cost(sums).then_some(metered.cost), metered.gpu_microseconds)));
    }
    let keys: Vec<String> = sums.by.iter().map(By::title).collect();
    let titles: Vec<&str> = keys
        .iter()
        .map(String::as_str)
        .chain(["#Cost", "#GPU-hours", "#Idle cost", "#Idle hours", "Share"])
        .collect();
    let figures = |metered: &Metered| {
        let if_known = |figure| {
            if metered.known_microseconds > 0 {
                format!("{figure:.2}")
            } else {
                "–".into()
            }
        };
        let cells = [
            cost(*metered).unwrap_or("–".into()),
            hours(*metered),
            if_known(metered.idle_cost),
            if_known(metered.idle_gpu_hours()),
        ];
        html! { @for cell in cells { td.number { (cell) } } }
    };
    let body = html! {
        @for (values, metered) in rows.iter().take(most) {
            @let (all, idle) = sizes(metered, sums);
            tr {
                @for value in *values { th scope="row" { @if value.is_empty() { "–" } @else { (value) } } }
                (figures(metered))
                td { (bar(&[(Part::Regular, all - idle), (Part::Idle, idle)], largest, &format!("{all:.2}, of which {idle:.2} idle"))) }
            }
        }
        @for (currency, total) in &sums.totals {
            tr.total { th scope="row" colspan=(keys.len()) { "Total in " (currency) } (figures(total)) td {} }
        }
    };
    html! {
        (table("Cost", &titles, body))
        @if rows.len() > most { p.quiet { "These are the largest " (most) " of " (rows.len()) " rows. The CSV has them all." } }
        @if sums.by.contains(&By::Quota) { p.quiet { "Use is in the row of each quota that covered it, and in the total once." } }
    }
}
