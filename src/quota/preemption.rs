//! The `gpu-preemption` reconciler, which starts preemptible work on spare GPUs and stops it when they are needed.
//!
//! The choice is made by `admitd_quota::preemption`. All that a later leader must know is on the objects: a Pod that
//! is being preempted has a condition, and a workload that is to be resumed has an annotation.

mod stopping;
mod writes;

use std::collections::HashMap;
use std::time::Duration;

use admitd_core::k8s::core::PODS;
use admitd_core::k8s::resource::Key;
use admitd_core::store::Reader;
use admitd_quota::admit::waiting::Room;
use admitd_quota::preemption::{Plan, Survey, Victim};
use admitd_quota::usage::Usage;
use admitd_quota::usage::reservations::Reservations;
use admitd_quota::workload::kinds::pod::LivePod;
use admitd_quota::workload::owner_reference::{ObjectId, POD_KIND};
use admitd_quota::workload::preemptible::DEFAULT_MAX_GRACE_SECONDS;
use admitd_webhooks::policy::builtin::Builtin;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
pub use admitd_webhooks::policy::builtin::quota::gpu_quota::reconcilers::PREEMPTION as ID;
use admitd_webhooks::settings::ConfigError;
use admitd_webhooks::view::View;
use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::task::consume_budget;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use self::stopping::Stop;
use self::writes::Write;
use super::gates::backoff::Backoffs;
use super::gates::events::WaitingEvents;
use super::gates::waiting_places;
use super::status::counts::{Counted, Counts};
use super::target::Target;
use crate::kube::event::{self, EVENTS};
use crate::kube::permission::Permission;
use crate::kube::{ApiResult, Cluster};
use crate::live::LiveView;
use crate::telemetry::metrics::Metrics;

/// The most regular Pods of one workload, and in all, that one pass makes room for.
const DUE_OF_WORKLOAD: usize = 128;
const DUE: usize = 512;
const PARALLEL_WRITES: usize = 16;
/// A burst of changes within this time costs one pass.
const PAUSE: Duration = Duration::from_millis(10);
/// The longest time between two passes, and between two while a write waits to be tried again.
const PERIOD: Duration = Duration::from_secs(2);
const RETRY_PERIOD: Duration = Duration::from_millis(200);
/// The longest that a pass waits for the view to show the writes of the last.
const VIEW_LAG: Duration = Duration::from_secs(2);

/// Starts preemptible work on spare GPUs, and stops it when regular work needs them. Without it, all work is regular.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Preemption {
    /// The longest that a preemptible Pod may take to stop. Default: 120.
    max_grace_seconds: u16,
    /// The time after which waiting work is no longer passed by smaller work. Default: 60.
    starvation_minutes: u16,
}

impl Default for Preemption {
    fn default() -> Self {
        Self {
            max_grace_seconds: DEFAULT_MAX_GRACE_SECONDS,
            starvation_minutes: 60,
        }
    }
}

impl Preemption {
    pub fn check(&self) -> Result<(), ConfigError> {
        match self.max_grace_seconds {
            1..=3600 => Ok(()),
            _ => Err(ConfigError::new("maxGraceSeconds", "expected 1 to 3600")),
        }
    }

    pub fn permissions(&self) -> Vec<Permission> {
        let mut permissions = vec![
            Permission::new(&PODS, &["patch", "delete"]),
            Permission::new(&PODS, &["patch"]).on_subresource("status"),
            Permission::new(&EVENTS, &["create"]),
            Counts::permission(),
        ];
        let counted = GpuQuotaPolicy::default().counted_kinds();
        let suspended = counted.kinds().iter().filter(|kind| kind.can_be_suspended());
        permissions.extend(suspended.map(|kind| Permission::new(kind.source.resource, &["patch"])));
        permissions
    }

    /// Runs for ever. Only the leader does this.
    pub async fn keep(&self, cluster: &Cluster, live: &LiveView, metrics: &Metrics) {
        let (waiting_events, write_waiting_events) = WaitingEvents::new(cluster.clone());
        let (events, write_events) = event::queue(cluster.clone(), PAUSE);
        let counts = Counts::new(Counted::Preemptions);
        let preemptor = Preemptor {
            cluster,
            live,
            metrics,
            counts: &counts,
            starvation: SignedDuration::from_mins(self.starvation_minutes.into()),
            events,
            waiting_events,
            refused: Backoffs::default(),
            stopping_since: HashMap::new(),
        };
        let write_counts = async {
            loop {
                sleep(PERIOD).await;
                // What fails is kept for the next time.
                let _ = counts.flush(cluster).await;
            }
        };
        tokio::join!(preemptor.run(), write_events, write_waiting_events, write_counts);
    }
}

