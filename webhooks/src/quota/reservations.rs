//! What the writes in flight hold.

use std::collections::BTreeMap;

use super::charge::Charge;
use super::gpu_quota::Quota;
use super::owner::ObjectId;
use super::usage::Usage;
use crate::view::Reader;

/// The name of a kind or a resource, and that of an object.
type Named = (String, String);

/// What the writes in flight may give each workload: by namespace, kind and name.
#[derive(Debug, Default)]
pub struct Reservations(BTreeMap<String, BTreeMap<Named, Pending>>);

/// What is in flight for one root.
#[derive(Debug, Default)]
struct Pending {
    /// The most that a write may make it declare.
    declared: Charge,
    /// What each new object adds to its Pods. Of two creates under one name, at most one is there at a time.
    started: BTreeMap<ObjectId, Charge>,
}

impl Pending {
    /// What its Pods will hold beyond what the view counts, if all objects but `except` are stored.
    fn started(&self, namespace: &str, root: &Named, usage: &Usage, except: Option<&ObjectId>) -> Charge {
        let mut started = Charge::default();
        for (id, charge) in self.started.iter().filter(|(id, _)| Some(*id) != except) {
            let namesake = usage.holding(namespace, id);
            let namesake = namesake.filter(|holding| holding.root.kind == root.0 && *holding.root.name == root.1);
            started = started + charge.beyond(namesake.map(|holding| holding.charge).unwrap_or_default());
        }
        started
    }

    /// What it adds to the root's charge in the view.
    fn beyond_usage(&self, namespace: &str, root: &Named, usage: &Usage) -> Charge {
        let (kind, name) = root;
        let mut held = self.started(namespace, root, usage, None);
        if let Some(kind) = usage.settings().kind(kind).filter(|_| held != Charge::default()) {
            held = held + usage.held_by(namespace, kind.name, name);
        }
        self.declared.at_least(held).beyond(usage.charge(kind, namespace, name))
    }
}

impl Reservations {
    pub(super) fn declare(&mut self, namespace: &str, kind: &str, name: &str, charge: Charge) {
        let pending = self.pending_mut(namespace, kind, name);
        pending.declared = pending.declared.at_least(charge);
    }

    /// Notes that the new object `id` adds `charge` to the Pods of a root.
    pub(super) fn start(&mut self, namespace: &str, kind: &str, name: &str, id: ObjectId, charge: Charge) {
        let largest = self.pending_mut(namespace, kind, name).started.entry(id).or_default();
        *largest = largest.at_least(charge);
    }

    fn pending_mut(&mut self, namespace: &str, kind: &str, name: &str) -> &mut Pending {
        let roots = self.0.entry(namespace.into()).or_default();
        roots.entry((kind.into(), name.into())).or_default()
    }

    /// What they add to the usage of `quota`. `skip` picks workloads to leave out, by namespace, kind and name.
    #[doc(hidden)]
    pub fn under(&self, quota: &Quota, usage: &Usage, read: Reader, skip: impl Fn(&str, &str, &str) -> bool) -> Charge {
        let mut reserved = Charge::default();
        for (namespace, root, pending) in self.covered_by(quota, read) {
            if !skip(namespace, &root.0, &root.1) {
                reserved = reserved + pending.beyond_usage(namespace, root, usage);
            }
        }
        reserved
    }

    /// What they add to the running sum of `quota`, earlier tries to create `id` in `own_namespace` aside.
    pub(super) fn running_under(
        &self,
        quota: &Quota,
        usage: &Usage,
        read: Reader,
        own_namespace: &str,
        id: &ObjectId,
    ) -> Charge {
        let mut reserved = Charge::default();
        for (namespace, root, pending) in self.covered_by(quota, read) {
            let except = (namespace == own_namespace).then_some(id);
            reserved = reserved + pending.started(namespace, root, usage, except);
        }
        reserved
    }

    /// What they add to the Pods of one root, earlier tries to create `id` aside.
    pub(super) fn started_for(&self, namespace: &str, kind: &str, name: &str, usage: &Usage, id: &ObjectId) -> Charge {
        let Some(roots) = self.0.get(namespace) else {
            return Charge::default();
        };
        match roots.get_key_value(&(kind.into(), name.into())) {
            Some((root, pending)) => pending.started(namespace, root, usage, Some(id)),
            None => Charge::default(),
        }
    }

    /// Whether another object of the kind of `id` is being created for `pod`.
    pub(super) fn has_sibling(&self, namespace: &str, pod: &ObjectId, id: &ObjectId) -> bool {
        let key = (pod.kind.into(), pod.name.to_string());
        let pending = self.0.get(namespace).and_then(|roots| roots.get(&key));
        pending.is_some_and(|pending| pending.started.keys().any(|other| other.kind == id.kind && other != id))
    }

    fn covered_by(&self, quota: &Quota, read: Reader) -> impl Iterator<Item = (&str, &Named, &Pending)> {
        let covered = self
            .0
            .iter()
            .filter(move |(namespace, _)| quota.covers(namespace, read) == Ok(true));
        covered.flat_map(|(namespace, roots)| {
            roots
                .iter()
                .map(move |(root, pending)| (namespace.as_str(), root, pending))
        })
    }
}
