//! The `gpu-activity` reconciler, which reads the vendors' exporters and acts on idle workloads.

mod scrape;
mod steps;

use std::collections::HashSet;
use std::net::SocketAddr;
use std::time::Duration;

use admitd_core::k8s::names::is_dns_label;
use admitd_quota::activity::Round;
use admitd_quota::activity::rules::Notices;
use admitd_quota::meter::Billing;
use admitd_quota::requests::exporter::{Exporter, ExporterPod};
use admitd_quota::usage::UsageView;
pub use admitd_webhooks::policy::builtin::quota::gpu_quota::reconcilers::ACTIVITY as ID;
use admitd_webhooks::settings::ConfigError;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::consume_budget;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout_at};
use tracing::{info, warn};

pub use self::steps::permissions_to_stop;
use crate::kube::Cluster;
use crate::kube::event::EVENTS;
use crate::kube::permission::Permission;
use crate::live::LiveView;
use crate::telemetry::metrics::Metrics;

const PARALLEL_SCRAPES: usize = 32;
/// The least time that a round of scrapes may take, however short the interval is.
const SHORTEST_ROUND: Duration = Duration::from_secs(2);

/// Reads the GPU vendors' exporters, to tell which workloads are idle. It does nothing where there is no exporter.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Activity {
    /// The time between two scrapes. Default: 30.
    interval_seconds: u16,
    /// The exporters' Pods. Default: those of NVIDIA and AMD, in their usual namespaces.
    exporters: Option<Vec<Exporter>>,
    /// Whether admitd gets the right to stop workloads, which a quota's idle.action Stop needs. Default: false.
    pub allow_stop: bool,
    /// It comes from the settings of `gpu-usage`.
    #[serde(skip)]
    pub billing: Billing,
}

impl Default for Activity {
    fn default() -> Self {
        Self {
            interval_seconds: 30,
            exporters: None,
            allow_stop: false,
            billing: Billing::default(),
        }
    }
}

/// Makes all activity unknown when it is dropped, since nothing keeps it true any longer.
struct Forgetting<'a>(&'a LiveView);

impl Drop for Forgetting<'_> {
    fn drop(&mut self) {
        self.0
            .write()
            .view
            .usage_mut()
            .into_iter()
            .for_each(|usage| usage.forget_activity());
    }
}

fn believed_exporters(view: UsageView) -> Vec<ExporterPod> {
    let believed = view.exporters().into_iter().filter(|(.., is_believed)| *is_believed);
    believed.map(|(_, exporter, _)| exporter.clone()).collect()
}

impl Activity {
    pub fn check(&self) -> Result<(), ConfigError> {
        if !(1..=3600).contains(&self.interval_seconds) {
            return Err(ConfigError::new("intervalSeconds", "expected 1 to 3600"));
        }
        for (index, exporter) in self.exporters.iter().flatten().enumerate() {
            let (field, cause) = match exporter {
                Exporter { namespace, .. } if !is_dns_label(namespace) => {
                    ("namespace", "expected the name of one namespace")
                }
                Exporter { selector, .. } if selector.is_empty() => ("selector", "expected at least one label"),
                Exporter { port: 0, .. } => ("port", "expected 1 to 65535"),
                _ => continue,
            };
            return Err(ConfigError::new(format!("exporters[{index}].{field}"), cause));
        }
        Ok(())
    }

    pub fn permissions(&self) -> Vec<Permission> {
        let mut permissions = vec![Permission::new(&EVENTS, &["create"])];
        permissions.extend(permissions_to_stop().into_iter().filter(|_| self.allow_stop));
        permissions
    }

    /// Runs for ever. Only the leader does this.
    pub async fn keep(&self, cluster: &Cluster, live: &LiveView, metrics: &Metrics) {
        let period = Duration::from_secs(self.interval_seconds.into());
        let longest_round = period.max(SHORTEST_ROUND);
        let mut ticks = interval(period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut failing, mut notices) = (HashSet::new(), Notices::default());
        let mut last_round = (Instant::now(), Forgetting(live));
        loop {
            ticks.tick().await;
            let round = self
                .scrape_all(live, Instant::now() + longest_round, &mut failing, metrics)
                .await;
            // A process that was paused has seen nothing of the time between.
            if last_round.0.elapsed() > 3 * longest_round {
                drop(Forgetting(live));
            }
            last_round.0 = Instant::now();
            let steps = self.note(&round, live, &mut notices).await;
            let _ = timeout_at(
                Instant::now() + longest_round,
                steps::take(steps, &mut notices, cluster, live, metrics),
            )
            .await;
        }
    }

    /// `failing` has the exporters whose last scrape failed. They go last, so that they use up no other's time.
    async fn scrape_all(
        &self,
        live: &LiveView,
        deadline: Instant,
        failing: &mut HashSet<SocketAddr>,
        metrics: &Metrics,
    ) -> Round {
        let mut exporters = live
            .read()
            .view
            .usage_view()
            .map(believed_exporters)
            .unwrap_or_default();
        exporters.sort_by_key(|exporter| failing.contains(&exporter.address));
        let had_failures = !failing.is_empty();
        *failing = exporters.iter().map(|exporter| exporter.address).collect();

        let (mut round, mut first_error) = (Round::default(), None);
        let scrape = async |exporter| (exporter, scrape::readings_of(exporter).await);
        let mut scrapes = stream::iter(&exporters).map(scrape).buffer_unordered(PARALLEL_SCRAPES);
        while let Ok(Some((exporter, outcome))) = timeout_at(deadline, scrapes.next()).await {
            match (outcome, live.read().view.usage_view()) {
                (Ok(readings), Some(view)) => {
                    failing.remove(&exporter.address);
                    round.add(&exporter.node, readings, view);
                }
                (Err(error), _) => drop(first_error.get_or_insert(format!("on {}: {error:#}", exporter.node))),
                (Ok(_), None) => {}
            }
        }
        match (had_failures, failing.len()) {
            (false, count @ 1..) => warn!(
                count,
                error = first_error.unwrap_or("no answer in time".into()),
                "cannot read some GPU exporters; their GPUs count as unknown"
            ),
            (true, 0) => info!("all GPU exporters can be read again"),
            _ => {}
        }
        for (result, count) in [("ok", exporters.len() - failing.len()), ("error", failing.len())] {
            metrics
                .gpu_exporters
                .get_or_create(&[("result", result)])
                .set(count.try_into().unwrap_or(i64::MAX));
        }
        round
    }

    /// Puts the round into the view, one namespace at a time. Returns the steps that are due.
    async fn note(&self, round: &Round, live: &LiveView, notices: &mut Notices) -> steps::Steps {
        let now = Timestamp::now();
        let namespaces = live.read().view.usage_view().map(|view| round.namespaces(view));
        let mut overdue = Vec::new();
        for namespace in namespaces.unwrap_or_default() {
            let activity = live
                .read()
                .view
                .usage_view()
                .map(|view| round.activity_in(&namespace, view, &self.billing, now));
            if let Some(usage) = live.write().view.usage_mut() {
                usage.set_activity(&namespace, activity.unwrap_or_default());
            }
            overdue.extend(
                live.read()
                    .view
                    .reliable_usage()
                    .into_iter()
                    .flat_map(|view| view.overdue_in(&namespace, self.allow_stop, now)),
            );
            consume_budget().await;
        }
        notices.due(overdue, now)
    }
}
