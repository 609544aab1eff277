//! The first page: how full the quotas are, what waits, what is idle and what is booked.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use admitd_quota::amount::{Amount, Measure};
use admitd_quota::api::applied_gpu_quota::AppliedStatus;
use jiff::Timestamp;
use maud::{Markup, html};

use super::Site;
use super::followed::{Followed, Statuses};
use super::layout::{self, Choice, OVERVIEW, TEAM, choices, link, team_link};
use super::quotas::{self, QuotaRow};
use super::tables::{self, title_of};
use crate::report::html::{Part, card, legend, table};
use crate::report::idle::IdleReport;
use crate::report::quota::figures::age;

/// The most rows of the tree, and of each list below it. A larger tree shows only its upper levels.
const QUOTAS_SHOWN: usize = 150;
const ROWS_SHOWN: usize = 20;

pub fn page(site: &Site, choice: &Choice) -> String {
    let chosen = site
        .clusters
        .iter()
        .filter(|own| choice.under.is_empty() || own.name() == choice.cluster);
    let content = html! {
        @for cluster in chosen {
            @if site.clusters.len() > 1 { h2.cluster { "Cluster " (cluster.name()) } }
            (of_cluster(site, cluster, choice))
        }
    };
    let title = if choice.under.is_empty() {
        "Overview".into()
    } else {
        format!("Quota {}", choice.under)
    };
    layout::page(site, OVERVIEW, &title, content)
}

fn of_cluster(site: &Site, cluster: &Followed, choice: &Choice) -> Markup {
    let statuses = cluster.read();
    let all = quotas::rows(&statuses);
    if all.is_empty() {
        return first_steps(&statuses, site.namespace.as_deref());
    }
    let rows = match all.iter().position(|row| row.name == choice.under) {
        Some(top) => {
            &all[top..=top
                + all[top + 1..]
                    .iter()
                    .take_while(|row| row.depth > all[top].depth)
                    .count()]
        }
        None if choice.under.is_empty() => &all[..],
        None => return html! { section { p { "There is no such quota." } } },
    };
    let tops: Vec<&QuotaRow> = rows.iter().filter(|row| row.depth == rows[0].depth).collect();
    let measures: BTreeSet<&Measure> = rows
        .iter()
        .flat_map(|row| row.limits.keys())
        .chain([&Measure::Gpus])
        .collect();
    let mut namespaces: BTreeMap<&str, &AppliedStatus> = BTreeMap::new();
    for namespace in tops.iter().flat_map(|row| &row.namespaces) {
        namespaces.extend(statuses.applied_in(namespace).next().map(|status| (*namespace, status)));
    }
    let name = cluster.name();
    html! {
        (cards(&tops))
        (tree(rows, &measures, name, choice))
        (waiting(&namespaces, name))
        (idle(&statuses, &namespaces, name))
        (tables::schedule(rows.iter().map(|row| (row.name.as_str(), row.schedule))))
        (teams(&namespaces, name))
    }
}

fn first_steps(statuses: &Statuses, namespace: Option<&str>) -> Markup {
    html! {
        section {
            @if statuses.is_loading {
                h2 { "Reading the cluster…" }
            } @else if let Some(namespace) = namespace {
                h2 { "No quota covers the namespace " (namespace) }
                p { "Its GPUs are not limited. An administrator can list it in a ClusterGPUQuota." }
            } @else {
                h2 { "There is no quota yet" }
                p { "Install admitd with " code { "multitenancy.enabled=true" } ", and apply a quota like this one. It shows here within seconds." }
                pre { code { "apiVersion: admitd.dev/v1alpha1\nkind: ClusterGPUQuota\nmetadata: {name: research}\nspec:\n  namespaces: [research]\n  limits: {gpus: 8}" } }
            }
        }
    }
}

/// How full the top quota is, by each measure that it limits. Of several, that is the one with the most GPUs.
fn cards(tops: &[&QuotaRow]) -> Markup {
    let Some(top) = tops
        .iter()
        .max_by_key(|row| (!row.is_default, row.limits.get(&Measure::Gpus), row.running.gpus()))
    else {
        return html! {};
    };
    html! {
        div.cards {
            @for (measure, limit) in &top.limits {
                @let more = html! {
                    (top.bar(measure, 0))
                    p { "running under " (top.name) @if let Some(left) = top.available.get(measure) { "; " (measure.figure(*left)) " available to regular work" } }
                };
                (card(&title_of(measure), &format!("{} of {}", measure.figure(top.running.get(measure)), measure.figure(*limit)), more))
            }
        }
    }
}

