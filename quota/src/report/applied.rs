//! What the tenants of a namespace may know of the quotas that cover it.

use std::cmp::Reverse;

use admitd_core::store::Reader;
use jiff::Timestamp;

use super::summary::shown;
use crate::admit::checks::spare::NO_SPARE_GPUS;
use crate::admit::waiting::Room;
use crate::amount::Amount;
use crate::api::applied_gpu_quota::{AppliedStatus, AppliedWorkload, Idle, QuotaReference, WaitingPods};
use crate::api::cluster_gpu_quota::Amounts;
use crate::tree::sums::Sum;
use crate::usage::UsageView;
use crate::usage::reservations::Reservations;
use crate::usage::waiting::Place;
use crate::workload::owner_reference::ObjectId;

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
        let headroom = self.headroom(quotas(), Sum::Used, here);
        let running_here = usage.of_namespace(namespace, Sum::Running);
        let spare = self.headroom(quotas(), Sum::Running, running_here);
        let (workloads, more_workloads) = self.workloads_in(namespace);
        let waiting = self.waiting_pods(namespace);
        let mut applied = Vec::new();
        for quota in quotas().take(QUOTAS_SHOWN) {
            let spec = &quota.spec;
            let available = headroom.available(quota, Some(namespace), Reader::as_is(store), usage.now());
            let running = usage.total_for(quota, namespace, Sum::Running);
            applied.push(AppliedStatus {
                quota: QuotaReference {
                    kind: spec.kind().into(),
                    namespace: spec.id.namespace().into(),
                    name: spec.id.name().into(),
                },
                limits: Amounts::from(&self.limits(quota)),
                used: Amounts::from(&shown(&usage.total_for(quota, namespace, Sum::Used), quota)),
                running: Amounts::from(&running.by_measure()),
                preemptible: Amounts::from(
                    &running
                        .beyond(usage.total_for(quota, namespace, Sum::Regular))
                        .by_measure(),
                ),
                used_here: Amounts::from(&shown(here, quota)),
                available: Amounts::from(&available),
                preemptible_here: Amounts::from(
                    &running_here
                        .beyond(usage.of_namespace(namespace, Sum::Regular))
                        .by_measure(),
                ),
                spare: Amounts::from(&spare.available(quota, Some(namespace), Reader::as_is(store), usage.now())),
                schedule: spec
                    .additions
                    .iter()
                    .filter_map(|own| own.scheduled(usage.now()))
                    .collect(),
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

    fn waiting_pods(&self, namespace: &str) -> Vec<WaitingPods> {
        let describe = |(place, is_preemptible): (&Place, bool)| {
            let workload = self
                .usage
                .waiting_in(namespace, is_preemptible)?
                .workloads
                .get(&place.workload)?;
            let obstacle = if is_preemptible {
                let short = self.lacks_spare_room(namespace, &workload.total);
                short.map(|(quota, _)| (NO_SPARE_GPUS, Some(quota.spec.id.clone())))
            } else {
                let turn = self.take_turn(place, 1, Room::Now, &mut Reservations::default());
                turn.obstacle.map(|obstacle| (obstacle.reason, obstacle.quota))
            };
            let (reason, quota) = obstacle.unwrap_or_default();
            Some(WaitingPods {
                workload: AppliedWorkload {
                    busy: false,
                    idle: None,
                    ..self.describe(namespace, &place.workload, &workload.total, is_preemptible)
                },
                pods: workload.pods.len(),
                since: format!("{:.0}", place.since),
                reason: reason.into(),
                quota: quota.map(|quota| quota.to_string()).unwrap_or_default(),
            })
        };
        let places = |is_preemptible| {
            let waiting = self.usage.waiting_in(namespace, is_preemptible).into_iter();
            waiting.flat_map(move |waiting| waiting.places.iter().map(move |place| (place, is_preemptible)))
        };
        places(false)
            .chain(places(true))
            .take(WAITING_SHOWN)
            .filter_map(describe)
            .collect()
    }

    fn describe(&self, namespace: &str, id: &ObjectId, charge: &Amount, preemptible: bool) -> AppliedWorkload {
        let owners = self.usage.owners(namespace, Reader::as_is(self.store));
        let activity = self.usage.activity_of(namespace, id);
        AppliedWorkload {
            resource: id.kind.into(),
            name: id.name.to_string(),
            charge: Amounts::from(&charge.by_measure()),
            preemptible,
            owner: owners.belongs_to(id).map(String::from),
            created: owners.about(id).and_then(|about| about.created),
            busy: activity.is_some_and(|own| own.gpus.busy > 0),
            idle: activity.and_then(|own| {
                Some(Idle {
                    since: Timestamp::from_second(own.idle_since?.as_second()).ok()?,
                    amounts: Amounts::from(&own.amount.by_measure()),
                    hourly_cost: own.hourly_cost,
                })
            }),
        }
    }

    /// The largest workloads of `namespace`, and how many others there are.
    fn workloads_in(&self, namespace: &str) -> (Vec<AppliedWorkload>, usize) {
        let regular = self
            .usage
            .charges_in(namespace)
            .map(|(kind, name, charge)| (kind, name, charge.clone(), false));
        let borrowers = self.usage.borrowers().by_namespace.get(namespace).into_iter().flatten();
        let preemptible = borrowers.map(|(id, _)| {
            (
                id.kind,
                &*id.name,
                self.usage.pods_of(namespace, id.kind, &id.name).preemptible(),
                true,
            )
        });
        let mut all: Vec<_> = regular
            .chain(preemptible.filter(|(_, _, charge, _)| !charge.is_zero()))
            .collect();
        all.sort_by_key(|(_, _, charge, _)| Reverse(charge.gpus()));
        let more = all.len().saturating_sub(WORKLOADS_SHOWN);
        let workload = |(kind, name, charge, preemptible): (&'static str, &str, Amount, bool)| {
            self.describe(namespace, &ObjectId::new(kind, name), &charge, preemptible)
        };
        (all.into_iter().take(WORKLOADS_SHOWN).map(workload).collect(), more)
    }
}
