//! The `gpu-quota-gates` reconciler, which takes the scheduling gate `admitd.dev/quota` off Pods as room comes.
//!
//! It only picks the order. Each removal passes the webhook and the ledger like anyone else's, so a stale view or two
//! leaders at once can pass no limit.

pub(super) mod backoff;
pub(super) mod events;
pub mod removal;

use std::time::Duration;

use admitd_core::k8s::resource::Key;
use admitd_core::store::Reader;
use admitd_quota::admit::waiting::{Room, Turn};
use admitd_quota::usage::Usage;
use admitd_quota::usage::reservations::Reservations;
use admitd_quota::usage::waiting::Place;
use admitd_quota::workload::owner_reference::{ObjectId, POD_KIND};
use admitd_webhooks::policy::builtin::Builtin;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use admitd_webhooks::view::View;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use self::backoff::{Backoffs, FIRST_BACKOFF};
use self::events::WaitingEvents;
use self::removal::GatedPod;
use crate::kube::Cluster;
use crate::live::{LiveView, State};
use crate::telemetry::metrics::Metrics;

pub const ID: &str = "gpu-quota-gates";

/// The most Pods that start in one pass: in all, and of one workload, so that a large Job holds up no neighbour.
const STARTS: usize = 64;
const STARTS_OF_WORKLOAD: usize = 16;
/// The number of workloads of one namespace that get a turn in one pass.
const TURNS_IN_NAMESPACE: usize = 200;
const PARALLEL_WRITES: usize = 16;
/// A burst of changes within this time costs one pass.
const PAUSE: Duration = Duration::from_millis(20);
/// The longest time between two passes, since modes and exceptions change without the usage.
const PERIOD: Duration = Duration::from_secs(2);
const LONGEST_PAUSE_BETWEEN_LISTS: Duration = Duration::from_secs(3600);

/// Lets the Pods that wait behind the scheduling gate admitd.dev/quota start as room comes, and all of them once gpu-quota is not enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Gates {
    /// Whether `gpu-quota` gates Pods. If not, the view may have none.
    #[serde(skip)]
    pub are_in_use: bool,
}

impl Gates {
    /// Runs for ever. Only the leader does this.
    pub async fn keep(self, cluster: &Cluster, live: &LiveView, metrics: &Metrics) {
        if !self.are_in_use {
            return remove_all(cluster, metrics).await;
        }
        let (events, write_events) = WaitingEvents::new(cluster.clone());
        let gatekeeper = Gatekeeper {
            cluster,
            live,
            metrics,
            events,
            refused: Backoffs::default(),
        };
        tokio::join!(gatekeeper.run(), write_events);
    }
}

/// Lists again and again, ever more rarely, since another replica may still have the config that gates Pods.
async fn remove_all(cluster: &Cluster, metrics: &Metrics) {
    let mut pause = PERIOD;
    loop {
        match removal::gated_pods(cluster).await {
            Ok(pods) => drop(remove_gates(cluster, pods, metrics).await),
            Err(error) => warn!(
                error = error.message,
                "cannot look for Pods that wait behind admitd's gate"
            ),
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE_BETWEEN_LISTS.min(2 * pause);
    }
}

/// Returns the Pods that keep their gate.
async fn remove_gates(cluster: &Cluster, pods: Vec<GatedPod>, metrics: &Metrics) -> Vec<GatedPod> {
    let remove = async |pod: GatedPod| {
        let outcome = pod.remove_gate(cluster).await;
        // A denial means that another write has taken the room.
        let failure = outcome.as_ref().err().filter(|error| !error.is_denial());
        if let Some(error) = failure {
            warn!(
                pod = pod.key.to_string(),
                error = error.message,
                "cannot remove a Pod's scheduling gate"
            );
        }
        let result = if failure.is_some() { "error" } else { "ok" };
        metrics
            .reconcile_passes
            .get_or_create(&[("reconciler", ID), ("result", result)])
            .inc();
        if outcome.is_ok() {
            metrics
                .reconcile_writes
                .get_or_create(&[("reconciler", ID), ("verb", "patch")])
                .inc();
        }
        outcome.is_err().then_some(pod)
    };
    stream::iter(pods)
        .map(remove)
        .buffer_unordered(PARALLEL_WRITES)
        .filter_map(std::future::ready)
        .collect()
        .await
}

/// The regular workloads that get a turn in one pass, in order.
pub(super) fn waiting_places(live: &LiveView) -> Vec<Place> {
    let mut places = Vec::new();
    for waiting in live
        .read()
        .view
        .usage()
        .into_iter()
        .flat_map(|usage| usage.waiting().values())
    {
        places.extend(waiting.places.iter().take(TURNS_IN_NAMESPACE).cloned());
    }
    places.sort();
    places
}

struct Gatekeeper<'a> {
    cluster: &'a Cluster,
    live: &'a LiveView,
    metrics: &'a Metrics,
    events: WaitingEvents,
    refused: Backoffs,
}

