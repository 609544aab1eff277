//! Copying out of the view all that the choice needs, one namespace at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use admitd_core::k8s::resource::Key;
use admitd_core::store::Reader;
use jiff::Timestamp;

use super::Plan;
use super::pool::{Index, Pool, Quotas};
use super::work::{Running, State, Workload};
use crate::amount::Amount;
use crate::tree::Quota;
use crate::tree::available::{admits_no_growth, has_spent_a_budget};
use crate::tree::sums::Sum;
use crate::usage::UsageView;
use crate::usage::borrowers::Borrower;
use crate::workload::kinds::pod::LivePod;
use crate::workload::kinds::resource_claim::ResourceClaim;
use crate::workload::owner_reference::{CLAIM_KIND, ObjectId, POD_KIND};

/// The most workloads of one namespace that have not started, and the most replicas of one workload, that get a turn.
const TURNS_IN_NAMESPACE: usize = 200;
const REPLICAS: usize = 64;

/// The preemptible work of a cluster, and the regular Pods that it must make room for.
pub struct Survey {
    pub(super) quotas: Quotas,
    /// The regular Pods that could start but for preemptible work, each with its lowest quotas.
    due: Vec<(Vec<Index>, Amount)>,
    pub(super) workloads: Vec<Workload>,
    pub(super) running: Vec<Running>,
    pub(super) now: Timestamp,
    /// What needs no choice.
    pub(super) plan: Plan,
}

/// One preemptible Pod with the GPUs of its claims.
struct Pod<'a> {
    name: &'a Arc<str>,
    pod: &'a LivePod,
    amount: Amount,
    allocated: Amount,
    unbound_since: Option<Timestamp>,
}

impl Survey {
    /// `due` are the waiting regular Pods that [`UsageView::take_turn`] would start after a preemption.
    pub fn new(view: UsageView, due: &[Key]) -> Self {
        let usage = view.usage;
        let mut quotas = Quotas::of(view);
        let still_waiting = due.iter().filter_map(|key| {
            let pod = usage.waiting().get(&*key.namespace)?.pods.get(&*key.name)?;
            Some((&*key.namespace, pod.charge.wanted()))
        });
        // A tenant can make a Pod's claim template larger later on, so it counts only while the quotas are kept.
        let unallocated = usage.borrowers().unallocated.iter().filter_map(|(namespace, id)| {
            let charge = usage
                .pod_charge(namespace, id)
                .filter(|charge| !charge.is_preemptible)?;
            let pod = usage
                .owners(namespace, Reader::as_is(view.store))
                .row(id)?
                .typed::<LivePod>()?;
            let of_claim =
                |name| Some(usage.pod_charge(namespace, &ObjectId::new(CLAIM_KIND, name))?.sums[Sum::Running].clone());
            let allocated: Amount = pod.claims().filter_map(of_claim).sum();
            let is_kept = |quota: &Quota| {
                quota
                    .spec
                    .limits(usage.now())
                    .all(|(measure, limit)| usage.total_for(quota, namespace, Sum::Used).get(measure) <= limit)
            };
            enforcing(namespace, view)
                .into_iter()
                .all(is_kept)
                .then(|| (&**namespace, charge.unallocated.beyond(allocated)))
        });
        let due = still_waiting.chain(unallocated);
        Self {
            due: due
                .map(|(namespace, amount)| (quotas.leaves_of(namespace, view), amount))
                .collect(),
            quotas,
            workloads: Vec::new(),
            running: Vec::new(),
            now: usage.now(),
            plan: Plan::default(),
        }
    }

    /// The namespaces that must be [added](Self::add_namespace).
    pub fn namespaces(view: UsageView) -> BTreeSet<Box<str>> {
        let borrowers = view.usage.borrowers();
        let unallocated = borrowers.unallocated.iter().map(|(namespace, _)| namespace);
        borrowers.by_namespace.keys().chain(unallocated).cloned().collect()
    }

