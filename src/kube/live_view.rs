//! The engine and its view as they are right now, and the I/O that a pure evaluation may ask for.

use std::sync::Arc;
use std::time::Duration;

use admitd_webhooks::admission::review::Request;
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::engine::{Engine, Route, Surroundings};
use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::quota::view::ViewSpec;
use admitd_webhooks::view::{Answers, Feed, Health, Need, Row, Source, Table, Update, View};
use anyhow::Context;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::client::Cluster;
use super::collection::Collection;
use super::error::ApiResult;
use super::reflector::{Reflector, list_into};
use crate::telemetry::metrics::Metrics;

/// How long a watch gets to catch up before we list instead.
const BRIEFLY: Duration = Duration::from_secs(1);
/// A manifest can refer to any number of objects, so one request's lookups are limited.
const MAX_NEEDS: usize = 100;
const CONCURRENT_LOOKUPS: usize = 32;

/// One lock holds both, so that a request sees one whole config and the view that goes with it.
pub struct State {
    pub engine: Arc<Engine>,
    pub view: View,
}

pub struct LiveView {
    state: RwLock<State>,
    cluster: Option<Cluster>,
    reflectors: Mutex<Vec<(Source, Reflector)>>,
    view_changed: Notify,
    lookups: Semaphore,
}

impl LiveView {
    /// With a cluster, what the view does not hold is fetched by name.
    pub fn new(engine: Arc<Engine>, view: View, cluster: Option<Cluster>) -> Self {
        Self {
            state: RwLock::new(State { engine, view }),
            cluster,
            reflectors: Mutex::default(),
            view_changed: Notify::new(),
            lookups: Semaphore::new(CONCURRENT_LOOKUPS),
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
            if !reflectors.iter().any(|(fed, _)| *fed == source) {
                let live = self.clone();
                let sink = move |update| {
                    live.write().view.apply(&source, update, Timestamp::now());
                    live.view_changed.notify_waiters();
                };
                reflectors.push((
                    source,
                    Reflector::start(
                        cluster.clone(),
                        source,
                        Collection::feeding(&source),
                        metrics.clone(),
                        sink,
                    ),
                ));
            }
        }
        self.view_changed.notify_waiters();
    }

    /// Something about each watch.
    pub fn reflectors<T>(&self, about: impl Fn(&Source, &Reflector) -> T) -> Vec<T> {
        self.reflectors
            .lock()
            .iter()
            .map(|(source, reflector)| about(source, reflector))
            .collect()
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

    /// Judges `request` on the route that `route` picks, if the current config has it.
    /// Lookups that are not done by `deadline` leave their policies undecided.
    pub async fn judge(
        &self,
        route: impl Fn(&Engine) -> Option<&Route>,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Option<Verdict> {
        let mut answers = Answers::default();
        for round in 0.. {
            let need = {
                let State { engine, view } = &*self.read();
                match engine.evaluate(
                    route(engine)?,
                    request,
                    Surroundings {
                        view,
                        answers: &answers,
                        now: Timestamp::now(),
                    },
                ) {
                    Ok(verdict) => return Some(verdict),
                    Err(need) => need,
                }
            };
            let answer = if round < MAX_NEEDS {
                // Boxed, because few requests get here and all would carry its size.
                timeout_at(deadline, Box::pin(self.meet(&need)))
                    .await
                    .unwrap_or_else(|_| Err(format!("{need} timed out")))
            } else {
                Err(format!("the object refers to over {MAX_NEEDS} others"))
            };
            answers.record(need, answer);
        }
        None
    }

    async fn meet(&self, need: &Need) -> Result<Option<Row>, String> {
        let (source, row, version) = match need {
            Need::Version(source, version) => (source, None, Some(*version)),
            Need::Object(source, key) => {
                let row = self
                    .fetch(source, key)
                    .await
                    .map_err(|error| format!("{need} failed: {error}"))?;
                let version = row.as_ref().map(|row| row.version);
                (source, row, version)
            }
        };
        match version {
            Some(version) if !self.reach(source, version).await => {
                Err(format!("{need} failed: there is no version {version}"))
            }
            _ => Ok(row),
        }
    }

    /// GETs one object.
    pub async fn fetch(&self, source: &Source, key: &Key) -> ApiResult<Option<Row>> {
        let Some(cluster) = &self.cluster else { return Ok(None) };
        let _permit = self.lookups.acquire().await;
        let text = cluster
            .get_any_version(Collection::feeding(source), source.resource.versions, key)
            .await?;
        Ok(text.and_then(|text| source.row(&text).ok()).map(|(_, row)| row))
    }

    /// Lets the view reach a version of `source`. False means that even a fresh list did not.
    pub async fn reach(&self, source: &Source, version: u64) -> bool {
        let reached = |view: &View| {
            view.store()
                .table(source)
                .is_none_or(|table| table.has_reached(version))
        };
        let pending = |view: &View| view.store().table(source).map(Table::health) == Some(&Health::Pending);
        self.until(|view| !pending(view)).await;
        if timeout(BRIEFLY, self.until(reached)).await.is_err() {
            let relisted = self
                .reflectors
                .lock()
                .iter()
                .find(|(fed, _)| fed == source)
                .map(|(_, reflector)| reflector.relist());
            tokio::select! {
                _ = futures::future::OptionFuture::from(relisted) => {}
                () = self.until(reached) => {}
            }
        }
        reached(&self.read().view)
    }
}

/// A view of the cluster as it is now, from one list of each source.
pub async fn snapshot(cluster: &Cluster, spec: &ViewSpec) -> anyhow::Result<View> {
    let mut view = View::default();
    view.declare(
        spec,
        |source| if source.watched { Feed::Complete } else { Feed::ByName },
    );
    for source in spec.sources.iter().filter(|source| source.watched) {
        let listed = list_into(cluster, source, &Collection::feeding(source), |text| {
            source.row(text).ok()
        })
        .await;
        let listed = listed.with_context(|| format!("cannot list {}", source.resource))?;
        view.apply(
            source,
            listed.map_or(Update::Absent, |(_, rows, at)| Update::List(rows, at)),
            Timestamp::now(),
        );
    }
    Ok(view)
}

#[cfg(test)]
mod tests {
    use admitd_testkit::ControlPlane;
    use admitd_testkit::objects::{With, llm_isvc, quota, review};
    use admitd_webhooks::admission::hook::Phase;
    use admitd_webhooks::admission::review::Review;
    use admitd_webhooks::config::Config;
    use serde_json::json;

    use super::*;
    use crate::kube::testing::{connect, eventually};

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
        assert!(lookups() <= MAX_NEEDS * 2, "a miss is looked up in both versions");
        assert_eq!(judge(10).await, None);
    }
}
