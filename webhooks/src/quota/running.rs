//! The live Pods and the claims of one namespace, each under its root.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use jiff::Timestamp;

use super::amount::Amount;
use super::claim::DeviceClaim;
use super::holding::{Holders, Holding};
use super::live_pod::LivePod;
use super::owner::{ObjectId, Owner};

#[derive(Debug, Default)]
pub(super) struct Running {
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
    pub fn set_ties(&mut self, id: &ObjectId, ties: Option<Ties>) -> Option<Ties> {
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
