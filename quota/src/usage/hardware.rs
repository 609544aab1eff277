//! Keeping the charges in step with the Nodes and the DeviceClasses.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use admitd_core::k8s::resource::Key;
use admitd_core::store::{Reader, Source, Store, Table};

use super::Usage;
use crate::requests::device_class::{DeviceClass, GpuClasses};
use crate::requests::hardware::Hardware;
use crate::requests::limit_range::LimitRange;
use crate::requests::model::Eligible;
use crate::requests::node::Node;
use crate::requests::node_affinity::Placement;

/// Placements are not pruned while there are fewer than this.
const FEW_PLACEMENTS: usize = 1000;

/// The ways to ask for a GPU that the cluster has and the config does not name. The webhooks' conditions need them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Discovered {
    pub classes: GpuClasses,
    /// The namespaces in which a LimitRange gives containers GPUs.
    pub with_default_gpus: BTreeSet<String>,
}

/// The selectors of the stored workloads, each with the models that it allowed and the namespaces that have it.
/// When a Node changes, only the namespaces whose selectors now allow other models are counted again.
#[derive(Debug, Default)]
pub(super) struct Placements {
    resolved: HashMap<Placement, (Eligible, BTreeSet<Box<str>>)>,
    /// The number that were in use when they were last pruned.
    in_use: usize,
}

impl Usage {
    pub fn hardware(&self) -> Hardware<'_> {
        Hardware {
            settings: &self.counted.gpu_settings,
            nodes: &self.nodes,
            classes: &self.classes,
            resolved: None,
            is_for_bill: false,
        }
    }

    pub fn discovered(&self) -> &Arc<Discovered> {
        &self.discovered
    }

    /// Works out a charge in `namespace`, and remembers the placements that it depends on.
    pub(super) fn noting_placements<T>(&mut self, namespace: &str, charge: impl FnOnce(&Self, Hardware) -> T) -> T {
        let resolved = RefCell::default();
        let charge = charge(
            self,
            Hardware {
                resolved: Some(&resolved),
                ..self.hardware()
            },
        );
        for (placement, eligible) in resolved.into_inner() {
            let (_, namespaces) = self
                .placements
                .resolved
                .entry(placement)
                .or_insert((eligible, BTreeSet::new()));
            namespaces.insert(namespace.into());
        }
        charge
    }

    /// Forgets the placements of workloads that have gone, once the list has doubled.
    pub(super) fn prune_placements(&mut self, store: &Store) {
        if self.placements.resolved.len() > 2 * self.placements.in_use + FEW_PLACEMENTS {
            let namespaces = self
                .placements
                .resolved
                .drain()
                .flat_map(|(_, (_, namespaces))| namespaces)
                .collect();
            self.refresh_namespaces(store, namespaces);
            self.placements.in_use = self.placements.resolved.len();
        }
    }

    /// Reads all Nodes, DeviceClasses and LimitRanges, before any workload is counted.
    pub(super) fn read_hardware(&mut self, store: &Store) {
        for (key, row) in self
            .counted
            .nodes
            .and_then(|nodes| store.table(&nodes))
            .into_iter()
            .flat_map(Table::rows)
        {
            self.nodes.set(&key.name, row.typed().cloned());
        }
        self.classes = GpuClasses::new(&self.counted.gpu_settings, Reader::as_is(store));
        self.discover(store);
    }

    /// Catches up with a change to `keys`, and returns whether `source` is one of the hardware.
    pub(super) fn follow_hardware(&mut self, store: &Store, source: &Source, keys: &[Key]) -> bool {
        if Some(*source) == self.counted.nodes {
            self.follow_nodes(store, source, keys);
        } else if *source == Source::of::<DeviceClass>() {
            let classes = GpuClasses::new(&self.counted.gpu_settings, Reader::as_is(store));
            if classes != self.classes {
                self.classes = classes;
                self.discover(store);
                self.refresh_everything(store);
            }
        } else if *source == Source::of::<LimitRange>() {
            for Key { namespace, .. } in keys {
                self.discover_default_gpus(store, namespace);
            }
        } else {
            return false;
        }
        true
    }

    fn follow_nodes(&mut self, store: &Store, source: &Source, keys: &[Key]) {
        let mut changed = Vec::new();
        for Key { name, .. } in keys {
            let node: Option<&Arc<Node>> = store.table(source).and_then(|table| table.row("", name)?.typed());
            // Most events are heartbeats.
            if node.map(Arc::as_ref) != self.nodes.get(name) {
                self.nodes.set(name, node.cloned());
                changed.push(name);
            }
        }
        if changed.is_empty() {
            return;
        }
        let mut resolved = std::mem::take(&mut self.placements.resolved);
        let outdated = resolved.extract_if(|placement, (eligible, _)| self.hardware().eligible(placement) != *eligible);
        let namespaces = outdated.flat_map(|(_, (_, namespaces))| namespaces).collect();
        self.placements.resolved = resolved;
        self.refresh_namespaces(store, namespaces);
        for kind in self
            .counted
            .kinds
            .clone()
            .into_iter()
            .filter(|kind| kind.is_pod_or_claim())
        {
            let Some(table) = store.table(&kind.source) else {
                continue;
            };
            for key in changed.iter().flat_map(|node| table.indexed(node, None)) {
                self.refresh(store, kind, &key);
            }
        }
    }

    fn refresh_namespaces(&mut self, store: &Store, namespaces: BTreeSet<Box<str>>) {
        for kind in self.counted.kinds.clone() {
            let Some(table) = store.table(&kind.source) else {
                continue;
            };
            for namespace in &namespaces {
                for (name, _) in table.rows_in(namespace) {
                    self.refresh(store, kind, &Key::new(namespace, name));
                }
            }
        }
    }

    fn discover(&mut self, store: &Store) {
        self.discovered = Arc::new(Discovered {
            classes: self.classes.clone(),
            with_default_gpus: BTreeSet::new(),
        });
        for (key, _) in store
            .table(&Source::of::<LimitRange>())
            .into_iter()
            .flat_map(Table::rows)
        {
            self.discover_default_gpus(store, &key.namespace);
        }
    }

    fn discover_default_gpus(&mut self, store: &Store, namespace: &str) {
        let ranges = Reader::as_is(store).list::<LimitRange>(namespace).unwrap_or_default();
        let gives_gpus = ranges
            .iter()
            .any(|(_, range)| range.default_gpus(self.hardware()).next().is_some());
        if gives_gpus != self.discovered.with_default_gpus.contains(namespace) {
            let namespaces = &mut Arc::make_mut(&mut self.discovered).with_default_gpus;
            if gives_gpus {
                namespaces.insert(namespace.into());
            } else {
                namespaces.remove(namespace);
            }
        }
    }
}
