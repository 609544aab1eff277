//! Following owner references up to the top-level workload, and down again.

use std::sync::Arc;

use admitd_core::k8s::resource::Key;
use admitd_core::store::{Reader, Row, Undecided};

use super::about::About;
use super::owner_reference::{ObjectId, Owner};
use super::registry::CountedKinds;

/// The most owners that are followed, which is more than any operator's chain has. A longer chain, or a loop, has no
/// top.
const MAX_CHAIN: usize = 12;

/// The owners in one namespace.
#[derive(Clone, Copy)]
pub struct Owners<'a> {
    pub namespace: &'a str,
    pub counted: &'a CountedKinds,
    pub read: Reader<'a>,
}

impl<'a> Owners<'a> {
    /// The row that the view has for `id`.
    pub fn row(&self, id: &ObjectId) -> Option<&'a Row> {
        let source = self.counted.kind(id.kind)?.source;
        self.read.store().table(&source)?.row(self.namespace, &id.name)
    }

    /// The owner of the object in `row`, whose kind is named `kind`.
    pub fn owner_in(&self, kind: &str, row: &'a Row) -> Option<&'a Arc<Owner>> {
        self.counted.kind(kind)?.workload(row.untyped()?)?.owner()
    }

    /// The object that `owner` refers to, as it is right now. `None` if it is gone, or cannot be fetched.
    pub fn fetch(&self, owner: &Owner) -> Result<Option<&'a Row>, Undecided> {
        let Some(kind) = self.counted.kind(owner.id.kind) else {
            return Ok(None);
        };
        if !kind.source.resource.could_hold(self.namespace, &owner.id.name) {
            return Ok(None);
        }
        let key = Key::new(self.namespace, &owner.id.name);
        match self.read.current_row(kind.source, &key) {
            Err(Undecided::Failed(_)) => Ok(None),
            fetched => Ok(fetched?.filter(|row| owner.has_uid(&row.uid))),
        }
    }

    /// The object that `owner` refers to, if the view keeps it.
    pub fn find(&self, owner: &Owner) -> Result<Option<&'a Row>, Undecided> {
        let found = self.row(&owner.id).filter(|row| owner.has_uid(&row.uid));
        if found.is_none() {
            // The view catches up with what is fetched, and then this runs again.
            self.fetch(owner)?;
        }
        Ok(found)
    }

    /// The top of the chain that starts at `owner`. `None` if the chain breaks.
    pub fn top_level(&self, owner: Option<&Arc<Owner>>) -> Result<Option<ObjectId>, Undecided> {
        let Some(mut owner) = owner else { return Ok(None) };
        for _ in 0..MAX_CHAIN {
            let Some(row) = self.find(owner)? else { break };
            match self.owner_in(owner.id.kind, row) {
                Some(next) => owner = next,
                None => return Ok(Some(owner.id.clone())),
            }
        }
        Ok(None)
    }

    /// The highest object in the chain from `id` that is known by name, and whether it is the top-level workload.
    pub fn highest_known(&self, id: &ObjectId, mut owner: Option<&'a Arc<Owner>>) -> (ObjectId, bool) {
        let mut highest = id;
        for _ in 0..MAX_CHAIN {
            let Some(next) = owner else {
                return (highest.clone(), true);
            };
            highest = &next.id;
            let Some(row) = self.row(highest).filter(|row| next.has_uid(&row.uid)) else {
                break;
            };
            owner = self.owner_in(highest.kind, row);
        }
        (highest.clone(), false)
    }

    pub fn about(&self, id: &ObjectId) -> Option<&'a About> {
        self.counted.kind(id.kind)?.workload(self.row(id)?.untyped()?)?.about()
    }

    /// The person or team that the workload `id` belongs to.
    pub fn belongs_to(&self, id: &ObjectId) -> Option<&'a str> {
        self.about(id)?.owner(&self.counted.gpu_settings.owner_keys)
    }

    /// The CronJob that made the top-level workload `id`.
    pub fn scheduled_by(&self, id: &ObjectId) -> Option<&'a ObjectId> {
        self.counted
            .kind(id.kind)?
            .workload(self.row(id)?.untyped()?)?
            .scheduled_by()
    }

    /// The objects that name `id` as their owner, whatever uid they give.
    pub fn children(&self, id: &ObjectId) -> Vec<ObjectId> {
        let mut children = Vec::new();
        for kind in self.counted.kinds.iter().filter(|kind| kind.source.is_sparse()) {
            let Some(table) = self.read.store().table(&kind.source) else {
                continue;
            };
            for (name, row) in table.rows_with(&id.name, self.namespace) {
                if self.owner_in(kind.name, row).is_some_and(|owner| owner.id == *id) {
                    children.push(ObjectId::new(kind.name, name));
                }
            }
        }
        children
    }

    /// The objects whose chain of owners may pass through `id`.
    pub fn descendants(&self, id: &ObjectId) -> Vec<ObjectId> {
        let mut descendants = Vec::new();
        let mut generation = vec![id.clone()];
        for _ in 0..MAX_CHAIN {
            generation = generation.iter().flat_map(|parent| self.children(parent)).collect();
            generation.retain(|child| child != id);
            descendants.extend(generation.iter().cloned());
        }
        descendants
    }
}
