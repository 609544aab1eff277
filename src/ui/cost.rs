//! The page of a month's cost, and the same as CSV.

use std::sync::Arc;
use std::time::Duration;

use admitd_quota::api::month::Month;
use anyhow::{Result, anyhow};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use jiff::Timestamp;
use maud::{Markup, html};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::Site;
use super::layout::{self, COST, Choice, choices, link};
use crate::report::clusters::naming;
use crate::report::html::card;
use crate::report::usage::period::{Period, parse_month};
use crate::report::usage::{By, Format, History};

/// The records are listed at most this often, however many pages follow them.
const FRESH: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(20);
const MONTHS_OFFERED: i16 = 4;

/// The records that were read last, with their month and the time.
#[derive(Default)]
pub struct Histories(Mutex<Option<(Month, Instant, Arc<History>)>>);

async fn history_of(site: &Site, month: Month) -> Result<Arc<History>> {
    let mut last = site.histories.0.lock().await;
    let is_lost = site.clusters.iter().any(|cluster| cluster.read().lost_since.is_some());
    if let Some((_, _, history)) = last
        .as_ref()
        .filter(|(own, time, _)| *own == month && (is_lost || time.elapsed() < FRESH))
    {
        return Ok(history.clone());
    }
    let mut history = History::new(Period::new(Some(month), None, None)?, None);
    history.only_namespace.clone_from(&site.namespace);
    for cluster in &site.clusters {
        let read = timeout(READ_TIMEOUT, history.read(&cluster.origin)).await;
        naming(
            cluster.origin.name.as_deref(),
            read.unwrap_or_else(|_| Err(anyhow!("the API server does not answer"))),
        )?;
    }
    let (_, _, history) = last.insert((month, Instant::now(), Arc::new(history)));
    Ok(history.clone())
}

fn read_choice(choice: &Choice) -> Result<(Month, By)> {
    let month = match choice.month.as_str() {
        "" => Month::at(Timestamp::now()),
        text => parse_month(text).map_err(|cause| anyhow!("month: {cause}"))?,
    };
    let by = if choice.by.is_empty() {
        Ok(By::Namespace)
    } else {
        choice.by.parse()
    };
    Ok((month, by.map_err(|cause| anyhow!("by: {cause}"))?))
}

pub async fn page(site: &Site, choice: &Choice) -> String {
    let content = content(site, choice).await.unwrap_or_else(|error| {
        let own = |cluster: &super::Followed| cluster.read().applied_in(site.namespace.as_ref()?).next()?.spent_here;
        html! {
            div.cards {
                @for (cluster, spent) in site.clusters.iter().filter_map(|cluster| Some((cluster, own(cluster)?))) {
                    (card(&format!("Cost this month {}", cluster.name()), &format!("{:.2}", spent.cost), html! { p { (format!("{:.2}", spent.gpu_hours)) " GPU-hours" } }))
                }
            }
            section {
                h2 { "The cost by day cannot be shown" }
                @if site.namespace.is_some() { p { "It is in the GPUUsage records, which are about all teams. An administrator can send you yours." } }
                p.quiet { (format!("{error:#}")) }
            }
        }
    });
    layout::page(site, COST, "Cost", content)
}

async fn content(site: &Site, choice: &Choice) -> Result<Markup> {
    let (month, by) = read_choice(choice)?;
    let history = history_of(site, month).await?;
    let url = |page, month: Month, by: &By| link(page, &[("month", &month.to_string()), ("by", &by.to_string())]);
    let of_keys = |label_keys: Vec<String>| {
        let mut keys = vec![
            By::Namespace,
            By::Quota,
            By::Model,
            By::Owner,
            By::Workload,
            By::Preemptible,
        ];
        keys.extend((site.clusters.len() > 1).then_some(By::Cluster));
        keys.extend(label_keys.into_iter().map(By::Label));
        let keys = keys.iter().map(|own| (own.title(), url(COST, month, own), *own == by));
        choices(
            "Group by",
            keys.chain([("Download CSV".into(), url("cost.csv", month, &by), false)]),
        )
    };
    let latest = Month::at(Timestamp::now()).min(month.plus(1));
    let months = (1 - MONTHS_OFFERED..=0).map(|back| latest.plus(back));
    Ok(html! {
        (choices("Month", months.map(|own| (own.to_string(), url(COST, own, &by), own == month))))
        (history.page(by.clone(), of_keys)?)
    })
}

pub async fn csv(site: &Site, choice: &Choice) -> Response {
    let text = async {
        let (month, by) = read_choice(choice)?;
        let mut text = Vec::new();
        history_of(site, month).await?.write(vec![by], Format::Csv, &mut text)?;
        anyhow::Ok((month, text))
    };
    match text.await {
        Ok((month, text)) => {
            let disposition = format!("attachment; filename=gpu-cost-{month}.csv");
            (
                [
                    (CONTENT_TYPE, "text/csv; charset=utf-8".into()),
                    (CONTENT_DISPOSITION, disposition),
                ],
                text,
            )
                .into_response()
        }
        Err(error) => (StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}\n")).into_response(),
    }
}