struct Preemptor<'a> {
    cluster: &'a Cluster,
    live: &'a LiveView,
    metrics: &'a Metrics,
    counts: &'a Counts,
    starvation: SignedDuration,
    events: mpsc::Sender<event::Queued>,
    waiting_events: WaitingEvents,
    /// The Pods and the workloads that a write to was refused.
    refused: Backoffs,
    /// When each preemption that is under way was first seen, by the uid of each of its Pods.
    stopping_since: HashMap<String, Instant>,
}

impl Preemptor<'_> {
    async fn run(mut self) {
        let revision = |view: &View| view.usage().filter(|usage| usage.has_borrowers()).map(Usage::revision);
        loop {
            let (began, seen) = (Instant::now(), revision(&self.live.read().view));
            let plan = if seen.is_some() { self.plan().await } else { None };
            // Passes take at most a third of the thread's time.
            let pause = PAUSE.max(2 * began.elapsed());
            self.carry_out(plan.unwrap_or_default()).await;
            sleep(pause).await;
            let is_settled = self.refused.is_empty() && self.stopping_since.is_empty();
            let patience = if is_settled { PERIOD } else { RETRY_PERIOD };
            let _ = timeout(patience, self.live.until(|view| revision(view) != seen)).await;
        }
    }

    /// The view is locked for one workload or one namespace at a time, so that no review waits for a whole pass.
    /// `None` while the view cannot be relied on.
    async fn plan(&self) -> Option<Plan> {
        let (mut started, mut due) = (Reservations::default(), Vec::new());
        for place in waiting_places(self.live) {
            if due.len() >= DUE {
                break;
            }
            let turn = self.live.read().view.usage_view()?.take_turn(
                &place,
                DUE_OF_WORKLOAD,
                Room::AfterPreemption,
                &mut started,
            );
            due.extend(turn.starting.iter().map(|name| Key::new(&place.namespace, name)));
            consume_budget().await;
        }
        let (mut survey, namespaces) = {
            let state = self.live.read();
            let view = state.view.usage_view()?;
            let of_pods = view
                .usage
                .counted()
                .kinds()
                .iter()
                .filter(|kind| kind.is_pod_or_claim());
            for kind in of_pods {
                view.store
                    .table(&kind.source)
                    .filter(|table| table.health().is_reliable())?;
            }
            (Survey::new(view, &due), Survey::namespaces(view))
        };
        for namespace in namespaces {
            {
                let state = self.live.read();
                let is_enforced =
                    state
                        .engine
                        .enforces_in(GpuQuotaPolicy::ID, &namespace, &state.view, Timestamp::now());
                survey.add_namespace(state.view.usage_view()?, &namespace, is_enforced, &|pod| {
                    self.refused.is_left_alone(pod)
                });
            }
            consume_budget().await;
        }
        Some(survey.decide(self.starvation))
    }

    async fn carry_out(&mut self, plan: Plan) {
        let (stops, writes) = self.prepare(plan);
        let (cluster, metrics) = (self.cluster, self.metrics);
        let mut marked = Vec::new();
        let stop = async |stop: &Stop| stop.advance(cluster).await;
        let outcomes: Vec<_> = stream::iter(&stops).map(stop).buffered(PARALLEL_WRITES).collect().await;
        for (stop, outcome) in stops.iter().zip(outcomes) {
            record(metrics, "cannot preempt", &stop.workload, &outcome);
            if outcome.is_ok_and(|has_begun| has_begun) {
                marked.extend(&stop.pods);
                self.announce(stop);
            }
        }

        let send = async |(target, write): &(Target, Write)| write.send(target, cluster).await;
        let outcomes: Vec<_> = stream::iter(&writes)
            .map(send)
            .buffered(PARALLEL_WRITES)
            .collect()
            .await;
        let mut started = Vec::new();
        for ((target, write), outcome) in writes.iter().zip(outcomes) {
            record(metrics, "cannot change preemptible work", target, &outcome);
            match outcome {
                Ok(()) => started.extend((*write == Write::RemoveGate).then_some(target)),
                Err(_) => self.refused.note(target.key.clone()),
            }
        }
        self.refused.forget_old();

        // A plan from a view without these writes would choose again, and maybe otherwise.
        let shows_writes = |view: &View| {
            marked.iter().all(|target| {
                pod_in(view, target)
                    .is_none_or(|pod| pod.marks.is_target || pod.ends_at.is_some() || !pod.marks.is_preemptible)
            }) && started
                .iter()
                .all(|target| pod_in(view, target).is_none_or(|pod| !pod.gates.quota))
        };
        let _ = timeout(VIEW_LAG, self.live.until(shows_writes)).await;
    }

    /// Finds the objects that `plan` names, and tells the workloads that wait.
    fn prepare(&mut self, plan: Plan) -> (Vec<Stop>, Vec<(Target, Write)>) {
        let state = self.live.read();
        let Some(view) = state.view.usage_view() else {
            return Default::default();
        };
        let since = std::mem::take(&mut self.stopping_since);
        let mut stop = |victim: Victim| {
            let mut stop = Stop::of(victim, view)?;
            let earliest = stop.pods.iter().filter_map(|pod| since.get(&pod.uid)).min();
            let began = earliest.copied().unwrap_or_else(Instant::now);
            self.stopping_since
                .extend(stop.pods.iter().map(|pod| (pod.uid.clone(), began)));
            stop.duration = began.elapsed();
            Some(stop)
        };
        let stops = plan.victims.into_iter().filter_map(&mut stop).collect();

        let mut writes = Vec::new();
        for (pods, write) in [
            (plan.starts, Write::RemoveGate),
            (plan.to_label, Write::Label),
            (plan.to_unlabel, Write::Unlabel),
        ] {
            let target = |key: &Key| Target::of(&key.namespace, &ObjectId::new(POD_KIND, &key.name), view);
            writes.extend(pods.iter().filter_map(target).map(|target| (target, write)));
        }
        let resumed = plan
            .to_resume
            .iter()
            .filter_map(|(namespace, id)| Target::of(namespace, id, view));
        writes.extend(resumed.map(|target| (target, Write::Resume)));
        writes.retain(|(target, _)| !self.refused.is_left_alone(&target.key));

        self.waiting_events.begin_pass();
        for (namespace, id, obstacle) in &plan.waits {
            let waiting = view
                .usage
                .waiting_in(namespace, true)
                .and_then(|all| all.workloads.get(id));
            let pods = waiting
                .iter()
                .flat_map(|own| &own.pods)
                .map(|(_, name)| ObjectId::new(POD_KIND, name));
            let owners = view.usage.owners(namespace, Reader::as_is(view.store));
            self.waiting_events
                .tell(owners, [id.clone()].into_iter().chain(pods), obstacle);
        }
        (stops, writes)
    }

    /// Tells the team, the metrics and the quota's status of a preemption that has just begun.
    fn announce(&self, stop: &Stop) {
        let Some(cause) = &stop.cause else { return };
        let event = event::warning(stop.workload.reference(), "admitd", "Preempted", &stop.message());
        // The condition of each Pod says the same.
        let _ = self.events.try_send((stop.workload.key.namespace.clone(), event));
        self.metrics.quotas.count_preemption(cause.quota(), cause.as_str());
        self.counts.add(cause.quota(), self.live);
    }
}

fn pod_in<'a>(view: &'a View, target: &Target) -> Option<&'a LivePod> {
    let row = view
        .store()
        .table(&target.kind.source)?
        .row(&target.key.namespace, &target.key.name)?;
    row.typed().filter(|_| *row.uid == target.uid)
}

/// Counts a write, and logs its failure. A denial or a conflict only means that another write came first.
fn record<T>(metrics: &Metrics, what: &str, target: &Target, outcome: &ApiResult<T>) {
    let failure = outcome
        .as_ref()
        .err()
        .filter(|error| !error.is_conflict() && !error.is_denial());
    if let Some(error) = failure {
        warn!(
            kind = target.kind.name,
            object = target.key.to_string(),
            error = error.message,
            "{what}"
        );
    }
    let result = if failure.is_some() { "error" } else { "ok" };
    metrics
        .reconcile_passes
        .get_or_create(&[("reconciler", ID), ("result", result)])
        .inc();
}