impl Gatekeeper<'_> {
    async fn run(mut self) {
        let revision = |view: &View| {
            view.usage()
                .filter(|usage| !usage.waiting().is_empty())
                .map(Usage::revision)
        };
        loop {
            let (began, seen) = (Instant::now(), revision(&self.live.read().view));
            let starting = self.pass().await;
            // Passes take at most half of the thread's time.
            let pause = PAUSE.max(began.elapsed());
            for pod in remove_gates(self.cluster, starting, self.metrics).await {
                self.refused.note(pod.key);
            }
            self.refused.forget_old();
            sleep(pause).await;
            let patience = if self.refused.is_empty() { PERIOD } else { FIRST_BACKOFF };
            let _ = timeout(patience, self.live.until(|view| revision(view) != seen)).await;
        }
    }

    /// Gives each waiting workload its turn, and returns the Pods that may start.
    async fn pass(&mut self) -> Vec<GatedPod> {
        self.events.begin_pass();
        let (mut started, mut starting) = (Reservations::default(), Vec::new());
        for place in waiting_places(self.live) {
            if starting.len() >= STARTS {
                break;
            }
            // The view is locked for one turn at a time, so that no review waits for a whole pass.
            starting.extend(
                self.take_turn(&self.live.read(), &place, &mut started)
                    .unwrap_or_default(),
            );
            tokio::task::consume_budget().await;
        }
        starting
    }

    fn take_turn(
        &mut self,
        State { engine, view }: &State,
        place: &Place,
        started: &mut Reservations,
    ) -> Option<Vec<GatedPod>> {
        let usage = view.usage_view()?;
        let namespace = &*place.namespace;
        if self.refused.is_left_alone(&Key::new(namespace, &place.pod)) {
            return None;
        }
        let waiting = usage.usage.waiting().get(namespace)?.workloads.get(&place.workload)?;
        let names = || waiting.pods.iter().map(|(_, name)| name);
        let turn = match engine.enforces_in(GpuQuotaPolicy::ID, namespace, view, Timestamp::now()) {
            true => usage.take_turn(place, STARTS_OF_WORKLOAD, Room::Now, started),
            false => Turn {
                starting: names().take(STARTS_OF_WORKLOAD).cloned().collect(),
                obstacle: None,
            },
        };
        let owners = usage.usage.owners(namespace, Reader::as_is(usage.store));
        if let Some(obstacle) = &turn.obstacle {
            let pods = names()
                .filter(|name| !turn.starting.contains(name))
                .map(|name| ObjectId::new(POD_KIND, name));
            self.events
                .tell(owners, [place.workload.clone()].into_iter().chain(pods), obstacle);
        }
        let gated = |name: &str| {
            Some(GatedPod {
                key: Key::new(namespace, name),
                uid: owners.row(&ObjectId::new(POD_KIND, name))?.uid.to_string(),
            })
        };
        Some(turn.starting.iter().filter_map(|name| gated(name)).collect())
    }
}
