//! What admitd knows about the cluster: the store, and the GPU usage that follows from it.

use jiff::Timestamp;

use crate::gpu::{Charge, ChargeSettings, Quota, Tariff, Usage};
use crate::object::DecodeError;
use crate::resource::Key;
use crate::store::{Feed, Source, Store, Update};

/// A [`ViewSpec`] as release 0.1 describes it.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// Its tables.
    pub sources: Vec<Source>,
    /// How to charge workloads, if GPU usage is wanted.
    pub tariff: Option<Tariff>,
}

/// What a view must hold.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ViewSpec {
    /// Its tables.
    pub sources: Vec<Source>,
    /// How to charge workloads, if GPU usage is wanted.
    pub charges: Option<ChargeSettings>,
}

impl ViewSpec {
    /// Also holds `sources`, and charges by `charges` if they are given.
    pub fn extend(&mut self, sources: impl IntoIterator<Item = Source>, charges: Option<ChargeSettings>) {
        for source in sources.into_iter().chain(charges.iter().flat_map(ChargeSettings::sources)) {
            if !self.sources.contains(&source) {
                self.sources.push(source);
            }
        }
        self.charges = charges.or(self.charges.take());
    }
}

/// The in-memory view. Usage is kept up to date as updates arrive, so no decision scans workloads.
#[derive(Debug, Default)]
pub struct View {
    store: Store,
    usage: Option<Usage>,
}

impl View {
    /// An empty view, to be filled from files.
    #[doc(hidden)]
    pub fn for_files(spec: &ViewSpec) -> Self {
        let mut view = Self::default();
        view.declare(spec, |_| Feed::Complete);
        view
    }

    /// Changes what the view holds. Tables that stay keep their rows.
    #[doc(hidden)]
    pub fn declare(&mut self, spec: &ViewSpec, feed: impl Fn(&Source) -> Feed) {
        self.store.declare(&spec.sources, feed);
        if self.usage.as_ref().map(Usage::settings) != spec.charges.as_ref() {
            self.usage = spec.charges.clone().map(|settings| Usage::new(&self.store, settings));
        }
    }

    /// The tables.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// GPU usage, if the view keeps it.
    pub fn usage(&self) -> Option<&Usage> {
        self.usage.as_ref()
    }

    /// Each GPUQuota with its uid and what it uses, if the view keeps usage.
    pub fn quotas(&self) -> Vec<(Key, &str, &Quota, Charge)> {
        let (Some(usage), Some(table)) = (&self.usage, self.store.table(&Source::of::<Quota>())) else {
            return Vec::new();
        };
        let readable =
            table.rows().filter_map(|(key, row)| Some((usage.of_quota(&key).charge(), key, row, row.data()?)));
        readable.map(|(used, key, row, quota)| (key, &*row.uid, quota, used)).collect()
    }

    /// Applies news about one source.
    pub fn apply(&mut self, source: &Source, update: Update, now: Timestamp) {
        let changed = self.store.apply(source, update, now);
        if let Some(usage) = &mut self.usage {
            changed.iter().for_each(|key| usage.follow(&self.store, source, key));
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

    fn sources_of(&self, group: &str, kind: &str) -> Vec<Source> {
        let sources = self.store.tables().iter().map(|table| *table.source());
        sources.filter(|source| source.resource.group == group && source.resource.kind == kind).collect()
    }
}
