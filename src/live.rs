//! The engine and its view as they are right now, and the I/O that a pure evaluation may ask for.

mod judging;
pub mod lookups;
pub mod snapshot;

use std::sync::Arc;
use std::time::Duration;

use admitd_core::admission::review::UserInfo;
use admitd_core::k8s::resource::Key;
use admitd_core::store::{Answer, Feed, Health, Need, Row, Source, Table, Update};
use admitd_webhooks::engine::Engine;
use admitd_webhooks::view::{View, ViewSpec};
use futures::future::OptionFuture;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;

pub use self::judging::RulesPass;
use self::lookups::Lookups;
use crate::kube::{ApiResult, Cluster, Collection, Reflector};
use crate::telemetry::metrics::Metrics;

/// How long a watch gets to catch up before it is opened anew.
const USUAL_LAG: Duration = Duration::from_secs(1);
/// A new watch that brings nothing for this long never will, although the cluster is ahead.
const STUCK: Duration = Duration::from_secs(4);
const TICK: Duration = Duration::from_millis(500);

/// One lock holds both, so that a request sees one whole config and the view that goes with it.
pub struct State {
    pub engine: Arc<Engine>,
    pub view: View,
}

pub struct LiveView {
    state: RwLock<State>,
    cluster: Option<Cluster>,
    lookups: Option<Lookups>,
    reflectors: Mutex<Vec<(Source, Reflector)>>,
    listeners: Mutex<Vec<Listener>>,
    view_changed: Notify,
}

/// A second reader of one watch. It has a queue of its own, so that it can never hold the watch up.
struct Listener {
    source: Source,
    copy: fn(&Row) -> Option<Row>,
    updates: mpsc::UnboundedSender<(Update, Timestamp)>,
}

impl LiveView {
    /// With a cluster, what the view does not hold is fetched by name.
    pub fn new(engine: Arc<Engine>, view: View, cluster: Option<Cluster>) -> Self {
        Self {
            state: RwLock::new(State { engine, view }),
            lookups: cluster.clone().map(Lookups::new),
            cluster,
            reflectors: Mutex::default(),
            listeners: Mutex::default(),
            view_changed: Notify::new(),
        }
    }

    /// Never hold this across an `await`.
    pub fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read()
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write()
    }

    /// Makes `engine` the current one, and watches `spec` and nothing else.
    pub fn watch(self: &Arc<Self>, engine: Arc<Engine>, spec: &ViewSpec, metrics: &Arc<Metrics>) {
        let Some(cluster) = &self.cluster else { return };
        {
            let mut state = self.write();
            state
                .view
                .declare(spec, |source| if source.watched { Feed::Watch } else { Feed::ByName });
            state.engine = engine;
        }
        let mut reflectors = self.reflectors.lock();
        reflectors.retain(|(source, _)| spec.sources.contains(source));
        for &source in spec.sources.iter().filter(|source| source.watched) {
            if reflectors.iter().any(|(running, _)| *running == source) {
                continue;
            }
            let live = self.clone();
            let sink = move |update| live.apply(&source, update);
            let reflector = Reflector::start(
                cluster.clone(),
                source,
                Collection::feeding(&source),
                metrics.clone(),
                sink,
            );
            reflectors.push((source, reflector));
        }
        self.view_changed.notify_waiters();
    }

    fn apply(&self, source: &Source, update: Update) {
        {
            let mut state = self.write();
            let now = Timestamp::now();
            self.listeners.lock().retain(|listener| {
                listener.source != *source || listener.updates.send((update.copied(listener.copy), now)).is_ok()
            });
            state.view.apply(source, update, now);
        }
        self.view_changed.notify_waiters();
    }

    /// The rows of `source` that `copy` picks: as a list, and then each update with the time at which it came.
    pub fn listen(
        &self,
        source: Source,
        copy: fn(&Row) -> Option<Row>,
    ) -> mpsc::UnboundedReceiver<(Update, Timestamp)> {
        let (updates, receiver) = mpsc::unbounded_channel();
        // While this is held, no update can come between the list and the listener.
        let state = self.read();
        if let Some(table) = state
            .view
            .store()
            .table(&source)
            .filter(|table| *table.health() == Health::Synced)
        {
            let rows = table.rows().filter_map(|(key, row)| Some((key, copy(row)?)));
            let _ = updates.send((Update::List(rows.collect(), table.reached()), Timestamp::now()));
        }
        self.listeners.lock().push(Listener { source, copy, updates });
        receiver
    }

    /// How long ago the API server last showed that the table of `source` is current, if that is watched.
    pub fn staleness(&self, source: &Source) -> Option<Duration> {
        self.with_reflector(source, Reflector::staleness)
    }

    /// Runs for ever. No event tells that a Pod's grace period is over.
    pub async fn keep_time(self: Arc<Self>) {
        loop {
            tokio::time::sleep(TICK).await;
            self.write().view.pass_time(Timestamp::now());
        }
    }

    /// Something about each watch.
    pub fn reflectors<T>(&self, about: impl Fn(&Source, &Reflector) -> T) -> Vec<T> {
        self.reflectors
            .lock()
            .iter()
            .map(|(source, reflector)| about(source, reflector))
            .collect()
    }

    fn with_reflector<T>(&self, source: &Source, ask: impl FnOnce(&Reflector) -> T) -> Option<T> {
        let reflectors = self.reflectors.lock();
        let (_, reflector) = reflectors.iter().find(|(running, _)| running == source)?;
        Some(ask(reflector))
    }

    /// Waits until `holds` is true of the view.
    pub async fn until(&self, holds: impl Fn(&View) -> bool) {
        loop {
            let changed = self.view_changed.notified();
            if holds(&self.read().view) {
                return;
            }
            changed.await;
        }
    }

    /// Gets what a request of `user` needs.
    async fn meet(&self, need: &Need, user: &UserInfo<'_>) -> Result<Answer, String> {
        let reach = async |source, version| match self.reach(source, version).await {
            true => Ok(()),
            false => Err(format!("{need} failed: there is no version {version}")),
        };
        match need {
            Need::Version(source, version) => {
                reach(source, *version).await?;
                Ok(Answer::Reached)
            }
            Need::Permission(verb, resource, key) => {
                let lookups = self.lookups.as_ref().ok_or_else(|| format!("{need} takes a cluster"))?;
                let is_allowed = lookups.allows(user, verb, resource, key).await;
                is_allowed
                    .map(Answer::Permission)
                    .map_err(|error| format!("{need} failed: {error}"))
            }
            Need::Object(source, key) => {
                let row = self
                    .fetch(source, key)
                    .await
                    .map_err(|error| format!("{need} failed: {error}"))?;
                if let Some(row) = &row {
                    reach(source, row.version).await?;
                }
                Ok(Answer::Object(row))
            }
        }
    }

    async fn fetch(&self, source: &Source, key: &Key) -> ApiResult<Option<Row>> {
        let Some(lookups) = &self.lookups else { return Ok(None) };
        for collection in self.collections(source) {
            if let Some(text) = lookups.get(collection.within(&key.namespace), &key.name).await? {
                return Ok(source.row(&text).ok().map(|(_, row)| row));
            }
        }
        Ok(None)
    }

    /// Where to look for an object of `source`: in the API version that is watched, else in each that we can read.
    pub fn collections(&self, source: &Source) -> Vec<Collection> {
        if let Some(Some(watched)) = self.with_reflector(source, Reflector::watched) {
            return vec![watched];
        }
        let in_version = |version: &&str| Collection::feeding(source).version(version);
        source.resource.versions.iter().map(in_version).collect()
    }

    /// Lets the view reach a version of `source`. False means that the cluster has no such version.
    pub async fn reach(&self, source: &Source, version: u64) -> bool {
        let is_pending = |view: &View| view.store().table(source).map(Table::health) == Some(&Health::Pending);
        let has_reached = |view: &View| {
            view.store()
                .table(source)
                .is_none_or(|table| table.has_reached(version))
        };
        self.until(|view| !is_pending(view)).await;
        tokio::select! {
            biased;
            () = self.until(has_reached) => true,
            () = self.hurry(source, version) => has_reached(&self.read().view),
        }
    }

    /// Helps a watch that lags behind `version`. Returns when nothing more can be done.
    async fn hurry(&self, source: &Source, version: u64) {
        tokio::time::sleep(USUAL_LAG).await;
        let current = OptionFuture::from(self.with_reflector(source, Reflector::rewatch))
            .await
            .flatten();
        if current.is_none_or(|current| current < version) {
            return;
        }
        let reached = |view: &View| view.store().table(source).map(Table::reached);
        loop {
            let before = reached(&self.read().view);
            if timeout(STUCK, self.until(|view| reached(view) != before))
                .await
                .is_err()
            {
                break;
            }
        }
        OptionFuture::from(self.with_reflector(source, Reflector::relist)).await;
    }
}

