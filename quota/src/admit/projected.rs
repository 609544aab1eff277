//! Where one change would leave the quotas that cover it, in numbers.

use std::borrow::Cow;

use admitd_core::store::{Reader, Store};
use jiff::Timestamp;

use super::affected::AffectedWorkload;
use super::change::Change;
use super::replacement::Replacement;
use crate::amount::{Amount, Measure};
use crate::tree::available::Headroom;
use crate::tree::sums::Sum;
use crate::tree::{Coverage, Forecast, Quota};
use crate::usage::reservations::Reservations;
use crate::usage::{Usage, UsageView};
use crate::workload::owner_reference::ObjectId;

/// A write, together with the usage and the reservations that it is checked against.
#[derive(Clone, Copy)]
pub struct Proposal<'a> {
    pub change: &'a Change,
    pub affected: &'a [AffectedWorkload],
    pub usage: &'a Usage,
    pub reservations: &'a Reservations,
    pub read: Reader<'a>,
    pub now: Timestamp,
}

/// The part of a sum that a change is about, without the change and with it.
#[derive(Clone, Default)]
pub struct Step {
    pub before: Amount,
    pub after: Amount,
}

/// Each quota's used or running total, including reservations, without the workloads that this request changes.
pub struct ProjectedUsage<'a> {
    pub sum: Sum,
    pub step: Step,
    usage: &'a Usage,
    namespace: &'a str,
    now: Timestamp,
    /// The new Pod, if it may use a quota's surge.
    surging: Option<Amount>,
    /// The view's charge for the workloads that this request changes.
    own: Amount,
    /// The amounts that the writes in flight add, by namespace.
    reserved: Vec<(&'a str, Cow<'a, Coverage>, Amount)>,
    /// The room under each quota before the write.
    headroom: Headroom<'a>,
}

/// A limit that a write would break.
pub struct Overrun<'a> {
    pub measure: &'a Measure,
    pub limit: u64,
    pub surge: u64,
    pub committed: u64,
}

