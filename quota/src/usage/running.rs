//! The live Pods and the claims of one namespace, each under its root.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use admitd_core::k8s::resource::Key;
use admitd_core::store::{Reader, Store};
use jiff::Timestamp;

use super::Usage;
use super::pod_charge::{Holders, Holding};
use crate::amount::Amount;
use crate::tree::sums::Sum;
use crate::workload::kind::{POD_KIND, WorkloadKind};
use crate::workload::kinds::pod::LivePod;
use crate::workload::kinds::resource_claim::DeviceClaim;
use crate::workload::owner_reference::{ObjectId, Owner};
use crate::workload::owners::Owners;

#[derive(Debug, Default)]
pub struct Running {
    holdings: BTreeMap<ObjectId, Holding>,
    by_root: BTreeMap<ObjectId, Amount>,
    ties: BTreeMap<ObjectId, Ties>,
    /// The roots that use something, by their GPUs, so that a denial names the largest without a scan.
    ranking: BTreeSet<(Reverse<u64>, ObjectId)>,
}

/// All that other objects' holdings read of an object, so that a change of its status recounts none of them.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Ties {
    uid_hash: u64,
    owner: Option<Arc<Owner>>,
    /// When a Pod that is still live will end.
    pub ends_at: Option<Timestamp>,
    has_ended: bool,
    backs_requests: bool,
    charges_borrowers: bool,
}

impl Ties {
    pub fn of(id: &ObjectId, holders: Holders) -> Option<Self> {
        let row = holders.owners.row(id)?;
        let pod = row.typed::<LivePod>();
        let claim = row.typed::<DeviceClaim>();
        let has_ended = pod.is_some_and(|pod| !pod.is_live(holders.now));
        Some(Self {
            uid_hash: BuildHasherDefault::<DefaultHasher>::default().hash_one(&row.uid),
            owner: holders.owners.owner_in(id.kind, row).cloned(),
            ends_at: pod.and_then(|pod| pod.ends_at).filter(|_| !has_ended),
            has_ended,
            backs_requests: claim.is_some_and(|claim| claim.backs_requests),
            charges_borrowers: claim.is_some_and(|claim| claim.charges_borrowers(&holders.owners.settings.rates)),
        })
    }

    /// The other objects whose holdings may change when the ties of `id` go from `old` to `new`.
    pub fn reach(id: &ObjectId, old: Option<&Self>, new: Option<&Self>, holders: Holders) -> Vec<ObjectId> {
        let mut reached = Vec::new();
        for ties in old.into_iter().chain(new) {
            // A Pod pays for the claims that it owns.
            reached.extend(ties.owner.iter().map(|owner| owner.id.clone()));
            if ties.charges_borrowers {
                reached.extend(holders.pods_naming(&id.name));
            }
        }
        reached.extend(holders.owners.descendants(id));
        reached
    }
}

impl Running {
    pub fn holding(&self, id: &ObjectId) -> Option<&Holding> {
        self.holdings.get(id)
    }

    pub fn holdings(&self) -> impl Iterator<Item = (&ObjectId, &Holding)> {
        self.holdings.iter()
    }

    /// What the Pods of a root hold together.
    pub fn held_by(&self, root: &ObjectId) -> &Amount {
        self.by_root.get(root).unwrap_or(Amount::NONE)
    }

    /// Its roots and their GPUs, largest first.
    pub fn largest(&self) -> impl Iterator<Item = (&ObjectId, u64)> {
        self.ranking.iter().map(|(Reverse(gpus), root)| (root, *gpus))
    }

    pub fn is_empty(&self) -> bool {
        self.ties.is_empty() && self.holdings.is_empty() && self.ranking.is_empty()
    }

    /// Returns the ties that `id` had.
    fn set_ties(&mut self, id: &ObjectId, ties: Option<Ties>) -> Option<Ties> {
        match ties {
            Some(ties) => self.ties.insert(id.clone(), ties),
            None => self.ties.remove(id),
        }
    }

    /// Returns the holding that `id` had.
    pub fn set_holding(&mut self, id: &ObjectId, holding: Option<Holding>) -> Option<Holding> {
        let old = self.holdings.remove(id);
        if let Some(old) = &old
            && let Some(total) = self.by_root.get_mut(&old.root)
        {
            *total -= &old.charge;
            if total.is_zero() {
                self.by_root.remove(&old.root);
            }
        }
        if let Some(holding) = holding {
            *self.by_root.entry(holding.root.clone()).or_default() += &holding.charge;
            self.holdings.insert(id.clone(), holding);
        }
        old
    }

