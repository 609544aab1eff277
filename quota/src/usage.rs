//! Running totals of charges, kept in step with the store one change at a time.

pub mod activity;
pub mod borrowers;
mod coverage;
pub mod hardware;
pub(crate) mod pod_charge;
pub mod reservations;
mod running;
pub mod waiting;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::resource::Key;
use admitd_core::store::{Namespace, Reader, Source, Store, Table, Undecided};
use jiff::Timestamp;

use self::activity::NamespaceActivity;
use self::borrowers::Borrowers;
use self::hardware::{Discovered, Placements};
use self::running::Running;
use self::waiting::Waiting;
use crate::amount::Amount;
use crate::api::cluster_gpu_quota::ClusterGpuQuota;
use crate::api::gpu_quota::GpuQuota;
use crate::api::token_budget::TokenBudget;
use crate::requests::device_class::GpuClasses;
use crate::requests::node_index::NodeIndex;
use crate::tree::scope::{LabelFilter, stored_namespace};
use crate::tree::sums::{Sum, Sums};
use crate::tree::{Coverage, Quota, Tree};
use crate::workload::demand::Demand;
use crate::workload::kind::{Assessor, Role, WorkloadKind};
use crate::workload::owner_reference::ObjectId;
use crate::workload::registry::CountedKinds;

/// GPU usage by workload, by namespace and by quota.
#[derive(Debug)]
pub struct Usage {
    counted: CountedKinds,
    sources: Vec<Source>,

    nodes: NodeIndex,
    classes: GpuClasses,
    placements: Placements,
    discovered: Arc<Discovered>,
    tree: Tree,
    /// Every namespace that is in the view or uses something.
    namespaces: HashMap<Box<str>, NamespaceUsage>,
    /// The regular Pods that wait, and the preemptible ones.
    waiting: [BTreeMap<Box<str>, Waiting>; 2],
    borrowers: Borrowers,
    activity: HashMap<Box<str>, NamespaceActivity>,
    revision: u64,
    now: Timestamp,
    /// The Pods that are being deleted, by the end of their grace period.
    ending: BTreeSet<(Timestamp, Key)>,
    /// The times at which some quota's limits or budget change by themselves.
    deadlines: BTreeSet<Timestamp>,
}

#[derive(Debug, Default)]
struct NamespaceUsage {
    /// The namespace's labels when `coverage` was last worked out in whole.
    labels: LabelFilter,
    /// The charge of each workload that uses something, by the name of its kind and then its own.
    charges: BTreeMap<&'static str, BTreeMap<Box<str>, Box<Amount>>>,
    sums: Sums,
    /// The namespace's Pods and ResourceClaims, if it has any that count.
    running: Option<Box<Running>>,
    coverage: Coverage,
    /// The revision at which `charges` last changed.
    revision: u64,
}

/// GPU usage, together with the tables that it was added up from.
#[derive(Clone, Copy)]
pub struct UsageView<'a> {
    pub usage: &'a Usage,
    pub store: &'a Store,
}

impl UsageView<'_> {
    /// Whether every table that the usage depends on can be relied on.
    pub fn is_reliable(&self) -> bool {
        let is_reliable = |source| {
            self.store
                .table(source)
                .is_some_and(|table| table.health().is_reliable())
        };
        self.usage.sources().iter().all(is_reliable)
    }

    /// The objects that the object `key` of `source` owns, directly or through others.
    pub fn descendants(&self, source: &Source, key: &Key) -> Vec<(Source, Key)> {
        let counted = self.usage.counted();
        let Some(kind) = counted.kinds.iter().find(|kind| kind.source == *source) else {
            return Vec::new();
        };
        let owners = self.usage.owners(&key.namespace, Reader::as_is(self.store));
        let descendants = owners.descendants(&ObjectId::new(kind.name, &key.name));
        let locate = |id: &ObjectId| Some((counted.kind(id.kind)?.source, Key::new(&key.namespace, &id.name)));
        descendants.iter().filter_map(locate).collect()
    }
}

impl Usage {
    /// Adds up all the workloads in `store`.
    pub fn new(store: &Store, counted: CountedKinds, now: Timestamp) -> Self {
        let mut usage = Self {
            nodes: NodeIndex::new(counted.gpu_settings.models.len()),
            classes: GpuClasses::named_in(&counted.gpu_settings),
            placements: Placements::default(),
            discovered: Arc::default(),
            sources: counted.sources(),
            counted,

            tree: Tree::default(),
            namespaces: HashMap::new(),
            waiting: Default::default(),
            borrowers: Borrowers::default(),
            activity: HashMap::new(),
            revision: 0,
            now,
            ending: BTreeSet::new(),
            deadlines: BTreeSet::new(),
        };
        usage.read_hardware(store);
        for source in [
            Source::of::<GpuQuota>(),
            Source::of::<ClusterGpuQuota>(),
            Source::of::<Namespace>(),
        ] {
            for (key, _) in store.table(&source).into_iter().flat_map(Table::rows) {
                usage.follow_object(store, &source, &key);
            }
        }
        usage.refresh_everything(store);
        usage
    }