#[cfg(test)]
mod tests {
    use admitd_core::admission::hook::Phase;
    use admitd_core::admission::review::Review;
    use admitd_testkit::ControlPlane;
    use admitd_testkit::objects::{With, llm_isvc, quota, review};
    use admitd_webhooks::config::Config;
    use serde_json::json;

    use tokio::time::Instant;

    use super::judging::MAX_NEEDS;
    use super::*;
    use crate::kube::testing::connect;
    use crate::kube::testing::eventually;

    #[tokio::test]
    async fn one_review_makes_a_limited_number_of_lookups() {
        let plane = ControlPlane::start();
        plane.create(&quota("team", 8)).ok();
        let engine = Arc::new(Engine::new(Config::parse(json!({})).unwrap(), "admitd-system"));
        let cluster = connect(plane.kubeconfig("admitd")).await;
        let live = Arc::new(LiveView::new(engine.clone(), View::default(), Some(cluster)));
        live.watch(engine.clone(), engine.view_spec(), &Arc::new(Metrics::new()));
        let is_synced = |view: &View| view.store().tables().iter().all(|table| table.health().is_reliable());
        eventually("the view", live.until(is_synced)).await;

        let judge = async |configs: usize| {
            let base_refs: Vec<_> = (0..configs).map(|index| json!({"name": format!("c{index}")})).collect();
            let service = llm_isvc("team", "chat").with_spec(json!({"baseRefs": base_refs}));
            let body = review(&service, None).to_string();
            let review = Review::parse(body.as_bytes()).unwrap();
            let deadline = Instant::now() + admitd_testkit::PATIENCE;
            let verdict = live.judge(
                |engine| Some(engine.everything(Phase::Validate)),
                &review.request,
                deadline,
            );
            verdict.await.unwrap().denial()
        };
        let denial = judge(MAX_NEEDS).await.unwrap();
        assert!(denial.contains("refers to over 100 others"), "{denial}");
        let is_lookup =
            |event: &&admitd_testkit::AuditEvent| event.verb == "get" && event.resource == "llminferenceserviceconfigs";
        let lookups = || plane.audit_log().iter().filter(is_lookup).count();
        admitd_testkit::wait_until("the audit log", || lookups() >= MAX_NEEDS);
        assert_eq!(lookups(), MAX_NEEDS);
        assert_eq!(judge(10).await, None);
    }
}
