//! Which units exist, what each read, and which are due.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::view::{Feed, Health, Store, Update};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{Declaration, Input, Unit};

/// A question that a unit asked of one table.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Read {
    pub table: usize,
    /// `None` is all of them.
    pub namespace: Option<String>,
    pub which: Which,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Which {
    All,
    Named(String),
    Indexed(String),
}

/// An object, by its table and key. The inputs' tables come first, then the outputs'.
pub(super) type Slot = (usize, Key);

/// What an object meant when it was last seen.
#[derive(Default)]
struct Traces {
    units: Vec<Unit>,
    terms: Vec<String>,
}

#[derive(Default)]
struct UnitState {
    /// The inputs that raise it.
    raised_by: usize,
    /// The objects that it made.
    made: BTreeSet<Slot>,
    reads: HashSet<Read>,
    due: Option<Instant>,
}

pub(super) struct Tracker {
    pub store: Store,
    inputs: usize,
    traces: HashMap<Slot, Traces>,
    units: HashMap<Unit, UnitState>,
    readers: HashMap<Read, HashSet<Unit>>,
    queue: BTreeSet<(Instant, Unit)>,
}

impl Declaration {
    pub(super) fn watches(&self) -> impl Iterator<Item = &Input> {
        self.inputs
            .iter()
            .chain(self.outputs.iter().map(|output| &output.watch))
    }
}

impl Tracker {
    pub fn new(declaration: &Declaration) -> Self {
        let mut store = Store::default();
        store.declare(
            &declaration.watches().map(|watch| watch.source).collect::<Vec<_>>(),
            |_| Feed::Watch,
        );
        let (traces, units, readers, queue) = Default::default();
        Self {
            store,
            inputs: declaration.inputs.len(),
            traces,
            units,
            readers,
            queue,
        }
    }

    pub fn health(&self) -> impl Iterator<Item = &Health> {
        self.store.tables().iter().map(|table| table.health())
    }

    /// Applies news about one table, and makes the units that it touches due.
    pub fn apply(&mut self, table: usize, watch: &Input, update: Update) {
        let health = |tracker: &Self| tracker.health().nth(table).map(std::mem::discriminant);
        let before = health(self);
        let mut touched = HashSet::new();
        for key in self.store.apply(&watch.source, update, Timestamp::now()) {
            let row = self.store.tables()[table].row(&key.namespace, &key.name);
            let terms = row.map(|row| watch.source.index_terms(row).into_iter().map(String::from).collect());
            let new = Traces {
                units: row.map(&watch.units).unwrap_or_default(),
                terms: terms.unwrap_or_default(),
            };
            self.retrace((table, key), new, &mut touched);
        }
        if health(self) != before {
            touched.extend(self.units.keys().cloned());
        }
        touched.into_iter().for_each(|unit| self.schedule(unit, Duration::ZERO));
    }

    fn retrace(&mut self, slot: Slot, new: Traces, touched: &mut HashSet<Unit>) {
        let (old, (table, key)) = (self.traces.remove(&slot).unwrap_or_default(), &slot);
        let is_output = *table >= self.inputs;
        for (units, others, present) in [(&old.units, &new.units, false), (&new.units, &old.units, true)] {
            for unit in units {
                let state = self.units.entry(unit.clone()).or_default();
                match (is_output, present) {
                    (true, true) => drop(state.made.insert(slot.clone())),
                    (true, false) => drop(state.made.remove(&slot)),
                    (false, true) => state.raised_by += 1,
                    (false, false) => state.raised_by -= 1,
                }
                if is_output || !others.contains(unit) {
                    touched.insert(unit.clone());
                }
            }
        }
        let here = Some(key.namespace.clone());
        let lists = old
            .terms
            .iter()
            .chain(&new.terms)
            .cloned()
            .map(Which::Indexed)
            .chain([Which::All]);
        let lists = lists.flat_map(|which| [(here.clone(), which.clone()), (None, which)]);
        for (namespace, which) in lists.chain([(here.clone(), Which::Named(key.name.clone()))]) {
            touched.extend(
                self.readers
                    .get(&Read {
                        table: *table,
                        namespace,
                        which,
                    })
                    .into_iter()
                    .flatten()
                    .cloned(),
            );
        }
        if !(new.units.is_empty() && new.terms.is_empty()) {
            self.traces.insert(slot, new);
        }
    }

    /// Makes `unit` due after `pause`, unless it is due earlier.
    pub fn schedule(&mut self, unit: Unit, pause: Duration) {
        let (at, state) = (Instant::now() + pause, self.units.entry(unit.clone()).or_default());
        if state.due.is_none_or(|due| at < due) {
            if let Some(later) = state.due.replace(at) {
                self.queue.remove(&(later, unit.clone()));
            }
            self.queue.insert((at, unit));
        }
    }

    /// Takes a unit that is due and not `busy`; else says when the next one will be.
    pub fn take(&mut self, busy: &HashSet<Unit>) -> Result<Unit, Option<Instant>> {
        let next = self
            .queue
            .iter()
            .find(|(_, unit)| !busy.contains(unit))
            .cloned()
            .ok_or(None)?;
        if next.0 > Instant::now() {
            return Err(Some(next.0));
        }
        self.queue.remove(&next);
        self.units.entry(next.1.clone()).or_default().due = None;
        Ok(next.1)
    }

    pub fn is_raised(&self, unit: &Unit) -> bool {
        self.units.get(unit).is_some_and(|state| state.raised_by > 0)
    }

    pub fn made_by(&self, unit: &Unit) -> impl Iterator<Item = &Slot> {
        self.units.get(unit).into_iter().flat_map(|state| &state.made)
    }

    /// Replaces what `unit` is known to have read.
    pub fn note_reads(&mut self, unit: &Unit, reads: HashSet<Read>) {
        for read in std::mem::replace(&mut self.units.entry(unit.clone()).or_default().reads, reads.clone()) {
            if self
                .readers
                .get_mut(&read)
                .is_some_and(|units| units.remove(unit) && units.is_empty())
            {
                self.readers.remove(&read);
            }
        }
        for read in reads {
            self.readers.entry(read).or_default().insert(unit.clone());
        }
    }

    /// Forgets `unit` if nothing raises it and nothing of it is left. Returns whether it did.
    pub fn retire(&mut self, unit: &Unit) -> bool {
        if self
            .units
            .get(unit)
            .is_some_and(|state| state.raised_by > 0 || !state.made.is_empty() || state.due.is_some())
        {
            return false;
        }
        self.note_reads(unit, HashSet::new());
        self.units.remove(unit);
        true
    }
}
