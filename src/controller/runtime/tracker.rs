//! Which units exist, what each read, and which are due.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::mem::discriminant;
use std::time::Duration;

use admitd_core::k8s::resource::Key;
use admitd_core::store::{Feed, Health, Row, Source, Store, Table, Update};
use jiff::Timestamp;

use super::declaration::{Declaration, Input};
use super::queue::{Next, Queue};
use super::unit::Unit;

/// A table's position in the store. Tables are never added or removed, so it stays valid.
/// It is not the position of a watch in the declaration: equal sources share a table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TableId(usize);

impl TableId {
    pub fn find<'a>(store: &'a Store, source: &Source) -> Option<(Self, &'a Table)> {
        let tables = store.tables();
        let position = tables.iter().position(|table| table.source() == source)?;
        Some((Self(position), &tables[position]))
    }

    fn table(self, store: &Store) -> &Table {
        &store.tables()[self.0]
    }
}

/// A question that a unit asked of one table.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Read {
    pub table: TableId,
    /// `None` is all of them.
    pub namespace: Option<String>,
    pub selector: Selector,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Selector {
    All,
    Name(String),
    IndexTerm(String),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ObjectId {
    table: TableId,
    key: Key,
}

/// What an object meant when it was last seen.
#[derive(Default)]
struct ObjectState {
    /// The units that an input raises, or the one that made an output.
    units: Vec<Unit>,
    index_terms: Vec<String>,
}

impl ObjectState {
    fn of(watch: &Input, row: &Row) -> Self {
        Self {
            units: (watch.units)(row),
            index_terms: watch.source.index_terms(row).into_iter().map(String::from).collect(),
        }
    }
}

#[derive(Default)]
struct UnitState {
    /// How many inputs raise it.
    raised_by: usize,
    made: BTreeSet<ObjectId>,
    reads: HashSet<Read>,
}

pub(super) struct Tracker {
    store: Store,
    outputs: Vec<Source>,
    objects: HashMap<ObjectId, ObjectState>,
    units: HashMap<Unit, UnitState>,
    readers: HashMap<Read, HashSet<Unit>>,
    queue: Queue,
}

impl Tracker {
    pub fn new(declaration: &Declaration) -> Self {
        let mut store = Store::default();
        store.declare(&declaration.sources(), |_| Feed::Watch);
        Self {
            store,
            outputs: declaration.outputs.iter().map(|output| output.watch.source).collect(),
            objects: HashMap::new(),
            units: HashMap::new(),
            readers: HashMap::new(),
            queue: Queue::default(),
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn health(&self) -> impl Iterator<Item = &Health> {
        self.store.tables().iter().map(Table::health)
    }

    /// Applies an event of `watch`, and queues the units that it touches.
    pub fn apply(&mut self, watch: &Input, update: Update) {
        let Some((id, table)) = TableId::find(&self.store, &watch.source) else {
            return;
        };
        let health_before = discriminant(table.health());
        let is_output = self.outputs.contains(&watch.source);

        let mut touched = HashSet::new();
        for key in self.store.apply(&watch.source, update, Timestamp::now()) {
            let new = match id.table(&self.store).row(&key.namespace, &key.name) {
                Some(row) => ObjectState::of(watch, row),
                None => ObjectState::default(),
            };
            let object = ObjectId { table: id, key };
            let old = self.objects.remove(&object).unwrap_or_default();
            if is_output {
                self.update_made(&object, &old.units, &new.units, &mut touched);
            } else {
                self.update_raised(&old.units, &new.units, &mut touched);
            }
            for read in reads_matching(&object, &old, &new) {
                if let Some(readers) = self.readers.get(&read) {
                    touched.extend(readers.iter().cloned());
                }
            }
            if !new.units.is_empty() || !new.index_terms.is_empty() {
                self.objects.insert(object, new);
            }
        }
        if discriminant(id.table(&self.store).health()) != health_before {
            touched.extend(self.units.keys().cloned());
        }
        for unit in touched {
            self.schedule(unit, Duration::ZERO);
        }
    }

    /// Any change to an output touches its unit, which may have to repair it.
    fn update_made(&mut self, object: &ObjectId, old: &[Unit], new: &[Unit], touched: &mut HashSet<Unit>) {
        for unit in old {
            self.state_of(unit).made.remove(object);
            touched.insert(unit.clone());
        }
        for unit in new {
            self.state_of(unit).made.insert(object.clone());
            touched.insert(unit.clone());
        }
    }

    /// A unit that the input raised before and raises still is touched only if it read the input.
    fn update_raised(&mut self, old: &[Unit], new: &[Unit], touched: &mut HashSet<Unit>) {
        for unit in old {
            self.state_of(unit).raised_by -= 1;
            if !new.contains(unit) {
                touched.insert(unit.clone());
            }
        }
        for unit in new {
            self.state_of(unit).raised_by += 1;
            if !old.contains(unit) {
                touched.insert(unit.clone());
            }
        }
    }

    fn state_of(&mut self, unit: &Unit) -> &mut UnitState {
        self.units.entry(unit.clone()).or_default()
    }

    /// Makes `unit` due after `delay`, unless it is due earlier.
    pub fn schedule(&mut self, unit: Unit, delay: Duration) {
        self.units.entry(unit.clone()).or_default();
        self.queue.add_after(unit, delay);
    }

    /// Takes a unit that is due and not `active`.
    pub fn next_unit(&mut self, active: &HashSet<Unit>) -> Next {
        self.queue.pop(active)
    }

    pub fn is_raised(&self, unit: &Unit) -> bool {
        self.units.get(unit).is_some_and(|state| state.raised_by > 0)
    }

    /// The objects that `unit` made, each with the source of its output.
    pub fn made_by(&self, unit: &Unit) -> Vec<(&Source, &Row)> {
        let Some(state) = self.units.get(unit) else {
            return Vec::new();
        };
        let mut made = Vec::new();
        for object in &state.made {
            let table = object.table.table(&self.store);
            if let Some(row) = table.row(&object.key.namespace, &object.key.name) {
                made.push((table.source(), row));
            }
        }
        made
    }

    /// Replaces what `unit` is known to have read.
    pub fn set_reads(&mut self, unit: &Unit, reads: HashSet<Read>) {
        let old_reads = std::mem::replace(&mut self.state_of(unit).reads, reads.clone());
        for read in old_reads {
            let Some(readers) = self.readers.get_mut(&read) else {
                continue;
            };
            readers.remove(unit);
            if readers.is_empty() {
                self.readers.remove(&read);
            }
        }
        for read in reads {
            self.readers.entry(read).or_default().insert(unit.clone());
        }
    }

    /// Forgets `unit` if nothing raises it and nothing of it is left. Returns whether it did.
    pub fn forget_if_unused(&mut self, unit: &Unit) -> bool {
        let has_objects = self.units.get(unit).is_some_and(|state| !state.made.is_empty());
        if has_objects || self.is_raised(unit) || self.queue.contains(unit) {
            return false;
        }
        self.set_reads(unit, HashSet::new());
        self.units.remove(unit);
        true
    }
}

/// Every read whose answer held `object` before its change, or holds it now.
fn reads_matching(object: &ObjectId, old: &ObjectState, new: &ObjectState) -> Vec<Read> {
    let read = |namespace: Option<&String>, selector| Read {
        table: object.table,
        namespace: namespace.cloned(),
        selector,
    };
    let namespace = Some(&object.key.namespace);
    let mut reads = vec![
        read(namespace, Selector::Name(object.key.name.clone())),
        read(namespace, Selector::All),
        read(None, Selector::All),
    ];
    for term in old.index_terms.iter().chain(&new.index_terms) {
        reads.push(read(namespace, Selector::IndexTerm(term.clone())));
        reads.push(read(None, Selector::IndexTerm(term.clone())));
    }
    reads
}
