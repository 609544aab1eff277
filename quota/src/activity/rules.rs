//! Which idle workloads get a notice, and which are stopped.

use std::collections::HashMap;

use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::store::Reader;
use jiff::{SignedDuration, Timestamp};

use crate::api::cluster_gpu_quota::{Bursty, IdleRule};
use crate::tree::Quota;
use crate::usage::UsageView;
use crate::usage::activity::WorkloadActivity;
use crate::workload::kind::Assessor;
use crate::workload::owner_reference::ObjectId;

/// A workload that has been idle for longer than its quota allows.
#[derive(Clone, Debug, PartialEq)]
pub struct Overdue {
    pub namespace: Box<str>,
    pub workload: ObjectId,
    pub quota: QuotaId,
    pub idle_since: Timestamp,
    pub gpus: u64,
    /// The time from the notice to the stop. `None` if the workload only gets the notice.
    pub notice: Option<SignedDuration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Notify,
    Stop,
}

/// The notices that have been given, each with its time.
#[derive(Default)]
pub struct Notices(HashMap<(Box<str>, ObjectId), (Overdue, Timestamp)>);

impl Notices {
    /// The steps that are due. A notice counts only while the workload stays idle, and under the terms that it gave.
    pub fn due(&mut self, all: Vec<Overdue>, now: Timestamp) -> Vec<(Overdue, Step)> {
        let mut given = std::mem::take(&mut self.0);
        let mut steps = Vec::new();
        for overdue in all {
            let key = (overdue.namespace.clone(), overdue.workload.clone());
            let Some(notice) = given.remove(&key).filter(|(told, _)| *told == overdue) else {
                steps.push((overdue, Step::Notify));
                continue;
            };
            if overdue
                .notice
                .is_some_and(|length| now.duration_since(notice.1) >= length)
            {
                steps.push((overdue, Step::Stop));
            }
            self.0.insert(key, notice);
        }
        steps
    }

    /// Notes that the Event is stored.
    pub fn give(&mut self, overdue: Overdue, now: Timestamp) {
        self.0
            .insert((overdue.namespace.clone(), overdue.workload.clone()), (overdue, now));
    }
}

impl<'a> UsageView<'a> {
    /// The overdue workloads of `namespace`. Without `may_stop`, each only gets a notice.
    pub fn overdue_in(&self, namespace: &str, may_stop: bool, now: Timestamp) -> Vec<Overdue> {
        let (Some(activity), Some((quota, rule))) = (self.usage.activity().get(namespace), self.idle_rule(namespace))
        else {
            return Vec::new();
        };
        let overdue = |(id, activity): (&ObjectId, &WorkloadActivity)| {
            let idle_since = activity
                .idle_since
                .filter(|since| now.duration_since(*since) >= rule.after)?;
            let is_stopped = may_stop && quota.enforces() && self.is_safe_to_stop(namespace, id, activity, rule);
            Some(Overdue {
                namespace: namespace.into(),
                workload: id.clone(),
                quota: quota.spec.id.clone(),
                idle_since,
                gpus: activity.gpus.all,
                notice: rule.notice.filter(|_| is_stopped),
            })
        };
        activity.workloads.iter().filter_map(overdue).collect()
    }

    /// The rule of the nearest quota up the tree that has one. Of several trees over a namespace, the most patient counts.
    fn idle_rule(&self, namespace: &str) -> Option<(&'a Quota, &'a IdleRule)> {
        let tree = self.usage.tree();
        let nearest = |leaf| {
            tree.chain(leaf)
                .find_map(|quota| Some((quota, quota.spec.idle.as_ref()?)))
        };
        let coverage = self.usage.coverage(namespace, self.store);
        let rules = coverage
            .leaves
            .iter()
            .filter_map(|id| tree.quota(id))
            .filter_map(nearest);
        rules.max_by_key(|(_, rule)| (rule.notice.is_none(), rule.after))
    }

    fn is_safe_to_stop(&self, namespace: &str, id: &ObjectId, activity: &WorkloadActivity, rule: &IdleRule) -> bool {
        let read = Reader::as_is(self.store);
        let Some(kind) = self.usage.counted().kind(id.kind).filter(|kind| kind.switch.is_some()) else {
            return false;
        };
        let hardware = self.usage.hardware();
        let demand = self.usage.stored_demand(
            kind,
            &id.name,
            Assessor {
                namespace,
                hardware,
                read,
            },
        );
        let is_included = |is_bursty: bool, which| !is_bursty || rule.include.contains(&which);
        // Kueue would resume what it has admitted, and a controller would undo the stop.
        demand.is_ok_and(|demand| demand.queued.is_none())
            && self
                .usage
                .owners(namespace, read)
                .about(id)
                .is_some_and(|about| !about.has_controller && !about.loses_claims)
            && is_included(kind.is_model_service, Bursty::ModelServices)
            && is_included(activity.has_mig_slices, Bursty::MigSlices)
    }
}