fn tree(rows: &[QuotaRow], measures: &BTreeSet<&Measure>, cluster: &str, choice: &Choice) -> Markup {
    let measure = measures
        .iter()
        .copied()
        .find(|measure| measure.to_string() == choice.measure)
        .unwrap_or(&Measure::Gpus);
    let url = |under: &str, measure: &str| {
        link(
            OVERVIEW,
            &[("cluster", cluster), ("under", under), ("measure", measure)],
        )
    };
    let of_measure = |own: &&Measure| (title_of(own), url(&choice.under, &own.to_string()), *own == measure);
    let top = rows[0].depth;
    let fits = |depth: &usize| rows.iter().filter(|row| row.depth <= *depth).count() <= QUOTAS_SHOWN;
    let deepest = (top + 1..top + 8).take_while(fits).last().unwrap_or(top + 1);
    let mut shown: Vec<&QuotaRow> = rows.iter().filter(|row| row.depth <= deepest).collect();
    shown.truncate(10 * QUOTAS_SHOWN);
    let scale = rows
        .iter()
        .map(|row| row.limits.get(measure).copied().unwrap_or(row.running.get(measure)))
        .max()
        .unwrap_or(0);
    let figure =
        |number: Option<&u64>| html! { td.number { (number.map_or("–".into(), |number| measure.figure(*number))) } };
    let amount = |amount: &Amount| figure(Some(&amount.get(measure)));
    let body = html! {
        @for row in &shown {
            tr {
                th scope="row" {
                    @for _ in top..row.depth { span.indent {} }
                    a href=(url(&row.name, &choice.measure)) { (row.name) }
                    @if row.is_default { span.tag { "default" } }
                    @if row.problem.is_some() { span.tag.problem { "not ready" } }
                }
                td { (row.bar(measure, scale)) }
                (amount(&row.running)) (figure(row.limits.get(measure))) (amount(&row.used)) (figure(row.available.get(measure)))
                (amount(&row.preemptible)) (amount(&row.idle())) (amount(&row.guaranteed))
            }
        }
    };
    html! {
        section {
            h2 { "Quotas" }
            @if measures.len() > 1 { (choices("Measure", measures.iter().map(of_measure))) }
            (table("Quotas", &["Quota", "Use", "#Running", "#Limit", "#Used", "#Available", "#Preemptible", "#Idle", "#Guaranteed"], body))
            (legend(&[
                (Some(Part::Regular), "Regular"), (Some(Part::Preemptible), "Preemptible"), (Some(Part::Idle), "Idle"),
                (Some(Part::Guaranteed), "Guaranteed, not in use"), (None, "Free"),
            ]))
            @if shown.len() < rows.len() { p.quiet { (rows.len() - shown.len()) " quotas are further down. Open a quota to see its children." } }
            @for (row, problem) in rows.iter().filter_map(|row| Some((row, row.problem?))).take(ROWS_SHOWN) { p.problem { (row.name) ": " (problem) } }
        }
    }
}

fn waiting(namespaces: &BTreeMap<&str, &AppliedStatus>, cluster: &str) -> Markup {
    let mut all: Vec<_> = namespaces
        .iter()
        .flat_map(|(name, status)| status.waiting.iter().map(move |own| (*name, own)))
        .collect();
    all.sort_by_key(|(_, own)| &own.since);
    all.truncate(ROWS_SHOWN);
    tables::waiting(&all, Some(cluster))
}

fn idle(statuses: &Statuses, namespaces: &BTreeMap<&str, &AppliedStatus>, cluster: &str) -> Markup {
    let (mut report, now) = (IdleReport::default(), Timestamp::now());
    report.add(
        cluster,
        statuses
            .applied
            .iter()
            .filter(|(key, _)| namespaces.contains_key(&*key.namespace)),
        now,
    );
    let body = html! {
        @for own in report.workloads.iter().take(ROWS_SHOWN) {
            tr {
                th scope="row" { (tables::workload_name(&own.workload)) }
                td { (team_link(cluster, &own.namespace)) }
                td { (own.owner.as_deref().unwrap_or("–")) }
                td.number { (own.gpus) }
                td.number { (age(own.idle_since, now)) }
                td.number { (own.cost.map_or("–".into(), |cost| format!("{cost:.2}"))) }
            }
        }
    };
    html! {
        section {
            h2 { "Idle" }
            @if !report.workloads.is_empty() { (table("Idle workloads", &["Workload", "Namespace", "Owner", "#GPUs", "#Idle for", "#Cost so far"], body)) }
            @if let Some(note) = report.note() { p.quiet { (note) } }
        }
    }
}

fn teams(namespaces: &BTreeMap<&str, &AppliedStatus>, cluster: &str) -> Markup {
    let gpus =
        |status: &AppliedStatus| [status.used_here.gpus, status.preemptible_here.gpus].map(Option::unwrap_or_default);
    let mut largest: Vec<_> = namespaces.iter().collect();
    largest.sort_by_key(|(_, status)| Reverse(gpus(status).iter().sum::<i64>()));
    let body = html! {
        @for (name, status) in largest.iter().take(ROWS_SHOWN) {
            tr {
                th scope="row" { (team_link(cluster, name)) }
                @for number in gpus(status) { td.number { (number) } }
                td.number { (status.workloads.len() + status.more_workloads) }
                td.number { (status.spent_here.map_or("–".into(), |spent| format!("{:.2}", spent.cost))) }
            }
        }
    };
    html! {
        section {
            h2 { "Teams" }
            (table("Teams", &["Namespace", "#GPUs used", "#Borrowed", "#Workloads", "#Cost this month"], body))
            @if largest.len() > ROWS_SHOWN {
                form action=(TEAM) {
                    input type="hidden" name="cluster" value=(cluster);
                    label { "These are the largest of " (largest.len()) ". Open another: " input name="namespace" placeholder="namespace" required; }
                    button { "Open" }
                }
            }
        }
    }
}