    /// The pool with the regular Pods that run or are due.
    pub(super) fn regular_pool(&self) -> Pool<'_> {
        let mut pool = self.quotas.pool();
        self.due.iter().for_each(|(leaves, amount)| pool.add(leaves, amount));
        pool
    }

    pub(super) fn leaves_of(&self, running: &Running) -> &[Index] {
        &self.workloads[running.workload].leaves
    }

    /// `is_refused` tells the Pods that the last write to was refused. Such a Pod waits without a turn, or stays
    /// preemptible although its workload no longer is.
    pub fn add_namespace(
        &mut self,
        view: UsageView,
        namespace: &str,
        is_enforced: bool,
        is_refused: &dyn Fn(&Key) -> bool,
    ) {
        let usage = view.usage;
        let read = Reader::as_is(view.store);
        let borrowers = usage.borrowers().by_namespace.get(namespace);
        let waiting = usage.waiting_for_spare().get(namespace);
        let mut pods_by_workload = self.preemptible_pods(view, namespace);
        let first_in_line = waiting
            .iter()
            .flat_map(|own| own.places.iter().take(TURNS_IN_NAMESPACE));
        let with_turn: BTreeSet<_> = first_in_line
            .map(|place| &place.workload)
            .chain(pods_by_workload.keys().copied())
            .collect();
        let suspended = borrowers
            .into_iter()
            .flatten()
            .filter(|(_, own)| own.marks.is_suspended);
        for id in suspended.map(|(id, _)| id).chain(with_turn.iter().copied()) {
            pods_by_workload.entry(id).or_default();
        }

        let quotas = if is_enforced {
            enforcing(namespace, view)
        } else {
            Vec::new()
        };
        let spent = quotas
            .iter()
            .find(|quota| has_spent_a_budget(quota, Some(namespace), read, usage.now()));
        let closed = quotas
            .iter()
            .find(|quota| admits_no_growth(quota, Some(namespace), read, usage.now()));
        let leaves: Arc<[Index]> = self.quotas.leaves_of(namespace, view).into();
        let namespace: Arc<str> = namespace.into();
        let unknown = Borrower::default();
        for (id, pods) in pods_by_workload {
            let borrower = borrowers.and_then(|all| all.get(id)).unwrap_or(&unknown);
            if borrower.marks.is_suspended && pods.is_empty() {
                self.plan.to_resume.push((namespace.clone(), id.clone()));
                continue;
            }
            let gated = waiting
                .filter(|_| with_turn.contains(id))
                .and_then(|all| Some((all, all.workloads.get(id)?)));
            let most = if borrower.starts_whole { usize::MAX } else { REPLICAS };
            let mut gated_pods = Vec::new();
            for (all, (_, name)) in gated
                .iter()
                .flat_map(|(all, own)| own.pods.iter().take(most).map(move |pod| (all, pod)))
            {
                gated_pods.extend(all.pods.get(name).map(|pod| (name.clone(), pod.charge.wanted())));
            }
            if gated_pods
                .iter()
                .any(|(name, _)| is_refused(&Key::new(&namespace, name)))
            {
                gated_pods.clear();
            }
            if !is_enforced {
                self.plan
                    .starts
                    .extend(gated_pods.drain(..).map(|(name, _)| Key::new(&namespace, &name)));
            }
            let below_floor = quotas.iter().find(|quota| quota.spec.floor > Some(borrower.priority));
            let bars = [
                (spent, "budget"),
                (closed, "quota-unreadable"),
                (below_floor, "priority"),
            ];
            self.workloads.push(Workload {
                namespace: namespace.clone(),
                id: id.clone(),
                leaves: leaves.clone(),
                priority: borrower.priority,
                is_idle: usage
                    .activity_of(&namespace, id)
                    .is_some_and(|own| own.idle_since.is_some()),
                starts_whole: borrower.starts_whole,
                has_regular_pods: !usage.pods_of(&namespace, id.kind, &id.name)[Sum::Regular].is_zero(),
                is_being_preempted: borrower.marks.is_suspended
                    || (borrower.starts_whole && pods.iter().any(|own| own.pod.marks.is_target)),
                lacking: borrower.whole.clone(),
                started: None,
                waiting: gated_pods,
                waits_since: gated
                    .and_then(|(_, own)| own.pods.first())
                    .map_or(Timestamp::MAX, |(since, _)| *since),
                bar: bars
                    .into_iter()
                    .find_map(|(quota, reason)| Some((quota?.spec.id.clone(), reason))),
            });
            let is_spared = |pod: &Pod| {
                !is_enforced || (loses_label(pod.pod, id, borrower) && !is_refused(&Key::new(&namespace, pod.name)))
            };
            for pod in pods {
                let state = match spent {
                    _ if is_spared(&pod) => State::Spared,
                    Some(quota) => State::OutOfBudget(quota.spec.id.clone()),
                    None => State::Runs,
                };
                self.add_pod(pod, state);
            }
        }
    }

    /// Adds a Pod of the last workload. `state` is its state unless it is stopping.
    fn add_pod(&mut self, own: Pod, state: State) {
        let Pod {
            name,
            pod,
            amount,
            allocated,
            unbound_since,
        } = own;
        let position = self.workloads.len() - 1;
        let workload = &mut self.workloads[position];
        let state = match state {
            _ if pod.ends_at.is_some() => State::Terminating,
            _ if pod.marks.is_target || workload.is_being_preempted => State::Targeted,
            state => state,
        };
        let since = (
            pod.binding.as_ref().map_or(i64::MAX, |binding| binding.bound),
            pod.created,
        );
        let is_part_of_whole = workload.starts_whole && ![State::Terminating, State::Spared].contains(&state);
        if state != State::Terminating {
            workload.lacking = workload.lacking.beyond(&amount);
        }
        if let Some(whole) = workload.started.filter(|_| is_part_of_whole) {
            let whole = &mut self.running[whole];
            whole.pods.push(name.clone());
            whole.amount += amount;
            whole.allocated += allocated;
            whole.unbound_since = whole.unbound_since.into_iter().chain(unbound_since).min();
            whole.since = whole.since.min(since);
            return;
        }
        workload.has_regular_pods |= state == State::Spared;
        workload.started = workload.started.or(is_part_of_whole.then_some(self.running.len()));
        self.running.push(Running {
            workload: position,
            pods: vec![name.clone()],
            amount,
            allocated,
            unbound_since,
            since,
            state,
        });
    }

    /// The preemptible Pods of `namespace` that have started. Also notes all Pods whose label is out of step.
    fn preemptible_pods<'a>(
        &mut self,
        view: UsageView<'a>,
        namespace: &'a str,
    ) -> BTreeMap<&'a ObjectId, Vec<Pod<'a>>> {
        let usage = view.usage;
        let owners = usage.owners(namespace, Reader::as_is(view.store));
        let borrowers = usage.borrowers().by_namespace.get(namespace);
        let mut check_label = |name: &str, pod: &LivePod, workload: &ObjectId| {
            let Some(borrower) = borrowers
                .and_then(|all| all.get(workload))
                .filter(|_| pod.ends_at.is_none())
            else {
                return;
            };
            if loses_label(pod, workload, borrower) {
                self.plan.to_unlabel.push(Key::new(namespace, name));
            } else if borrower.marks.is_labelled && !pod.marks.has_label && usage.is_covered(namespace) {
                self.plan.to_label.push(Key::new(namespace, name));
            }
        };
        let pod_named = |name: &str| owners.row(&ObjectId::new(POD_KIND, name))?.typed::<LivePod>();
        let waiting = [false, true]
            .into_iter()
            .filter_map(|is_preemptible| usage.waiting_in(namespace, is_preemptible));
        for (name, waiting) in waiting.flat_map(|all| &all.pods) {
            pod_named(name)
                .into_iter()
                .for_each(|pod| check_label(name, pod, &waiting.charge.workload));
        }

        let mut amounts: BTreeMap<&Arc<str>, (&ObjectId, [Amount; 2])> = BTreeMap::new();
        for (id, charge) in usage
            .running_in(namespace)
            .into_iter()
            .flat_map(|running| running.pod_charges())
        {
            let Some(row) = owners.row(id) else { continue };
            if let Some(pod) = row.typed::<LivePod>().filter(|pod| !pod.gates.quota) {
                check_label(&id.name, pod, &charge.workload);
            }
            let claim_owner = row.typed::<ResourceClaim>().and_then(|claim| claim.owner.as_ref());
            if charge.is_preemptible {
                let name = claim_owner.map_or(&id.name, |owner| &owner.id.name);
                let (_, [running, wanted]) = amounts.entry(name).or_insert((&charge.workload, Default::default()));
                *running += &charge.sums[Sum::Running];
                *wanted += if claim_owner.is_none() {
                    charge.wanted()
                } else {
                    Amount::default()
                };
            }
        }
        let mut by_workload: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (name, (workload, [running, wanted])) in amounts {
            let unbound = usage
                .borrowers()
                .unbound
                .get(&(namespace.into(), ObjectId::new(POD_KIND, name)));
            by_workload
                .entry(workload)
                .or_default()
                .extend(pod_named(name).map(|pod| Pod {
                    name,
                    pod,
                    amount: running.at_least(wanted),
                    allocated: running,
                    unbound_since: unbound.copied(),
                }));
        }
        by_workload
    }
}

fn enforcing<'a>(namespace: &str, view: UsageView<'a>) -> Vec<&'a Quota> {
    let mut quotas = view
        .usage
        .covering(namespace, Reader::as_is(view.store))
        .unwrap_or_default();
    quotas.retain(|quota| quota.enforces());
    quotas
}

/// Whether the Pod has its label from a workload that no longer has it. A Pod that has lost its owner keeps the label.
fn loses_label(pod: &LivePod, workload: &ObjectId, borrower: &Borrower) -> bool {
    pod.marks.is_inherited && !pod.marks.is_target && workload.kind != POD_KIND && !borrower.marks.is_labelled
}
