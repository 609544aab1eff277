//! One pass over one unit: plan, apply, prune, edit.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use admitd_core::k8s::resource::Key;
use admitd_core::store::Health;
use anyhow::{Context as _, Result, bail, ensure};
use futures::FutureExt;
use jiff::Timestamp;

use super::cache::FetchCache;
use super::context::{Context, Stop};
use super::declaration::Declaration;
use super::derived::Derived;
use super::environment::Environment;
use super::informer::Informer;
use super::item::{Item, Made};
use super::plan::Plan;
use super::reconciler::Reconciler;
use super::reference::Reference;
use super::secret_watch::{SecretVersion, SecretWatch};
use super::unit::Unit;
use super::writer::{Desired, History, Writer};

/// After this many objects, a pass looks whether its Secret has changed.
const BATCH: usize = 100;
const MAX_FETCHES: usize = 10_000;
/// Of the Secrets and ConfigMaps that one pass holds. Tenants choose how many there are.
const MAX_CONTENT_MIB: usize = 8;

/// What a unit keeps from one pass to the next.
#[derive(Default)]
pub(super) struct UnitCache {
    fetches: FetchCache,
    history: History,
    secret_watch: Option<SecretWatch>,
}

/// A reconciler with its watches and clients.
pub(super) struct Controller {
    pub id: &'static str,
    pub declaration: Declaration,
    pub environment: Environment,
    pub informer: Informer,
    reconciler: Arc<dyn Reconciler>,
}

struct Planned {
    plan: Plan,
    /// Whether an unreadable object was left out of what the reconciler read.
    missed_unreadable: bool,
}

impl Controller {
    pub fn start(id: &'static str, reconciler: Arc<dyn Reconciler>, environment: Environment) -> Self {
        let declaration = reconciler.declare();
        let informer = Informer::start(id, &declaration, &environment);
        Self {
            id,
            declaration,
            environment,
            informer,
            reconciler,
        }
    }

    /// Runs one pass, in which a panic is an error like any other. Returns when to run the unit
    /// again, if nothing changes.
    pub async fn reconcile(&self, unit: &Unit, cache: &mut UnitCache) -> Result<Option<Duration>> {
        let pass = AssertUnwindSafe(self.pass(unit, cache));
        if let Ok(result) = pass.catch_unwind().await {
            return result;
        }
        // Else every retry would plan from the same fetches, and panic again.
        cache.fetches.end_pass();
        bail!("the reconciler panicked; report this")
    }

    async fn pass(&self, unit: &Unit, cache: &mut UnitCache) -> Result<Option<Duration>> {
        cache.fetches.begin_pass();
        let planned = self.plan_with_fetches(unit, cache).await;
        cache.fetches.end_pass();
        let next_poll = cache.fetches.time_to_next_poll();
        let Planned {
            plan,
            missed_unreadable,
        } = planned?;

        cache.secret_watch = match &plan.followed {
            Some(secret) => Some(self.watch_secret(unit, secret, cache.secret_watch.take())),
            None => None,
        };
        let is_outdated = || cache.secret_watch.as_ref().is_some_and(SecretWatch::has_changed);

        let wanted = plan.wanted();
        let mut writer = Writer::new(self.id, &self.environment, &mut cache.history, plan.warnings);
        let mut objects = plan.objects.into_iter().peekable();
        while objects.peek().is_some() && !is_outdated() {
            let mut batch = Vec::new();
            for object in objects.by_ref().take(BATCH) {
                batch.push(self.desired(object)?);
            }
            if plan.only_creates {
                batch.retain(|desired| desired.watched_version.is_none());
            }
            writer.apply(batch).await;
        }
        if is_outdated() {
            return Ok(Some(Duration::ZERO));
        }

        let mut unwanted = self.unwanted(unit, &wanted);
        if plan.is_partial {
            unwanted.retain(|object| plan.deleted.contains(&(object.resource, object.key.clone())));
        }
        // Edits wait too, since one may take off a finalizer.
        let may_go_on = unwanted.is_empty() || (!missed_unreadable && self.informer.is_synced());
        if may_go_on {
            writer.delete_then_edit(&unwanted, plan.edits).await;
        }
        let recheck = writer.finish().await?;
        ensure!(may_go_on, "nothing is deleted while an input cannot be read");
        Ok([plan.requeue_after, recheck, next_poll].into_iter().flatten().min())
    }

