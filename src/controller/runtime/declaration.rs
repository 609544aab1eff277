//! What a reconciler watches and writes.

use std::sync::Arc;

use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::Resource;
use admitd_core::store::{Row, Source};
use prometheus_client::metrics::gauge::Gauge;

use super::derived::{Derived, LABEL};
use super::item::{Item, Made, Watched};
use super::unit::Unit;
use crate::kube::event::EVENTS;
use crate::kube::permission::Permission;
use crate::kube::{Collection, MANAGER};
use crate::telemetry::metrics::Metrics;

/// Maps a watched object to its units.
type UnitsOf = Arc<dyn Fn(&Row) -> Vec<Unit> + Send + Sync>;

/// Objects to watch and read.
#[derive(Clone)]
pub struct Input {
    pub(super) source: Source,
    labels: Option<String>,
    name: Option<&'static str>,
    pub(super) units: UnitsOf,
    pub(super) gauge: Option<fn(&Metrics) -> &Gauge>,
}

impl Input {
    /// Objects that units read.
    pub fn of<T: Watched>() -> Self {
        Self::mapped_to(|_: &Item<T>| None)
    }

    /// Objects that also bring units into being.
    pub fn mapped_to<T: Watched, U: IntoIterator<Item = Unit>>(
        units: impl Fn(&Item<T>) -> U + Send + Sync + 'static,
    ) -> Self {
        let units = Arc::new(move |row: &Row| match row.data() {
            Some(item) => units(item).into_iter().collect(),
            None => Vec::new(),
        });
        Self {
            source: Source::of::<Item<T>>(),
            labels: None,
            name: None,
            units,
            gauge: None,
        }
    }

    /// Objects that are each a unit.
    pub fn each<T: Watched>() -> Self {
        Self::mapped_to(|item: &Item<T>| Some(Unit::object(&item.meta.namespace, &item.meta.name)))
    }

    /// Objects whose namespaces are each a unit.
    pub fn each_namespace<T: Watched>() -> Self {
        Self::mapped_to(|item: &Item<T>| Some(Unit::namespace(&item.meta.namespace)))
    }

    pub fn labelled(self, selector: impl Into<String>) -> Self {
        Self {
            labels: Some(selector.into()),
            ..self
        }
    }

    pub fn named(self, name: &'static str) -> Self {
        Self {
            name: Some(name),
            ..self
        }
    }

    /// Exports how many there are.
    pub fn counted_in(self, gauge: fn(&Metrics) -> &Gauge) -> Self {
        Self {
            gauge: Some(gauge),
            ..self
        }
    }

    pub(super) fn collection(&self) -> Collection {
        let selector = self.labels.as_deref().unwrap_or_default();
        let collection = Collection::feeding(&self.source).labelled(selector);
        match self.name {
            Some(name) => collection.only(name),
            None => collection,
        }
    }

    fn permissions(&self) -> Vec<Permission> {
        let mut source = self.source;
        source.only_named = self.name;
        Permission::to_read(&source)
    }
}

/// A kind of object that a reconciler makes.
pub struct Output {
    /// Its own objects are watched too: to repair them, and to find what a unit made before.
    pub(super) watch: Input,
    pub(super) manager: &'static str,
    pub(super) is_pruned: bool,
    /// Whether its objects carry [`LABEL`].
    is_marked: bool,
}

impl Output {
    /// `unit` tells from one of our objects which unit made it.
    pub fn new(resource: &'static Resource, unit: fn(&Meta) -> Option<Unit>) -> Self {
        let mut watch = Input::mapped_to(move |item: &Item<Made>| unit(&item.meta));
        watch.source = watch.source.over(resource);
        Self {
            watch,
            manager: MANAGER,
            is_pruned: true,
            is_marked: true,
        }
    }

    /// Objects that each belong to the unit of their namespace.
    pub fn per_namespace(resource: &'static Resource) -> Self {
        Self::new(resource, |meta| Some(Unit::namespace(&meta.namespace)))
    }

    /// For objects that must look exactly like another operator's: they are found by `selector`,
    /// and are ours by their owner alone.
    pub fn unmarked(self, selector: &str) -> Self {
        Self {
            watch: self.watch.labelled(selector),
            is_marked: false,
            ..self
        }
    }

    /// For objects that all have one name, so that RBAC can allow only that. It works for creating too, since
    /// an apply names its object in the URL.
    pub fn named(self, name: &'static str) -> Self {
        Self {
            watch: self.watch.named(name),
            ..self
        }
    }

    pub fn applied_as(self, manager: &'static str) -> Self {
        Self { manager, ..self }
    }

    pub fn never_deleted(self) -> Self {
        Self {
            is_pruned: false,
            ..self
        }
    }

    pub fn resource(&self) -> &'static Resource {
        self.watch.source.resource
    }

    /// Gives `object` the label by which the watch finds it.
    pub(super) fn mark(&self, object: Derived, reconciler: &str) -> Derived {
        if self.is_marked {
            object.labels([(LABEL, reconciler)])
        } else {
            object
        }
    }

    pub(super) fn collection(&self, reconciler: &str) -> Collection {
        let all = self.watch.collection();
        if self.is_marked {
            all.labelled(&format!("{LABEL}={reconciler}"))
        } else {
            all
        }
    }
}

#[derive(Default)]
pub struct Declaration {
    pub(super) inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    /// The finalizers that it sets, for `admitd cleanup` to take off.
    pub finalizers: Vec<(Resource, &'static str)>,
    further: Vec<Permission>,
}

impl Declaration {
    pub fn reads(mut self, input: Input) -> Self {
        self.inputs.push(input);
        self
    }

    pub fn makes(mut self, output: Output) -> Self {
        self.outputs.push(output);
        self
    }

    /// A permission beyond those of its inputs and outputs.
    pub fn needs(mut self, permission: Permission) -> Self {
        self.further.push(permission);
        self
    }

    /// Its objects block the deletion of their owners, which are of `resource`.
    pub fn owned_by(self, resource: Resource) -> Self {
        self.needs(Permission::new(&resource, &["update"]).on_subresource("finalizers"))
    }

    pub fn finalizes(mut self, resource: Resource, finalizer: &'static str) -> Self {
        self.finalizers.push((resource, finalizer));
        self.needs(Permission::new(&resource, &["patch"]))
    }

    pub fn permissions(&self) -> Vec<Permission> {
        let mut permissions: Vec<_> = self.watches().flat_map(Input::permissions).collect();
        for output in &self.outputs {
            let verbs: &[&str] = if output.is_pruned {
                &["create", "patch", "delete"]
            } else {
                &["create", "patch"]
            };
            let permission = Permission::new(output.resource(), verbs);
            permissions.push(match output.watch.name {
                Some(name) => permission.named(name),
                None => permission,
            });
        }
        permissions.extend(self.further.iter().cloned());
        permissions.push(Permission::new(&EVENTS, &["create"]));
        permissions
    }

    /// The source of each watch. Equal ones would feed one table, and undo each other's lists.
    pub fn sources(&self) -> Vec<Source> {
        self.watches().map(|watch| watch.source).collect()
    }

    pub(super) fn output(&self, resource: &Resource) -> Option<&Output> {
        self.outputs.iter().find(|output| output.resource() == resource)
    }

    fn watches(&self) -> impl Iterator<Item = &Input> {
        let outputs = self.outputs.iter().map(|output| &output.watch);
        self.inputs.iter().chain(outputs)
    }
}
