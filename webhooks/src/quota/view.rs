//! A view that keeps GPU usage.

use std::any::Any;

use jiff::Timestamp;

use super::applied::AppliedStatus;
use super::charge::Charge;
use super::gpu_quota::Quota;
use super::owner::ObjectId;
use super::settings::ChargeSettings;
use super::sums::Sum;
use super::usage::Usage;
use crate::k8s::resource::Key;
use crate::view::{Aggregate, Feed, Namespace, Reader, Source, Store, Update, View};

/// What a view must hold.
#[derive(Clone, Debug, Default)]
pub struct ViewSpec {
    /// Its tables.
    pub sources: Vec<Source>,
    /// How to charge workloads, if GPU usage is wanted.
    pub charges: Option<ChargeSettings>,
}

impl ViewSpec {
    /// Also holds `sources`, and charges by `charges` if they are given.
    pub fn extend(&mut self, sources: impl IntoIterator<Item = Source>, charges: Option<ChargeSettings>) {
        for source in sources
            .into_iter()
            .chain(charges.iter().flat_map(ChargeSettings::sources))
        {
            if !self.sources.contains(&source) {
                self.sources.push(source);
            }
        }
        self.charges = charges.or(self.charges.take());
    }
}

impl Aggregate for Usage {
    fn follow(&mut self, store: &Store, source: &Source, key: &Key) {
        Usage::follow(self, store, source, key);
    }

    fn pass_time(&mut self, store: &Store, now: Timestamp) {
        Usage::pass_time(self, store, now);
    }
}

impl View {
    /// An empty view, to be filled from files.
    pub fn for_files(spec: &ViewSpec) -> Self {
        let mut view = Self::default();
        view.declare(spec, |_| Feed::Complete);
        view
    }

    /// Changes what the view holds. Tables that stay keep their rows.
    pub fn declare(&mut self, spec: &ViewSpec, feed: impl Fn(&Source) -> Feed) {
        self.store.declare(&spec.sources, feed);
        if self.usage().map(Usage::settings) != spec.charges.as_ref() {
            let revision = self.usage().map_or(0, Usage::revision);
            let usage = spec
                .charges
                .clone()
                .map(|settings| Usage::new(&self.store, settings, self.now));
            self.aggregate = usage.map(|usage| Box::new(usage.following(revision)) as _);
        }
    }

    /// Takes an object out, and what the garbage collector would delete after it.
    pub fn remove(&mut self, group: &str, kind: &str, key: &Key) {
        let mut gone: Vec<(Source, Key)> = self
            .sources_of(group, kind)
            .into_iter()
            .map(|source| (source, key.clone()))
            .collect();
        if let Some(usage) = self.usage() {
            let settings = usage.settings();
            let owners = usage.owners(&key.namespace, Reader::as_is(&self.store));
            let own = settings
                .kinds
                .iter()
                .find(|own| gone.iter().any(|(source, _)| *source == own.source));
            let descendants = own
                .into_iter()
                .flat_map(|own| owners.descendants(&ObjectId::new(own.name, &key.name)));
            let located =
                descendants.filter_map(|id| Some((settings.kind(id.kind)?.source, Key::new(&key.namespace, &id.name))));
            gone.extend(located);
        }
        for (source, key) in gone {
            self.apply(&source, Update::Delete(key, 0), self.now);
        }
    }

    /// GPU usage, if the view keeps it.
    pub fn usage(&self) -> Option<&Usage> {
        let aggregate: &dyn Any = self.aggregate.as_deref()?;
        aggregate.downcast_ref()
    }

    /// GPU usage, unless a table that it depends on cannot be relied on.
    pub fn reliable_usage(&self) -> Option<&Usage> {
        let is_reliable = |source| {
            self.store
                .table(source)
                .is_some_and(|table| table.health().is_reliable())
        };
        self.usage().filter(|usage| usage.sources().iter().all(is_reliable))
    }

    /// What the AppliedGPUQuotas of a namespace should show. `None` if nothing can be written there.
    pub fn applied_quotas(&self, namespace: &str) -> Option<Vec<AppliedStatus>> {
        let row = self.store.table(&Source::of::<Namespace>())?.row("", namespace)?;
        (!row.terminating).then_some(self.usage()?.applied_in(namespace, &self.store))
    }

    /// Each GPUQuota with its uid and what it uses, if the view keeps usage.
    pub fn quotas(&self) -> Vec<(Key, &str, &Quota, Charge)> {
        let Some(usage) = self.usage() else { return Vec::new() };
        let Some(table) = self.store.table(&Source::of::<Quota>()) else {
            return Vec::new();
        };
        let mut quotas = Vec::new();
        for (key, row) in table.rows() {
            if let Some(quota) = row.data() {
                let used = usage.tree().node(&key).map(|node| Charge::from(&node.total[Sum::Used]));
                quotas.push((key, &*row.uid, quota, used.unwrap_or_default()));
            }
        }
        quotas
    }
}