    pub fn rank(&mut self, root: &ObjectId, gpus_before: u64, gpus: u64) {
        self.ranking.remove(&(Reverse(gpus_before), root.clone()));
        if gpus > 0 {
            self.ranking.insert((Reverse(gpus), root.clone()));
        }
    }
}

impl Usage {
    pub fn owners<'a>(&'a self, namespace: &'a str, read: Reader<'a>) -> Owners<'a> {
        Owners {
            namespace,
            settings: &self.settings,
            read,
        }
    }

    pub fn holders<'a>(&'a self, namespace: &'a str, read: Reader<'a>) -> Holders<'a> {
        Holders {
            owners: self.owners(namespace, read),
            now: self.now,
        }
    }

    pub(crate) fn running_in(&self, namespace: &str) -> Option<&Running> {
        self.namespaces.get(namespace)?.running.as_deref()
    }

    /// What the view counts for one Pod or claim.
    pub(crate) fn holding(&self, namespace: &str, id: &ObjectId) -> Option<&Holding> {
        self.running_in(namespace)?.holding(id)
    }

    /// What the Pods of one root hold.
    pub(crate) fn held_by(&self, namespace: &str, kind: &'static str, name: &str) -> Amount {
        match self.running_in(namespace) {
            Some(running) => running.held_by(&ObjectId::new(kind, name)).clone().without_unsized(),
            None => Amount::default(),
        }
    }

    /// Every live Pod and claim with its namespace and its charge. This scans, so it is for reports.
    pub(crate) fn all_holdings(&self) -> impl Iterator<Item = (&str, &ObjectId, &Holding)> {
        self.namespaces.iter().flat_map(|(namespace, usage)| {
            let holdings = usage.running.iter().flat_map(|running| running.holdings());
            holdings.map(|(id, holding)| (&**namespace, id, holding))
        })
    }

    /// Stops counting the Pods whose grace period is over.
    pub(crate) fn end_pods(&mut self, store: &Store) {
        while self.ending.first().is_some_and(|(ends_at, _)| *ends_at <= self.now) {
            if let Some((_, key)) = self.ending.pop_first()
                && let Some(pods) = self.settings.kind(POD_KIND)
            {
                self.refresh(store, pods, &key);
            }
        }
    }

    pub(crate) fn refresh_with_holdings(&mut self, store: &Store, kind: &'static WorkloadKind, key: &Key) {
        let namespace = key.namespace.as_str();
        let id = ObjectId::new(kind.name, &key.name);
        let new = Ties::of(&id, self.holders(namespace, Reader::as_is(store)));
        let old = self.running_mut(store, namespace).set_ties(&id, new.clone());
        self.recharge(store, kind, key);
        self.recount(store, namespace, &id);
        if old != new {
            if let Some(ends_at) = old.as_ref().and_then(|ties| ties.ends_at) {
                self.ending.remove(&(ends_at, key.clone()));
            }
            if let Some(ends_at) = new.as_ref().and_then(|ties| ties.ends_at) {
                self.ending.insert((ends_at, key.clone()));
            }
            let holders = self.holders(namespace, Reader::as_is(store));
            for reached in Ties::reach(&id, old.as_ref(), new.as_ref(), holders) {
                self.recount(store, namespace, &reached);
            }
        }
        let usage = self.namespace_mut(store, namespace);
        usage.running.take_if(|running| running.is_empty());
    }

    fn running_mut(&mut self, store: &Store, namespace: &str) -> &mut Running {
        self.namespace_mut(store, namespace).running.get_or_insert_default()
    }

    fn recount(&mut self, store: &Store, namespace: &str, id: &ObjectId) {
        let holders = self.holders(namespace, Reader::as_is(store));
        let new = holders.stored(id).unwrap_or_default();
        if new.as_ref() == self.holding(namespace, id) {
            return;
        }
        let old = self.running_mut(store, namespace).set_holding(id, new.clone());
        let [before, after] =
            [&old, &new].map(|holding| holding.as_ref().map_or(Amount::NONE, |holding| &holding.charge));
        self.replace_in_sum(store, namespace, Sum::Running, before, after);
        for Holding { root, .. } in old.into_iter().chain(new) {
            if let Some(kind) = self.settings.kind(root.kind) {
                self.recharge(store, kind, &Key::new(namespace, &root.name));
            }
        }
    }
}