    /// The kinds that count.
    pub fn counted(&self) -> &CountedKinds {
        &self.counted
    }

    /// The tables that the usage depends on.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// The sum that counts against the limits of `quota`, for a write in `namespace`.
    pub(crate) fn total_for(&self, quota: &Quota, namespace: &str, sum: Sum) -> Amount {
        if quota.spec.is_default {
            self.of_namespace(namespace, sum).clone()
        } else {
            quota.total(sum)
        }
    }

    pub fn of_namespace(&self, namespace: &str, sum: Sum) -> &Amount {
        self.namespaces
            .get(namespace)
            .map_or(Amount::NONE, |usage| &usage.sums[sum])
    }

    /// The charge of one workload. `kind` is the name of its kind.
    pub fn charge(&self, kind: &str, namespace: &str, name: &str) -> &Amount {
        let charge = self
            .namespaces
            .get(namespace)
            .and_then(|usage| usage.charges.get(kind)?.get(name));
        charge.map_or(Amount::NONE, Box::as_ref)
    }

    /// The workloads of a namespace that use something, by the name of their kind and their own.
    pub(crate) fn charges_in(&self, namespace: &str) -> impl Iterator<Item = (&'static str, &str, &Amount)> {
        let by_kind = self
            .namespaces
            .get(namespace)
            .into_iter()
            .flat_map(|usage| &usage.charges);
        by_kind.flat_map(|(kind, charges)| charges.iter().map(|(name, charge)| (*kind, &**name, &**charge)))
    }

