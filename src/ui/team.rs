//! The page of one namespace: what it may still start, who holds its GPUs, its budgets and its last denials.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use admitd_core::k8s::names::is_dns_label;
use admitd_quota::amount::Measure;
use admitd_quota::api::applied_gpu_quota::{AppliedStatus, AppliedWorkload};
use admitd_quota::api::cluster_gpu_quota::QuotaMode;
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;
use tokio::time::timeout;

use super::Site;
use super::followed::Followed;
use super::layout::{self, Choice, TEAM};
use super::quotas::name_of;
use super::tables::{self, title_of};
use crate::kube::event::EVENTS;
use crate::kube::{Collection, decode};
use crate::report::clusters::Access;
use crate::report::html::{Part, bar, card, table};
use crate::report::quota::figures::age;

const DENIALS_SHOWN: usize = 3;
const EVENTS_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Denial {
    last_timestamp: Timestamp,
    message: String,
}

pub async fn page(site: &Site, choice: &Choice) -> String {
    let namespace = site.namespace.as_deref().unwrap_or(choice.namespace.trim());
    let chosen = site
        .clusters
        .iter()
        .filter(|own| choice.cluster.is_empty() || own.name() == choice.cluster);
    let mut parts = Vec::new();
    for cluster in chosen {
        let denials = denials(cluster, namespace).await;
        let statuses = cluster.read();
        let applied: Vec<&AppliedStatus> = statuses.applied_in(namespace).collect();
        parts.push(html! {
            @if site.clusters.len() > 1 { h2.cluster { "Cluster " (cluster.name()) } }
            (of_namespace(&applied, namespace))
            (last_denials(denials))
        });
    }
    layout::page(
        site,
        TEAM,
        &format!("Team {namespace}"),
        html! { @for part in parts { (part) } },
    )
}

/// The newest last. `None` if the Events cannot be read.
async fn denials(cluster: &Followed, namespace: &str) -> Option<Vec<Denial>> {
    let Access::Live(live) = &cluster.origin.access else {
        return None;
    };
    if !is_dns_label(namespace) || cluster.read().lost_since.is_some() {
        return None;
    }
    let events = Collection::of(&EVENTS)
        .within(namespace)
        .with_fields("reason=Denied,source=admitd");
    let mut all: Vec<Denial> = Vec::new();
    timeout(EVENTS_TIMEOUT, live.list(&events, |text| all.extend(decode(text).ok())))
        .await
        .ok()?
        .ok()?;
    all.sort_by_key(|denial| denial.last_timestamp);
    Some(all)
}

fn last_denials(denials: Option<Vec<Denial>>) -> Markup {
    let Some(denials) = denials else { return html! {} };
    html! {
        section {
            h2 { "Last denials" }
            @for denial in denials.iter().rev().take(DENIALS_SHOWN) { p { span.quiet { (age(denial.last_timestamp, Timestamp::now())) " ago: " } (denial.message) } }
            @if denials.is_empty() { p.quiet { "There is no Event of a denial. Kubernetes keeps those for an hour." } }
        }
    }
}

fn of_namespace(applied: &[&AppliedStatus], namespace: &str) -> Markup {
    // Each quota lists the same workloads.
    let Some(first) = applied.first() else {
        return html! { section { h2 { "No quota covers this namespace" } p { "Its GPUs are not limited. An administrator can list it in a ClusterGPUQuota." } } };
    };
    let names: Vec<String> = applied.iter().map(|status| name_of(status)).collect();
    let waiting: Vec<_> = first.waiting.iter().map(|own| (namespace, own)).collect();
    let contacts: BTreeSet<&String> = applied.iter().filter_map(|status| status.contact.as_ref()).collect();
    html! {
        (cards(applied))
        (workloads(first))
        (tables::waiting(&waiting, None))
        (limits(applied))
        (tables::schedule(names.iter().zip(applied).map(|(name, status)| (name.as_str(), &status.schedule[..]))))
        @for contact in contacts { p.quiet { "For more GPUs, ask " (contact) } }
    }
}

