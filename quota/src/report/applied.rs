//! What the tenants of a namespace may know of the quotas that cover it.

use std::cmp::Reverse;

use admitd_core::store::Reader;

use super::summary::{headroom, shown};
use crate::amount::Amount;
use crate::api::applied_gpu_quota::{AppliedStatus, AppliedWorkload, QuotaReference, WaitingPods};
use crate::api::cluster_gpu_quota::Amounts;
use crate::tree::sums::Sum;
use crate::usage::UsageView;
use crate::usage::reservations::Reservations;
use crate::usage::waiting::Place;

/// Keeps an AppliedGPUQuota small.
const WORKLOADS_SHOWN: usize = 500;
const WAITING_SHOWN: usize = 20;
/// Whoever may create GPUQuotas in a namespace must not be able to keep us writing. ClusterGPUQuotas come first.
const QUOTAS_SHOWN: usize = 32;

impl UsageView<'_> {
    /// The status of each AppliedGPUQuota that `namespace` should have.
    pub fn applied_in(&self, namespace: &str) -> Vec<AppliedStatus> {
        let Self { usage, store } = *self;
        let coverage = usage.coverage(namespace, store);
        if coverage.quotas.is_empty() {
            return Vec::new();
        }
        let quotas = || coverage.quotas.iter().filter_map(|id| usage.tree().quota(id));
        let here = usage.of_namespace(namespace, Sum::Used);
        let headroom = headroom(quotas(), here);
        let (workloads, more_workloads) = self.workloads_in(namespace);
        let waiting = self.waiting_in(namespace);
        let mut applied = Vec::new();
        for quota in quotas().take(QUOTAS_SHOWN) {
            let spec = &quota.spec;
            let available = headroom.available(quota, Some(namespace), Reader::as_is(store), usage.now());
            applied.push(AppliedStatus {
                quota: QuotaReference {
                    kind: spec.kind().into(),
                    namespace: spec.id.namespace().into(),
                    name: spec.id.name().into(),
                },
                limits: Amounts::from(&self.limits(quota)),
                used: Amounts::from(&shown(&usage.total_for(quota, namespace, Sum::Used), quota)),
                used_here: Amounts::from(&shown(here, quota)),
                available: Amounts::from(&available),
                budget: spec.budget,
                spent: (!spec.budget.is_empty() && !spec.is_default).then(|| spec.consumption(None, usage.now())),
                budget_runs_out_on: spec.budget_runs_out_on(usage.now()).filter(|_| !spec.is_default),
                spent_here: None,
                mode: spec.mode,
                contact: spec.contact.clone(),
                workloads: workloads.clone(),
                more_workloads,
                waiting: waiting.clone(),
            });
        }
        applied
    }

    fn waiting_in(&self, namespace: &str) -> Vec<WaitingPods> {
        let Some(waiting) = self.usage.waiting().get(namespace) else {
            return Vec::new();
        };
        let describe = |place: &Place| {
            let workload = waiting.workloads.get(&place.workload)?;
            let obstacle = self.take_turn(place, 1, &mut Reservations::default()).obstacle;
            Some(WaitingPods {
                workload: AppliedWorkload {
                    resource: place.workload.kind.into(),
                    name: place.workload.name.to_string(),
                    charge: Amounts::from(&workload.total.by_measure()),
                },
                pods: workload.pods.len(),
                since: format!("{:.0}", place.since),
                reason: obstacle.as_ref().map_or("", |obstacle| obstacle.reason).into(),
                quota: obstacle
                    .and_then(|obstacle| obstacle.quota)
                    .map(|quota| quota.to_string())
                    .unwrap_or_default(),
            })
        };
        waiting.places.iter().take(WAITING_SHOWN).filter_map(describe).collect()
    }

    /// The largest workloads of `namespace`, and how many others there are.
    fn workloads_in(&self, namespace: &str) -> (Vec<AppliedWorkload>, usize) {
        let mut all: Vec<_> = self.usage.charges_in(namespace).collect();
        all.sort_by_key(|(_, _, charge)| Reverse(charge.gpus()));
        let more = all.len().saturating_sub(WORKLOADS_SHOWN);
        let workload = |(resource, name, charge): (&str, &str, &Amount)| AppliedWorkload {
            resource: resource.into(),
            name: name.into(),
            charge: Amounts::from(&charge.by_measure()),
        };
        (all.into_iter().take(WORKLOADS_SHOWN).map(workload).collect(), more)
    }
}