    /// The workloads of one kind that use something, and whose names start with `prefix`.
    pub(crate) fn charges_by_prefix<'a>(
        &'a self,
        namespace: &str,
        kind: &str,
        prefix: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a Amount)> + use<'a> {
        let charges = self.namespaces.get(namespace).and_then(|usage| usage.charges.get(kind));
        let from_prefix = charges
            .into_iter()
            .flat_map(move |charges| charges.range::<str, _>((Bound::Included(prefix), Bound::Unbounded)));
        from_prefix
            .take_while(move |(name, _)| name.starts_with(prefix))
            .map(|(name, charge)| (&**name, &**charge))
    }

    /// A number that rises whenever a summary may have changed.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// This usage as the successor of one that got to `revision`.
    pub fn following(mut self, revision: u64) -> Self {
        self.revision = revision + 1;
        for usage in self.namespaces.values_mut() {
            usage.revision = 0;
        }
        self
    }

    /// Every namespace that is in the view or uses something.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.namespaces.keys().map(AsRef::as_ref)
    }

    /// The namespaces whose own workloads have changed after `revision`.
    pub fn namespaces_changed_since(&self, revision: u64) -> impl Iterator<Item = &str> {
        let changed = self
            .namespaces
            .iter()
            .filter(move |(_, usage)| usage.revision > revision);
        changed.map(|(namespace, _)| &**namespace)
    }

    /// Catches up with what ends by itself.
    pub fn pass_time(&mut self, store: &Store, now: Timestamp) {
        self.now = self.now.max(now);
        self.end_pods(store);
        if self.deadlines.first().is_some_and(|until| *until <= self.now) {
            self.tree.pass_time(self.now);
            let next = self
                .tree
                .quotas()
                .filter_map(|quota| quota.spec.next_deadline(self.now));
            self.deadlines = next.collect();
            self.revision += 1;
        }
    }

    /// Catches up with a change to some objects of `source`.
    pub fn follow(&mut self, store: &Store, source: &Source, keys: &[Key]) {
        if keys.is_empty() || self.follow_hardware(store, source, keys) {
            return;
        }
        for key in keys {
            self.follow_object(store, source, key);
        }
        self.prune_placements(store);
    }

    fn follow_object(&mut self, store: &Store, source: &Source, key: &Key) {
        if *source == Source::of::<Namespace>() {
            return self.cover_namespace(store, &key.name);
        }
        if *source == Source::of::<GpuQuota>() || *source == Source::of::<ClusterGpuQuota>() {
            return self.cover_by_quota(store, &QuotaId::of(key));
        }
        if *source == Source::of::<TokenBudget>() {
            // A spent TokenBudget leaves nothing available.
            self.revision += 1;
        }
        for kind in self.counted.kinds.clone() {
            self.follow_for_kind(store, kind, source, key);
        }
    }

    fn follow_for_kind(&mut self, store: &Store, kind: &'static WorkloadKind, source: &Source, key: &Key) {
        let is_shared = || {
            let shared_namespace = (kind.shared_namespace)(&self.counted.gpu_settings, Reader::as_is(store));
            key.namespace.is_empty() || shared_namespace.as_ref() == Some(&key.namespace)
        };
        if *source == kind.source {
            self.refresh(store, kind, key);
        } else if let Some(reference) = kind.reference_to(source) {
            let namespace = (!is_shared()).then_some(key.namespace.as_str());
            for dependent in kind.dependents(store, reference, &key.name, namespace) {
                self.refresh(store, kind, &dependent);
            }
        } else if kind.operator_settings.contains(source) && source.may_name(&key.name) && is_shared() {
            self.refresh_all(store, kind);
        }
    }

    fn refresh_everything(&mut self, store: &Store) {
        for kind in self.counted.kinds.clone() {
            self.refresh_all(store, kind);
        }
    }

    fn refresh_all(&mut self, store: &Store, kind: &'static WorkloadKind) {
        let Some(table) = store.table(&kind.source) else { return };
        for (key, _) in table.rows() {
            self.refresh(store, kind, &key);
        }
    }

    fn refresh(&mut self, store: &Store, kind: &'static WorkloadKind, key: &Key) {
        self.refresh_with_pods(store, kind, key);
        self.forget_if_gone(store, &key.namespace);
    }

    /// Charges a top-level workload the larger of what it declares and what its Pods use.
    fn recharge(&mut self, store: &Store, kind: &'static WorkloadKind, key: &Key) {
        let namespace = key.namespace.as_str();
        let name = key.name.as_str();
        let demand = self.noting_placements(namespace, |usage, hardware| {
            let assessor = Assessor {
                namespace,
                hardware,
                read: Reader::as_is(store),
            };
            usage.stored_demand(kind, name, assessor).unwrap_or_default()
        });
        for is_preemptible in [false, true] {
            self.update_place(namespace, kind.name, name, &demand, is_preemptible);
        }
        self.update_borrower(namespace, ObjectId::new(kind.name, name), &demand);
        let after = demand
            .charge
            .at_least(self.pods_of(namespace, kind.name, name).largest());
        let before = self.charge(kind.name, namespace, name);
        if after == *before {
            return;
        }
        let before = before.clone();
        self.replace_in_sum(store, namespace, Sum::Used, &before, &after);
        let revision = self.revision;
        let usage = self.namespace_mut(store, namespace);
        usage.revision = revision;
        if let Some(running) = &mut usage.running {
            running.rank(&ObjectId::new(kind.name, name), before.gpus(), after.gpus());
        }
        let charges = usage.charges.entry(kind.name).or_default();
        if after.is_zero() {
            charges.remove(name);
        } else {
            charges.insert(name.into(), Box::new(after));
        }
    }

    fn replace_in_sum(&mut self, store: &Store, namespace: &str, sum: Sum, before: &Amount, after: &Amount) {
        let usage = self.namespace_mut(store, namespace);
        usage.sums[sum] += after;
        usage.sums[sum] -= before;
        self.tree
            .replace(&self.namespaces[namespace].coverage, sum, before, after);
        self.revision += 1;
    }

    /// The demand of a stored workload. One that is being deleted starts no more Pods, and so declares nothing: that
    /// leaves room for the workloads that it may orphan.
    pub(crate) fn stored_demand(
        &self,
        kind: &WorkloadKind,
        name: &str,
        assessor: Assessor,
    ) -> Result<Demand, Undecided> {
        let row = assessor
            .read
            .store()
            .table(&kind.source)
            .and_then(|table| table.row(assessor.namespace, name));
        let Some((row, workload)) = row.and_then(|row| Some((row, kind.workload(row.untyped()?)?))) else {
            return Ok(Demand::default());
        };
        let mut demand = workload.assess(assessor)?.demand;
        // Where Pods do not count, only its declaration stands for those of a service that is slow to go.
        if row.terminating && (self.counted.counts_pods() || !matches!(kind.role, Role::Service)) {
            demand.charge = Amount::default();
            demand.preemptible = Amount::default();
        }
        Ok(demand)
    }

    fn forget_if_gone(&mut self, store: &Store, namespace: &str) {
        let is_unused = self
            .namespaces
            .get(namespace)
            .is_some_and(|usage| usage.sums == Sums::default() && usage.running.is_none());
        if is_unused && stored_namespace(namespace, store).is_none() {
            self.namespaces.remove(namespace);
        }
    }
}