/// What the namespace may still start, by the tightest of its quotas.
fn cards(applied: &[&AppliedStatus]) -> Markup {
    let enforced = || applied.iter().filter(|status| status.mode == QuotaMode::Enforce);
    let mut available: BTreeMap<Measure, u64> = BTreeMap::new();
    for (measure, left) in enforced().flat_map(|status| status.available.by_measure()) {
        available
            .entry(measure)
            .and_modify(|least| *least = left.min(*least))
            .or_insert(left);
    }
    let spare = enforced().filter_map(|status| status.spare.gpus).min();
    html! {
        div.cards {
            @for (measure, left) in &available { (card(&title_of(measure), &measure.figure(*left), html! { p { "available to start now" } })) }
            @if let Some(spare) = spare { (card("Spare GPUs", &spare.to_string(), html! { p { "for preemptible work" } })) }
            @if let Some(spent) = applied[0].spent_here { (card("Cost this month", &format!("{:.2}", spent.cost), html! { p { (format!("{:.2}", spent.gpu_hours)) " GPU-hours" } })) }
        }
    }
}

fn workloads(status: &AppliedStatus) -> Markup {
    let now = Timestamp::now();
    let activity = |own: &AppliedWorkload| match &own.idle {
        Some(idle) => html! { span.tag.idle { "Idle for " (age(idle.since, now)) } },
        None if own.busy => html! { "Busy" },
        None => html! { span.quiet { "Unknown" } },
    };
    let body = html! {
        @for own in &status.workloads {
            tr {
                th scope="row" { (tables::workload_name(&format!("{}/{}", own.resource, own.name))) @if own.preemptible { span.tag { "preemptible" } } }
                td.number { (own.charge.gpus.unwrap_or(0)) }
                td { (activity(own)) }
                td { (own.owner.as_deref().unwrap_or("–")) }
                td { (own.charge.models.keys().cloned().collect::<Vec<_>>().join(" or ")) }
                td.number { (own.created.map_or("–".into(), |created| age(created, now))) }
            }
        }
    };
    html! {
        section {
            h2 { "Who holds the GPUs" }
            @if status.workloads.is_empty() { p.quiet { "No workload has GPUs." } } @else { (table("Workloads", &["Workload", "#GPUs", "Activity", "Owner", "Model", "#Age"], body)) }
            @if status.more_workloads > 0 { p.quiet { "There are " (status.more_workloads) " smaller ones." } }
        }
    }
}

fn limits(applied: &[&AppliedStatus]) -> Markup {
    let row = |status: &AppliedStatus, what: &str, [used, limit]: [f64; 2], figures: [String; 4]| {
        html! {
            tr {
                th scope="row" { (name_of(status)) @if status.mode == QuotaMode::Warn { span.tag { "only warns" } } }
                td { (what) }
                td { (bar(&[(Part::Regular, used)], limit, &format!("{} of {}", figures[1], figures[2]))) }
                @for figure in figures { td.number { (figure) } }
            }
        }
    };
    let body = html! {
        @for status in applied {
            @let [here, used, available] = [&status.used_here, &status.used, &status.available].map(|amounts| amounts.amount());
            @for (measure, limit) in status.limits.by_measure() {
                @let numbers = [here.get(&measure), used.get(&measure), limit, available.get(&measure)];
                (row(status, &title_of(&measure), [numbers[1] as f64, limit as f64], numbers.map(|number| measure.figure(number))))
            }
            @let spent_here = status.spent_here.unwrap_or_default();
            @for (line, here) in status.budget.lines(status.spent.unwrap_or(spent_here)).zip(status.budget.lines(spent_here)) {
                @let [here, spent, limit] = [here.spent, line.spent, line.limit].map(f64::from);
                @let what = if line.field == "cost" { "Cost this month" } else { "GPU-hours this month" };
                (row(status, what, [spent, limit], [here, spent, limit, (limit - spent).max(0.0)].map(|number| format!("{number:.1}"))))
            }
        }
    };
    html! {
        section {
            h2 { "Limits and budgets" }
            (table("Limits and budgets", &["Quota", "Of", "Use", "#Here", "#Used", "#Limit", "#Available"], body))
            @for (status, day) in applied.iter().filter_map(|status| Some((status, status.budget_runs_out_on?))) {
                p.problem { "At this rate, the budget of " (name_of(status)) " runs out on " (day) "." }
            }
        }
    }
}
