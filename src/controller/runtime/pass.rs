//! One pass over one unit: plan, apply, prune, edit.

use std::collections::HashSet;
use std::time::Duration;

use admitd_webhooks::k8s::core::SECRETS;
use admitd_webhooks::k8s::object::{Meta, Object};
use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::view::Health;
use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;

use super::item::Made;
use super::cache::Memo;
use super::tracker::Slot;
use super::worker::Worker;
use super::writer::{History, Job, Writer};
use super::{Context, Derived, Item, Output, Plan, Stop, Unit};
use crate::kube::Collection;

/// After this many objects, a pass looks whether its Secret has changed.
const BATCH: usize = 100;
const MAX_FETCHES: usize = 10_000;

/// What a unit keeps from one pass to the next.
#[derive(Default)]
pub(super) struct Memory {
    memo: Memo,
    history: History,
    follower: Option<Follower>,
}

/// Waits for a Secret to leave the version that a plan was made from.
struct Follower {
    secret: (Key, Option<u64>),
    task: AbortOnDropHandle<()>,
}

impl Worker {
    /// Returns when to run the unit again, if nothing changes.
    pub(super) async fn pass(&self, unit: &Unit, memory: &mut Memory) -> Result<Option<Duration>> {
        memory.memo.begin_pass();
        let planned = self.plan_with_fetches(unit, memory).await;
        let next_poll = memory.memo.end_pass();
        let (plan, is_complete) = planned?;
        memory.follower.take_if(|follower| follower.task.is_finished());
        if memory.follower.as_ref().map(|follower| &follower.secret) != plan.followed.as_ref() {
            memory.follower = plan.followed.map(|secret| self.follow(unit.clone(), secret));
        }
        let is_outdated = || {
            memory
                .follower
                .as_ref()
                .is_some_and(|follower| follower.task.is_finished())
        };

        let mut writer = Writer::new(self.id, &self.environment, &mut memory.history, plan.warnings);
        let wanted = plan
            .objects
            .iter()
            .map(|object| (object.resource, object.key.clone()))
            .chain(plan.kept);
        let wanted: HashSet<_> = wanted.map(|(resource, key)| (resource.plural, key)).collect();
        let mut objects = plan.objects.into_iter().peekable();
        while objects.peek().is_some() && !is_outdated() {
            let batch = objects.by_ref().take(BATCH);
            let mut jobs = batch.map(|object| self.job(object)).collect::<Result<Vec<_>>>()?;
            if plan.only_creates {
                jobs.retain(|job| job.seen.is_none());
            }
            writer.apply(jobs).await;
        }
        if is_outdated() {
            return Ok(Some(Duration::ZERO));
        }
        let mut unwanted = self.unwanted(unit, &wanted);
        if plan.is_partial {
            unwanted.retain(|(output, meta)| plan.deleted.contains(&(*output.resource(), meta.key())));
        }
        // Edits wait too, since one may take off a finalizer.
        let may_go_on = unwanted.is_empty() || (is_complete && self.is_sound());
        if may_go_on {
            writer.delete_then_edit(&unwanted, plan.edits).await;
        }
        let recheck = writer.finish().await?;
        ensure!(may_go_on, "nothing is deleted while an input cannot be read");
        Ok([plan.again_after, recheck, next_poll].into_iter().flatten().min())
    }

    async fn plan_with_fetches(&self, unit: &Unit, memory: &mut Memory) -> Result<(Plan, bool)> {
        for _ in 0..MAX_FETCHES {
            match self.plan(unit, memory) {
                Ok(planned) => return Ok(planned),
                Err(Stop::Fetch(name, step)) => memory.memo.insert(name, step.await?),
                Err(Stop::Failed(error)) => return Err(error),
            }
        }
        bail!("it needs over {MAX_FETCHES} fetches")
    }

    /// Runs the reconciler once. Also returns whether it saw all that it asked for.
    fn plan(&self, unit: &Unit, memory: &Memory) -> Result<(Plan, bool), Stop> {
        let mut tracker = self.tracker.lock();
        let cx = Context {
            now: Timestamp::now(),
            is_raised: tracker.is_raised(unit),
            environment: &self.environment,
            store: &tracker.store,
            memo: &memory.memo,
            obstacles: &memory.history.obstacles,
            reads: Default::default(),
            saw_gap: Default::default(),
        };
        let mut plan = Plan::default();
        let outcome = self.reconciler.plan(unit, &cx, &mut plan);
        let (reads, is_complete) = (cx.reads.into_inner(), !cx.saw_gap.get());
        // Under the same lock, so that no change can fall between reading and noting it.
        tracker.note_reads(unit, reads.into_iter().collect());
        outcome.map(|()| (plan, is_complete))
    }

    fn job(&self, object: Derived) -> Result<Job<'_>> {
        let found = self
            .declaration
            .outputs
            .iter()
            .enumerate()
            .find(|(_, output)| *output.resource() == object.resource);
        let (index, output) = found.with_context(|| format!("{} are planned but not declared", object.resource))?;
        let tracker = self.tracker.lock();
        let table = &tracker.store.tables()[self.declaration.inputs.len() + index];
        let seen = table
            .row(&object.key.namespace, &object.key.name)
            .map(|row| row.version);
        Ok(Job {
            object,
            output,
            seen,
            is_served: *table.health() != Health::Absent,
        })
    }

    /// What `unit` once made, and does not want now.
    fn unwanted(&self, unit: &Unit, wanted: &HashSet<(&str, Key)>) -> Vec<(&Output, Meta)> {
        let tracker = self.tracker.lock();
        let if_unwanted = |(table, key): &Slot| {
            let item: &Item<Made> = tracker.store.tables()[*table].row(&key.namespace, &key.name)?.data()?;
            let output = &self.declaration.outputs[table - self.declaration.inputs.len()];
            let is_wanted = wanted.contains(&(output.resource().plural, key.clone()));
            (output.is_pruned && item.is_live() && !is_wanted).then(|| (output, item.meta.clone()))
        };
        tracker.made_by(unit).filter_map(if_unwanted).collect()
    }

    fn follow(&self, unit: Unit, secret: (Key, Option<u64>)) -> Follower {
        let (cluster, tracker, news) = (
            self.environment.cluster.clone(),
            self.tracker.clone(),
            self.news.clone(),
        );
        let (Key { namespace, name }, read) = secret.clone();
        let wait = async move {
            let at = Collection::of(&SECRETS).within(&namespace).metadata();
            loop {
                match cluster.observe(&at, &name).await {
                    Ok((now, _))
                        if now
                            .as_deref()
                            .and_then(|text| Some(Object::parse(text).ok()?.meta.version()))
                            != read =>
                    {
                        break;
                    }
                    Ok((_, version)) => cluster.changed(&at, &name, version).await,
                    Err(_) => tokio::time::sleep(Duration::from_secs(5)).await,
                }
            }
            tracker.lock().schedule(unit, Duration::ZERO);
            news.notify_one();
        };
        Follower {
            secret,
            task: AbortOnDropHandle::new(tokio::spawn(wait)),
        }
    }
}
