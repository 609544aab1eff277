//! The tables that both the overview and a team's page have.

use admitd_quota::amount::Measure;
use admitd_quota::api::applied_gpu_quota::WaitingPods;
use admitd_quota::api::cluster_gpu_quota::{Amounts, Scheduled};
use jiff::Timestamp;
use maud::{Markup, html};

use super::layout::team_link;
use crate::report::html::table;
use crate::report::quota::figures::age;

const SCHEDULED_SHOWN: usize = 50;

pub fn title_of(measure: &Measure) -> String {
    match measure {
        Measure::Gpus => "All GPUs".into(),
        Measure::Memory => "GPU memory".into(),
        Measure::Model(name) => name.to_string(),
    }
}

/// `jobs.batch/sweep` as its name, with its kind after it.
pub fn workload_name(workload: &str) -> Markup {
    let (resource, name) = workload.split_once('/').unwrap_or_default();
    html! { (name) span.tag title=(resource) { (resource.split('.').next().unwrap_or_default()) } }
}

/// `16 GPUs, 16 h100`.
fn in_words(amounts: &Amounts) -> String {
    let words = amounts
        .by_measure()
        .into_iter()
        .map(|(measure, number)| match &measure {
            Measure::Gpus => format!("{number} GPUs"),
            Measure::Memory => measure.figure(number),
            Measure::Model(name) => format!("{number} {name}"),
        });
    words.collect::<Vec<_>>().join(", ")
}

/// The workloads that wait, each with its namespace. With a `cluster`, that has a column.
pub fn waiting(all: &[(&str, &WaitingPods)], cluster: Option<&str>) -> Markup {
    let cause = |own: &WaitingPods| match own.reason.as_str() {
        "" => "Its turn".into(),
        "no-spare-gpus" => format!("Spare GPUs in {}", own.quota),
        "preemption" => format!("Borrowed GPUs to come back to {}", own.quota),
        reason => format!("Room in {} ({reason})", own.quota),
    };
    let body = html! {
        @for (namespace, own) in all {
            tr {
                th scope="row" { (workload_name(&format!("{}/{}", own.workload.resource, own.workload.name))) }
                @if let Some(cluster) = cluster { td { (team_link(cluster, namespace)) } }
                td { (cause(own)) }
                td.number { (own.workload.charge.gpus.unwrap_or(0)) }
                td.number { (own.since.parse().map_or("–".into(), |since| age(since, Timestamp::now()))) }
            }
        }
    };
    let mut titles = vec!["Workload", "Namespace", "Waits for", "#GPUs", "#Has waited"];
    titles.retain(|title| cluster.is_some() || *title != "Namespace");
    html! { @if !all.is_empty() { section { h2 { "Waiting" } (table("Waiting workloads", &titles, body)) } } }
}

/// The bookings and raises of each quota, the soonest first.
pub fn schedule<'a>(quotas: impl Iterator<Item = (&'a str, &'a [Scheduled])>) -> Markup {
    let mut all: Vec<_> = quotas
        .flat_map(|(name, all)| all.iter().map(move |own| (name, own)))
        .collect();
    all.sort_by_key(|(_, own)| &own.from);
    let time = |text: &str| {
        text.parse::<Timestamp>()
            .map_or(text.into(), |time| time.strftime("%a %Y-%m-%d %H:%M").to_string())
    };
    let body = html! {
        @for (quota, own) in all.iter().take(SCHEDULED_SHOWN) {
            tr {
                th scope="row" { (quota) span.tag { (own.r#type) } }
                td { (in_words(&own.amounts)) }
                td { (own.from.as_deref().map_or("In force".into(), time)) }
                td { (time(&own.until)) }
                td { (own.reason) }
            }
        }
    };
    html! {
        @if !all.is_empty() {
            section { h2 { "Bookings and raises" } (table("Bookings and raises", &["Quota", "Adds", "From (UTC)", "Until (UTC)", "Reason"], body)) }
        }
    }
}