    async fn plan_with_fetches(&self, unit: &Unit, cache: &mut UnitCache) -> Result<Planned> {
        for _ in 0..MAX_FETCHES {
            match self.plan(unit, cache) {
                Ok(planned) => return Ok(planned),
                Err(Stop::Fetch(name, fetch)) => cache.fetches.insert(name, fetch.await?),
                Err(Stop::Failed(error)) => return Err(error),
            }
            ensure!(
                cache.fetches.content_size() <= MAX_CONTENT_MIB << 20,
                "the Secrets and ConfigMaps that it reads take over {MAX_CONTENT_MIB} MiB; shrink or remove some"
            );
        }
        bail!("it needs over {MAX_FETCHES} fetches")
    }

    /// Runs the reconciler once.
    fn plan(&self, unit: &Unit, cache: &UnitCache) -> Result<Planned, Stop> {
        let mut tracker = self.informer.tracker.lock();
        let cx = Context {
            now: Timestamp::now(),
            is_raised: tracker.is_raised(unit),
            environment: &self.environment,
            store: tracker.store(),
            fetches: &cache.fetches,
            obstacles: &cache.history.obstacles,
            reads: Default::default(),
            missed_unreadable: Default::default(),
        };
        let mut plan = Plan::default();
        let result = self.reconciler.plan(unit, &cx, &mut plan);
        let missed_unreadable = cx.missed_unreadable.get();
        let reads = cx.reads.into_inner();
        // Under the same lock, so that no change can fall between reading and noting it.
        tracker.set_reads(unit, reads);
        result?;
        Ok(Planned {
            plan,
            missed_unreadable,
        })
    }

    /// Keeps `running` if that is the watch which is needed.
    fn watch_secret(&self, unit: &Unit, secret: &SecretVersion, running: Option<SecretWatch>) -> SecretWatch {
        if let Some(watch) = running
            && watch.is_waiting_on(secret)
        {
            return watch;
        }
        let unit = unit.clone();
        let tracker = self.informer.tracker.clone();
        let changed = self.informer.changed.clone();
        SecretWatch::start(self.environment.cluster.clone(), secret.clone(), move || {
            tracker.lock().schedule(unit, Duration::ZERO);
            changed.notify_one();
        })
    }

    /// Adds what the declaration and our watch say about `object`.
    fn desired(&self, object: Derived) -> Result<Desired> {
        let undeclared = || format!("{} are planned but not declared", object.resource);
        let output = self.declaration.output(&object.resource).with_context(undeclared)?;
        let tracker = self.informer.tracker.lock();
        let table = tracker.store().table(&output.watch.source).with_context(undeclared)?;
        let row = table.row(&object.key.namespace, &object.key.name);
        Ok(Desired {
            object: output.mark(object, self.id),
            manager: output.manager,
            watched_version: row.map(|row| row.version),
            is_served: *table.health() != Health::Absent,
        })
    }

    /// What `unit` once made, and does not want now.
    fn unwanted(&self, unit: &Unit, wanted: &HashSet<(&str, Key)>) -> Vec<Reference> {
        let tracker = self.informer.tracker.lock();
        let mut unwanted = Vec::new();
        for (source, row) in tracker.made_by(unit) {
            let Some(item) = row.data::<Item<Made>>() else {
                continue;
            };
            let resource = source.resource;
            let is_pruned = self.declaration.output(resource).is_some_and(|output| output.is_pruned);
            let is_wanted = wanted.contains(&(resource.plural, item.meta.key()));
            if is_pruned && item.is_live() && !is_wanted {
                unwanted.push(Reference::to(*resource, &item.meta));
            }
        }
        unwanted
    }
}