impl<'a> Proposal<'a> {
    fn namespace(&self) -> &'a str {
        &self.change.key.namespace
    }

    pub fn view(&self) -> UsageView<'a> {
        UsageView {
            usage: self.usage,
            store: self.read.store(),
        }
    }

    /// Whether the write starts a preemptible Pod, or allocates the claim of one.
    pub fn is_preemptible(&self) -> bool {
        self.affected
            .first()
            .and_then(|workload| workload.rise.as_ref())
            .is_some_and(|rise| rise.is_preemptible)
    }

    /// The charge of a top-level workload before and after the write: the larger of what it declares and what its Pods
    /// use.
    pub fn step_of(&self, workload: &AffectedWorkload) -> Step {
        let rise = workload.rise.clone().unwrap_or_default();
        let namespace = self.namespace();
        let stored = self.usage.pods_of(namespace, workload.kind, &workload.name);
        let in_flight = self.reservations.started_for(
            namespace,
            workload.kind,
            &workload.name,
            self.usage,
            &self.change.object_id(),
        );
        let other_pods = stored.beyond(&rise.in_view).plus(&in_flight);
        Step {
            before: workload
                .old
                .demand
                .charge
                .at_least(other_pods.plus(&rise.before).largest()),
            after: workload
                .new
                .demand
                .charge
                .at_least(other_pods.plus(&rise.after).largest()),
        }
    }

    /// Whether the workload takes GPUs that it has not had, unlike a replacement Pod or one of a rollout.
    pub fn expands(&self, workload: &AffectedWorkload) -> bool {
        if self.is_preemptible() || workload.borrows_more() {
            return true;
        }
        let Step { before, after } = self.step_of(workload);
        if workload.rise.is_some() {
            return after.exceeds(before) && !self.replaces_a_pod(workload, &after);
        }
        // A move to another model that is no larger takes nothing more.
        after.gpus() > before.gpus() || after.bytes() > before.bytes()
    }

    /// Whether the written Pod replaces one that still runs, having been taken away from the workload. Done again and
    /// again, that would be growth which no declaration shows.
    pub(crate) fn replaces_an_orphan(&self, workload: &AffectedWorkload) -> bool {
        let (Some(rise), declared @ 1..) = (&workload.rise, workload.new.demand.charge.gpus()) else {
            return false;
        };
        let orphans = self
            .usage
            .orphans_of(self.namespace(), &ObjectId::new(workload.kind, &workload.name));
        let others = self
            .usage
            .pods_of(self.namespace(), workload.kind, &workload.name)
            .beyond(&rise.in_view);
        orphans > 0 && others.plus(&rise.after).largest().gpus().saturating_add(orphans) > declared
    }

    /// Whether the written Pod, which takes its workload to `total`, is beyond the declaration only for a while.
    fn replaces_a_pod(&self, workload: &AffectedWorkload, total: &Amount) -> bool {
        let (Some(pod), Some(rise)) = (self.change.pod(), &workload.rise) else {
            return false;
        };
        let declared = &workload.new.demand.charge;
        let replacement = Replacement {
            id: self.change.object_id(),
            pod,
            gpus: rise.after[Sum::Used].gpus(),
        };
        total.gpus() <= declared.gpus().saturating_mul(2)
            && rise.after[Sum::Used].has_only_models_of(declared)
            && replacement.is_due(
                &ObjectId::new(workload.kind, &workload.name),
                declared.gpus(),
                self.usage,
                self.usage.owners(self.namespace(), self.read),
            )
    }

    pub fn used(&self) -> ProjectedUsage<'a> {
        let mut step = Step::default();
        let mut own = Amount::default();
        for workload in self.affected {
            let Step { before, after } = self.step_of(workload);
            step.before += before;
            step.after += after;
            own += self.usage.charge(workload.kind, self.namespace(), &workload.name) + &workload.absorbed;
        }
        let is_own = |namespace: &str, kind: &str, name: &str| namespace == self.namespace() && self.is_own(kind, name);
        self.projected(Sum::Used, step, own, self.reservations.used(self.usage, is_own))
    }

    /// The regular or the running sum. `None` unless the write raises it, by letting a Pod start or allocating a claim.
    pub fn running(&self, sum: Sum) -> Option<ProjectedUsage<'a>> {
        let rise = self.affected.first()?.rise.as_ref()?;
        let [before, after, own] = [&rise.before, &rise.after, &rise.in_view].map(|sums| sums[sum].clone());
        let step = Some(Step { before, after }).filter(|step| step.after.exceeds(&step.before))?;
        let reserved = self
            .reservations
            .running(sum, self.usage, self.namespace(), &self.change.object_id());
        Some(self.projected(sum, step, own, reserved))
    }

    /// Whether a reservation is for an earlier try of the same write, which does not count against it.
    fn is_own(&self, kind: &str, name: &str) -> bool {
        let is_written = name == self.change.key.name && kind == self.change.source.resource.to_string();
        is_written
            || self
                .affected
                .iter()
                .any(|workload| workload.kind == kind && workload.name == name)
    }

    fn projected(&self, sum: Sum, step: Step, own: Amount, reserved: Vec<(&'a str, Amount)>) -> ProjectedUsage<'a> {
        let store = self.read.store();
        let with_coverage = |(namespace, amount)| (namespace, self.usage.coverage(namespace, store), amount);
        let projected = ProjectedUsage {
            sum,
            step,
            surging: self.surging_pod().filter(|_| sum != Sum::Running),
            reserved: reserved.into_iter().map(with_coverage).collect(),
            ..ProjectedUsage::apart_from(own, self.namespace(), self.usage, self.now)
        };
        projected.with_headroom(store)
    }

    /// The charge of the written Pod or claim, if it may use a quota's surge: it is within what its workload declares,
    /// or replaces another Pod.
    fn surging_pod(&self) -> Option<Amount> {
        let [workload] = self.affected else { return None };
        let rise = workload.rise.as_ref()?;
        let coverage = self.usage.coverage(self.namespace(), self.read.store());
        let has_surge = coverage
            .quotas
            .iter()
            .filter_map(|id| self.usage.tree().quota(id))
            .any(|quota| !quota.spec.surge.is_zero());
        (has_surge && workload.new.demand.charge.gpus() > 0 && !self.expands(workload)).then(|| rise.after.largest())
    }
}

impl<'a> ProjectedUsage<'a> {
    /// The used totals for a workload that is charged `own`, and is about to replace its Pods by ones like `pod`.
    pub fn of_rollout(
        own: Amount,
        pod: Amount,
        namespace: &'a str,
        usage: &'a Usage,
        store: &Store,
        now: Timestamp,
    ) -> Self {
        let projected = Self {
            surging: Some(pod),
            ..Self::apart_from(own, namespace, usage, now)
        };
        projected.with_headroom(store)
    }

    /// The totals of `sum` with `reservations`, for growth in `namespace` that is no workload's yet.
    pub fn beside(
        reservations: &'a Reservations,
        sum: Sum,
        namespace: &'a str,
        view: UsageView<'a>,
        now: Timestamp,
    ) -> Self {
        let UsageView { usage, store } = view;
        let reserved = match sum {
            Sum::Used => reservations.used(usage, |_, _, _| false),
            Sum::Regular | Sum::Running => reservations.running(sum, usage, namespace, &ObjectId::new("", "")),
        };
        let with_coverage = |(namespace, amount)| (namespace, usage.coverage(namespace, store), amount);
        let projected = Self {
            sum,
            reserved: reserved.into_iter().map(with_coverage).collect(),
            ..Self::apart_from(Amount::default(), namespace, usage, now)
        };
        projected.with_headroom(store)
    }

    fn apart_from(own: Amount, namespace: &'a str, usage: &'a Usage, now: Timestamp) -> Self {
        Self {
            sum: Sum::Used,
            step: Step::default(),
            usage,
            namespace,
            now,
            surging: None,
            own,
            reserved: Vec::new(),
            headroom: Headroom::default(),
        }
    }

    fn with_headroom(mut self, store: &Store) -> Self {
        let tree = self.usage.tree();
        let coverage = self.usage.coverage(self.namespace, store);
        let quotas = coverage.quotas.iter().filter_map(|quota| tree.quota(quota));
        // Without children there are no guarantees to keep, and a quota has committed just its total.
        let forecast = match coverage
            .quotas
            .iter()
            .any(|quota| tree.children(quota).next().is_some())
        {
            true => self.forecast(&coverage),
            false => Forecast::new(tree, self.sum),
        };
        let headroom = Headroom::new(
            quotas,
            forecast,
            |quota| self.others(quota) + &self.step.before,
            self.now,
        );
        self.headroom = headroom;
        self
    }

    /// The tree before the change, with the writes in flight.
    fn forecast(&self, coverage: &Coverage) -> Forecast<'a> {
        let mut forecast = Forecast::new(self.usage.tree(), self.sum);
        for leaf in &coverage.leaves {
            forecast.replace(leaf, &self.own, &self.step.before);
        }
        for (_, coverage, amount) in &self.reserved {
            for leaf in &coverage.leaves {
                forecast.replace(leaf, Amount::NONE, amount);
            }
        }
        forecast
    }

    /// The limits of `quota` that the change would break, if its own part became `after`.
    pub fn overruns<'q>(&self, quota: &'q Quota, after: &Amount) -> Vec<Overrun<'q>> {
        let mut overruns = Vec::new();
        for (measure, limit) in quota.spec.limits(self.now) {
            let surge = self
                .surging
                .as_ref()
                .map_or(0, |pod| quota.spec.surge_for(measure, pod));
            let added = self.added(measure, after);
            if !self.headroom.fits(quota, measure, limit.saturating_add(surge), added) {
                let committed = self.headroom.committed_with(quota, measure, added);
                overruns.push(Overrun {
                    measure,
                    limit,
                    surge,
                    committed,
                });
            }
        }
        overruns
    }

    /// The amount that `quota` has committed, guarantees included: before the write, and after it.
    pub fn committed(&self, quota: &Quota, measure: &Measure) -> [u64; 2] {
        [0, self.added(measure, &self.step.after)].map(|added| self.headroom.committed_with(quota, measure, added))
    }

    fn added(&self, measure: &Measure, after: &Amount) -> u128 {
        after.exactly(measure).saturating_sub(self.step.before.exactly(measure))
    }

    /// Whether several children of `quota` cover the namespace, so that it commits the change for each.
    pub fn is_committed_twice(&self, quota: &Quota) -> bool {
        self.headroom.children_of(quota).count() > 1
    }

    /// The amount that the writes in flight have reserved under `quota`.
    pub fn reserved(&self, quota: &Quota) -> Amount {
        let mut reserved = Amount::default();
        for (namespace, coverage, amount) in &self.reserved {
            if coverage.has(&quota.spec.id) && (!quota.spec.is_default || *namespace == self.namespace) {
                reserved += amount;
            }
        }
        reserved
    }

    /// The amount that all other workloads under `quota` have, reservations included.
    pub fn others(&self, quota: &Quota) -> Amount {
        let total = self.usage.total_for(quota, self.namespace, self.sum);
        total.beyond(&self.own) + self.reserved(quota)
    }
}
