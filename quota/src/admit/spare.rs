//! Whether a preemptible Pod may start by itself, or must wait for the leader to give it its turn.

use admitd_core::admission::violation::Violation;

use super::checks::spare::NO_SPARE_GPUS;
use super::projected::Proposal;
use crate::amount::{Amount, Measure};
use crate::tree::Quota;
use crate::tree::sums::Sum;
use crate::usage::UsageView;

impl Proposal<'_> {
    /// The reason why the written Pod, if it is a preemptible one that starts, must wait for its turn even where it fits.
    pub fn reason_to_queue(&self) -> Option<Violation> {
        let workload = self
            .affected
            .first()
            .filter(|_| self.is_preemptible() && self.change.pod().is_some())?;
        let (rise, demand) = (workload.rise.as_ref()?, &workload.new.demand);
        let cause = if demand.starts_whole && demand.preemptible.gpus() > rise.after[Sum::Running].gpus() {
            "its Pods start together"
        } else if !rise.unallocated.is_zero() {
            "its claims need spare GPUs"
        } else if self.view().has_earlier_claimants(&self.change.key.namespace) {
            "other Pods wait for the same GPUs"
        } else {
            return None;
        };
        let message = format!(
            "exceeded quota: {} is preemptible and must wait for its turn, since {cause}",
            workload.label
        );
        Some(Violation::new(NO_SPARE_GPUS, self.change.path(), message))
    }
}

impl<'a> UsageView<'a> {
    /// Whether any Pod waits for room, or has some kept for it, under a quota of `namespace`.
    fn has_earlier_claimants(&self, namespace: &str) -> bool {
        let Self { usage, store } = *self;
        let coverage = usage.coverage(namespace, store);
        let borrowers = usage.borrowers();
        let waiting = usage.waiting().keys().chain(usage.waiting_for_spare().keys());
        let kept_for = borrowers.incomplete.iter().chain(&borrowers.unallocated);
        let mut others = waiting.chain(kept_for.map(|(namespace, _)| namespace));
        others.any(|other| **other == *namespace || usage.shares_a_quota(&coverage, other, store))
    }

    /// The first quota over `namespace` that is enforced and has no spare room for `amount`, with the measure that it lacks.
    pub fn lacks_spare_room(&self, namespace: &str, amount: &Amount) -> Option<(&'a Quota, &'a Measure)> {
        let usage = self.usage;
        let coverage = usage.coverage(namespace, self.store);
        let quotas = || coverage.quotas.iter().filter_map(|id| usage.tree().quota(id));
        let spare = self.headroom(quotas(), Sum::Running, usage.of_namespace(namespace, Sum::Running));
        quotas().filter(|quota| quota.enforces()).find_map(|quota| {
            let mut limits = quota.spec.limits(usage.now());
            let short = limits.find(|(measure, limit)| !spare.fits(quota, measure, *limit, amount.exactly(measure)))?;
            Some((quota, short.0))
        })
    }
}
