//! Keeping each live Pod and claim under its root, as they and their owners come and go.

use super::Usage;
use crate::k8s::resource::Key;
use crate::quota::amount::Amount;
use crate::quota::ancestry::Owners;

use crate::quota::holding::{Holders, Holding};
use crate::quota::kind::WorkloadKind;
use crate::quota::live_pod::POD_KIND;
use crate::quota::owner::ObjectId;
use crate::quota::running::{Running, Ties};
use crate::quota::sums::Sum;
use crate::view::{Reader, Store};

impl Usage {
    pub(crate) fn owners<'a>(&'a self, namespace: &'a str, read: Reader<'a>) -> Owners<'a> {
        Owners {
            namespace,
            settings: &self.settings,
            read,
        }
    }

    pub(crate) fn holders<'a>(&'a self, namespace: &'a str, read: Reader<'a>) -> Holders<'a> {
        Holders {
            owners: self.owners(namespace, read),
            now: self.now,
        }
    }

    pub(in crate::quota) fn running_in(&self, namespace: &str) -> Option<&Running> {
        self.namespaces.get(namespace)?.running.as_deref()
    }

    /// What the view counts for one Pod or claim.
    pub(in crate::quota) fn holding(&self, namespace: &str, id: &ObjectId) -> Option<&Holding> {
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
    pub(super) fn end_pods(&mut self, store: &Store) {
        while self.ending.first().is_some_and(|(ends_at, _)| *ends_at <= self.now) {
            if let Some((_, key)) = self.ending.pop_first()
                && let Some(pods) = self.settings.kind(POD_KIND)
            {
                self.refresh(store, pods, &key);
            }
        }
    }

    pub(super) fn refresh_with_holdings(&mut self, store: &Store, kind: &'static WorkloadKind, key: &Key) {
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
