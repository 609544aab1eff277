//! Where each quota stands, whatever its kind.

use std::collections::HashMap;
use std::sync::Arc;

use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::text::Quoted;
use admitd_core::store::Reader;
use jiff::civil::Date;

use super::bookings::OVERBOOKED;
use crate::amount::{Amount, ByMeasure, Measure};
use crate::api::budget::{Consumption, MonthlyBudget};
use crate::api::cluster_gpu_quota::{Amounts, ClusterGpuQuotaStatus, Condition, QuotaMode, Scheduled};
use crate::tree::available::Headroom;
use crate::tree::sums::Sum;
use crate::tree::{Forecast, Quota};
use crate::usage::UsageView;
use crate::usage::activity::GpuStates;

/// Where one quota stands.
pub struct Summary {
    pub id: QuotaId,
    /// The name of its parent, unless that is missing or makes a cycle.
    pub parent: Option<String>,
    pub is_default: bool,
    pub is_readable: bool,
    pub mode: QuotaMode,
    /// The limits, with the raises and bookings that are in force.
    pub limits: ByMeasure,
    pub guaranteed: ByMeasure,
    /// The charges of the quota's workloads. For a default quota, this and `running` are the most of any one namespace.
    pub used: ByMeasure,
    pub running: ByMeasure,
    /// The part of `running` that is preemptible.
    pub preemptible: ByMeasure,
    /// The amount that preemptible work could borrow now.
    pub spare: ByMeasure,
    pub schedule: Vec<Scheduled>,
    /// What the Pods that wait in the quota's namespaces need. Only [`UsageView::summaries`] adds that up.
    pub waiting: ByMeasure,
    /// The GPUs that are known to be busy or idle. Only [`UsageView::summaries`] adds them up, and only on the leader.
    pub activity: GpuStates,
    pub available: ByMeasure,
    pub budget: MonthlyBudget,
    /// The part of `budget` that has gone this month.
    pub spent: Consumption,
    pub budget_runs_out_on: Option<Date>,
    /// Why the quota does not work as it is written: a reason, and a message that follows its name.
    pub problem: Option<(&'static str, String)>,
}

impl Summary {
    /// The summary as the status of a ClusterGPUQuota.
    pub fn status(&self) -> ClusterGpuQuotaStatus {
        let (reason, message) = match &self.problem {
            Some((reason, problem)) => (*reason, format!("it {problem}")),
            None => ("Valid", String::new()),
        };
        ClusterGpuQuotaStatus {
            limits: Amounts::from(&self.limits),
            guaranteed: Amounts::from(&self.guaranteed),
            used: Amounts::from(&self.used),
            running: Amounts::from(&self.running),
            preemptible: Amounts::from(&self.preemptible),
            spare: Amounts::from(&self.spare),
            schedule: self.schedule.clone(),
            available: Amounts::from(&self.available),
            conditions: vec![Condition {
                r#type: "Ready".into(),
                status: if self.problem.is_none() { "True" } else { "False" }.into(),
                reason: reason.into(),
                message,
            }],
            observed_generation: None,
        }
    }
}

impl<'a> UsageView<'a> {
    /// The room under `quotas`, without the writes in flight. A default quota counts only `in_namespace`.
    pub fn headroom(&self, quotas: impl Iterator<Item = &'a Quota>, sum: Sum, in_namespace: &Amount) -> Headroom<'a> {
        let committed = |quota: &Quota| match quota.spec.is_default {
            true => in_namespace.clone(),
            false => quota.committed[sum].clone(),
        };
        Headroom::new(
            quotas,
            Forecast::new(self.usage.tree(), sum),
            committed,
            self.usage.now(),
        )
    }

    /// Every quota of either kind, in order.
    pub fn summaries(&self) -> Vec<Summary> {
        let mut waiting: HashMap<Arc<QuotaId>, Amount> = HashMap::new();
        for (namespace, pods) in self.usage.waiting() {
            for quota in &self.usage.coverage(namespace, self.store).quotas {
                *waiting.entry(quota.clone()).or_default() += &pods.total;
            }
        }
        let mut activity: HashMap<Arc<QuotaId>, GpuStates> = HashMap::new();
        for (namespace, own) in self.usage.activity() {
            let mut gpus = GpuStates::default();
            own.workloads.values().for_each(|workload| gpus += workload.gpus);
            for quota in &self.usage.coverage(namespace, self.store).quotas {
                *activity.entry(quota.clone()).or_default() += gpus;
            }
        }
        let summarize = |quota: &Quota| Summary {
            activity: activity.get(&quota.spec.id).copied().unwrap_or_default(),
            waiting: shown(waiting.get(&quota.spec.id).unwrap_or(Amount::NONE), quota),
            ..self.summarize(quota)
        };
        let mut summaries: Vec<_> = self.usage.tree().quotas().map(summarize).collect();
        summaries.sort_by(|one, other| one.id.cmp(&other.id));
        summaries
    }

    pub fn summary(&self, id: &QuotaId) -> Option<Summary> {
        Some(self.summarize(self.usage.tree().quota(id)?))
    }

    fn summarize(&self, quota: &Quota) -> Summary {
        let (tree, now) = (self.usage.tree(), self.usage.now());
        let used = self.total(quota, Sum::Used);
        let headroom = self.headroom(tree.chain(quota), Sum::Used, &used);
        let running = self.total(quota, Sum::Running);
        Summary {
            id: quota.spec.id.clone(),
            parent: tree.chain(quota).nth(1).map(|parent| parent.spec.id.name().into()),
            is_default: quota.spec.is_default,
            is_readable: quota.spec.fault.is_none(),
            mode: quota.spec.mode,
            limits: self.limits(quota),
            guaranteed: quota.guaranteed.by_measure(),
            available: headroom.available(quota, None, Reader::as_is(self.store), now),
            budget: quota.spec.budget,
            spent: quota.spec.consumption(None, now),
            budget_runs_out_on: quota.spec.budget_runs_out_on(now),
            used: shown(&used, quota),
            running: shown(&running, quota),
            preemptible: shown(&running.beyond(self.total(quota, Sum::Regular)), quota),
            spare: self.headroom(tree.chain(quota), Sum::Running, &running).available(
                quota,
                None,
                Reader::as_is(self.store),
                now,
            ),
            schedule: quota
                .spec
                .additions
                .iter()
                .filter_map(|own| own.scheduled(now))
                .collect(),
            waiting: ByMeasure::new(),
            activity: GpuStates::default(),
            problem: self.problem(quota),
        }
    }

    fn total(&self, quota: &Quota, sum: Sum) -> Amount {
        if !quota.spec.is_default {
            return quota.total(sum);
        }
        let namespaces = self.usage.namespaces_under(&quota.spec.id);
        let each = namespaces.map(|namespace| self.usage.of_namespace(namespace, sum));
        each.fold(Amount::default(), |most, one| most.at_least(one))
    }

    pub(super) fn limits(&self, quota: &Quota) -> ByMeasure {
        let limits = quota.spec.limits(self.usage.now());
        limits.map(|(measure, limit)| (measure.clone(), limit)).collect()
    }

    fn problem(&self, quota: &Quota) -> Option<(&'static str, String)> {
        if let Some(defect) = quota.defect() {
            let reason = if quota.spec.fault.is_some() {
                "Unreadable"
            } else {
                "Cycle"
            };
            return Some((reason, format!("{defect}; nothing under it can grow")));
        }
        if let Some(problem) = quota.unknown_models() {
            return Some(("UnknownModel", format!("{problem}; nothing under it can grow")));
        }
        if let Some(parent) = quota
            .spec
            .parent
            .as_ref()
            .filter(|_| self.usage.tree().named_parent(quota).is_none())
        {
            return Some((
                "ParentMissing",
                format!("has the parent {}, which does not exist", Quoted(parent.name())),
            ));
        }
        if let Some(overbooking) = self.overbooking(quota) {
            return Some((OVERBOOKED, format!("has a booking that does not fit: {overbooking}")));
        }
        let cause = quota.spec.why_unmetered(&self.usage.counted().gpu_settings)?;
        Some(("NotMetered", format!("has a budget that never runs out: {cause}")))
    }
}

/// `amount`, with a 0 for the GPUs and for all that `node` limits.
pub(super) fn shown(amount: &Amount, quota: &Quota) -> ByMeasure {
    let mut numbers = amount.by_measure();
    for measure in quota.spec.written_limits().keys().chain([&Measure::Gpus]) {
        numbers.entry(measure.clone()).or_insert(0);
    }
    numbers
}
