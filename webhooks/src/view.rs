//! What admitd knows about the cluster: the tables of stored objects, and the GPU usage that they add up to.
//!
//! Watches and files fill a view through the same [`Update`]s.

use admitd_core::k8s::object::DecodeError;
use admitd_core::k8s::resource::Key;
use admitd_core::store::{Feed, Source, Store, Update};
use admitd_quota::usage::{Usage, UsageView};
use admitd_quota::workload::registry::CountedKinds;
use jiff::Timestamp;

/// The tables and sums that a view must have.
#[derive(Clone, Debug, Default)]
pub struct ViewSpec {
    /// The view's tables.
    pub sources: Vec<Source>,
    /// How to charge workloads, if GPU usage is wanted.
    pub charges: Option<CountedKinds>,
}

impl ViewSpec {
    /// Also holds `sources`, and charges by `charges` if they are given.
    pub fn extend(&mut self, sources: impl IntoIterator<Item = Source>, charges: Option<CountedKinds>) {
        for source in sources
            .into_iter()
            .chain(charges.iter().flat_map(CountedKinds::sources))
        {
            if !self.sources.contains(&source) {
                self.sources.push(source);
            }
        }
        self.charges = charges.or(self.charges.take());
    }
}

/// The tables of stored objects, and the GPU usage that they add up to.
#[derive(Debug, Default)]
pub struct View {
    store: Store,
    /// The sums follow each update, so that no decision scans.
    usage: Option<Usage>,
    now: Timestamp,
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
        if self.usage().map(Usage::counted) != spec.charges.as_ref() {
            let revision = self.usage().map_or(0, Usage::revision);
            let add_up = |settings| Usage::new(&self.store, settings, self.now).following(revision);
            self.usage = spec.charges.clone().map(add_up);
        }
    }

    /// GPU usage, if the view keeps it.
    pub fn usage(&self) -> Option<&Usage> {
        self.usage.as_ref()
    }

    /// GPU usage together with the tables, as the ledger, the meter and the reports read it.
    pub fn usage_view(&self) -> Option<UsageView<'_>> {
        let store = &self.store;
        self.usage().map(|usage| UsageView { usage, store })
    }

    /// Like [`Self::usage_view`], unless a table that the usage depends on cannot be relied on.
    pub fn reliable_usage(&self) -> Option<UsageView<'_>> {
        self.usage_view().filter(UsageView::is_reliable)
    }

    /// Takes an object out, and what the garbage collector would delete after it.
    pub fn remove(&mut self, group: &str, kind: &str, key: &Key) {
        let mut gone = Vec::new();
        for source in self.sources_of(group, kind) {
            gone.push((source, key.clone()));
            gone.extend(
                self.usage_view()
                    .into_iter()
                    .flat_map(|view| view.descendants(&source, key)),
            );
        }
        for (source, key) in gone {
            self.apply(&source, Update::Delete(key, 0), self.now);
        }
    }

    /// The tables.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Applies an event of one source.
    pub fn apply(&mut self, source: &Source, update: Update, now: Timestamp) {
        let changed = self.store.apply(source, update, now);
        self.pass_time(now);
        if let Some(usage) = &mut self.usage {
            usage.follow(&self.store, source, &changed);
        }
    }

    pub fn usage_mut(&mut self) -> Option<&mut Usage> {
        self.usage.as_mut()
    }

    /// Tells the time, by which a Pod's grace period or a quota's raise ends.
    pub fn pass_time(&mut self, now: Timestamp) {
        self.now = self.now.max(now);
        if let Some(usage) = &mut self.usage {
            usage.pass_time(&self.store, now);
        }
    }

    /// Whether a table holds objects of this kind.
    pub fn holds(&self, group: &str, kind: &str) -> bool {
        !self.sources_of(group, kind).is_empty()
    }

    /// Puts an object into every table of its kind. If it is unreadable it is kept as such, and
    /// the error says why.
    pub fn insert(&mut self, group: &str, kind: &str, text: &str) -> Result<(), DecodeError> {
        let mut fault = None;
        for source in self.sources_of(group, kind) {
            let (key, row) = source.row(text)?;
            fault = fault.or(row.fault().cloned());
            self.apply(&source, Update::Put(key, row), Timestamp::UNIX_EPOCH);
        }
        fault.map_or(Ok(()), Err)
    }

    pub(crate) fn sources_of(&self, group: &str, kind: &str) -> Vec<Source> {
        let sources = self.store.tables().iter().map(|table| *table.source());
        sources
            .filter(|source| source.resource.group == group && source.resource.kind == kind)
            .collect()
    }
}
