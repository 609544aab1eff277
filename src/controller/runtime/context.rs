//! All that a reconciler may look at. What it reads is noted, so that it runs again on a change.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::hash::Hash;
use std::time::Duration;

use admitd_core::k8s::core::SECRETS;
use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::{Key, Resource};
use admitd_core::store::{Health, Row, Source, Store, Table};
use anyhow::anyhow;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::cache::{Entry, Fetch, FetchCache, Polled, hash};
use super::content::Content;
use super::environment::Environment;
use super::item::{Item, Watched};
use super::plan::Plan;
use super::reference::Reference;
use super::secret_watch::SecretVersion;
use super::tracker::{Read, Selector, TableId};
use super::writer::Obstacles;
use crate::kube::{ApiError, Collection};

/// Why a reconciler has no plan yet.
pub enum Stop {
    /// The engine awaits this, and then runs the reconciler again.
    Fetch(String, Fetch),
    /// Nothing is written, and the unit is retried with backoff.
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// An object that was fetched by name.
#[derive(Deserialize)]
pub struct Fetched {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub spec: Value,
    #[serde(default)]
    pub(crate) status: Value,
}

/// The objects of a kind, by whether they could be decoded.
pub(crate) struct Partition<'a, T> {
    pub readable: Vec<&'a Item<T>>,
    pub unreadable: Vec<Reference>,
}

impl<'a, T: Watched> Partition<'a, T> {
    fn add(&mut self, namespace: &str, name: &str, row: &'a Row) {
        match row.data() {
            Some(item) => self.readable.push(item),
            None => self.unreadable.push(Reference {
                resource: T::RESOURCE,
                key: Key::new(namespace, name),
                uid: row.uid.to_string(),
            }),
        }
    }
}

pub struct Context<'a> {
    pub now: Timestamp,
    /// Whether an input raises this unit. If not, only what it once made is left.
    pub is_raised: bool,
    pub(super) environment: &'a Environment,
    pub(super) store: &'a Store,
    pub(super) fetches: &'a FetchCache,
    pub(super) obstacles: &'a Obstacles,
    pub(super) reads: RefCell<HashSet<Read>>,
    /// Whether an unreadable object was left out of an answer.
    pub(super) missed_unreadable: Cell<bool>,
}

impl<'a> Context<'a> {
    pub fn own_namespace(&self) -> &'a str {
        &self.environment.namespace
    }

    pub fn get<T: Watched>(&self, namespace: &str, name: &str) -> Result<Option<&'a Item<T>>, Stop> {
        let table = self.table::<T>(Some(namespace), Selector::Name(name.into()))?;
        let Some(row) = table.row(namespace, name) else {
            return Ok(None);
        };
        if let Some(fault) = row.fault() {
            return Err(anyhow!("{} {name} is unreadable at {fault}", T::RESOURCE.kind).into());
        }
        Ok(row.data())
    }

    /// One object, unless it is being deleted.
    pub fn live<T: Watched>(&self, namespace: &str, name: &str) -> Result<Option<&'a Item<T>>, Stop> {
        Ok(self.get::<T>(namespace, name)?.filter(|item| item.is_live()))
    }

    /// The objects of a namespace, by name. Cluster-scoped ones are in `""`.
    pub fn list<T: Watched>(&self, namespace: &str) -> Result<Vec<&'a Item<T>>, Stop> {
        self.readable(Some(namespace))
    }

    /// The objects of all namespaces, by namespace and name.
    pub fn all<T: Watched>(&self) -> Result<Vec<&'a Item<T>>, Stop> {
        self.readable(None)
    }

    fn readable<T: Watched>(&self, namespace: Option<&str>) -> Result<Vec<&'a Item<T>>, Stop> {
        let partition = self.partition(namespace)?;
        if !partition.unreadable.is_empty() {
            self.missed_unreadable.set(true);
        }
        Ok(partition.readable)
    }

    /// The objects of one namespace or of all. Unlike the other lists, this does not stop the unit's
    /// deletes when one is unreadable: the caller decides what such an object may need.
    pub(crate) fn partition<T: Watched>(&self, namespace: Option<&str>) -> Result<Partition<'a, T>, Stop> {
        let table = self.table::<T>(namespace, Selector::All)?;
        let mut partition = Partition {
            readable: Vec::new(),
            unreadable: Vec::new(),
        };
        if let Some(namespace) = namespace {
            for (name, row) in table.rows_in(namespace) {
                partition.add(namespace, name, row);
            }
        } else {
            for (key, row) in table.rows() {
                partition.add(&key.namespace, &key.name, row);
            }
        }
        Ok(partition)
    }

    /// Has the unit delete nothing while `namespace` holds an unreadable `T`.
    pub(crate) fn keep_while_unreadable<T: Watched>(&self, namespace: &str) -> Result<(), Stop> {
        if self
            .table::<T>(Some(namespace), Selector::All)?
            .has_unreadable(namespace)
        {
            self.missed_unreadable.set(true);
        }
        Ok(())
    }

    /// The objects with one of their [`Watched::terms`], in one namespace or in all.
    pub fn indexed<T: Watched>(&self, term: &str, namespace: Option<&str>) -> Result<Vec<&'a Item<T>>, Stop> {
        let table = self.table::<T>(namespace, Selector::IndexTerm(term.into()))?;
        // An unreadable object has no known terms: it may belong in any answer. Only one in the same
        // namespace counts: else one tenant's bad object would hold up every tenant's finalizers.
        if let Some(namespace) = namespace
            && table.has_unreadable(namespace)
        {
            self.keep_while_unreadable::<T>(namespace)?;
        }
        let keys = table.indexed(term, namespace);
        let rows = keys.iter().filter_map(|key| table.row(&key.namespace, &key.name));
        Ok(rows.filter_map(Row::data).collect())
    }

    /// The result of `call`, which runs once in a pass. `name` tells it from other fetches.
    /// Nothing notices when that result would change, so also read a watch, or ask to run again.
    pub fn fetch<T: Any + Send + Sync, F: Future<Output = anyhow::Result<T>> + Send + 'static>(
        &self,
        name: String,
        call: impl FnOnce(Environment) -> F,
    ) -> Result<&'a T, Stop> {
        if let Some(value) = self.fetches.get(&name) {
            return Ok(value);
        }
        let fetch = Entry::fetch(call(self.environment.clone()));
        Err(Stop::Fetch(name, Box::pin(fetch)))
    }

    /// The result of a call to an outside service. It is kept from pass to pass, until `inputs`
    /// change or `period` is over; then the unit runs again. A failure is retried sooner.
    pub fn poll<T: Any + Send + Sync, F: Future<Output = anyhow::Result<T>> + Send + 'static>(
        &self,
        name: &str,
        inputs: impl Hash,
        period: Duration,
        call: impl FnOnce(Environment) -> F,
    ) -> Result<&'a Polled<T>, Stop> {
        let inputs_hash = hash(inputs);
        if let Some(polled) = self.fetches.get_polled(name, inputs_hash) {
            return Ok(polled);
        }
        let failures = self.fetches.failures(name, inputs_hash);
        let fetch = Entry::poll(call(self.environment.clone()), inputs_hash, period, failures);
        Err(Stop::Fetch(name.into(), Box::pin(fetch)))
    }

    /// Why the unit's last pass could not write an object of `resource`, if it could not.
    pub fn write_error(&self, resource: Resource) -> Option<&'a str> {
        self.obstacles.get(resource.plural).map(String::as_str)
    }

    /// GETs one object.
    pub fn object(&self, resource: Resource, namespace: &str, name: &str) -> Result<Option<&'a Fetched>, Stop> {
        let cache_key = format!("{resource}/{namespace}/{name}");
        let at = Collection::of(&resource).within(namespace);
        let name = name.to_owned();
        let fetched = self.fetch(cache_key, |environment| async move {
            Ok(environment.cluster.get_as::<Fetched>(&at, &name).await?)
        })?;
        Ok(fetched.as_ref())
    }

    /// The content of a Secret that a user names, or why the API server does not give it. It is
    /// watched by that name: when it changes, the pass is abandoned and the unit runs again.
    pub fn watched_secret(
        &self,
        namespace: &str,
        name: &str,
        plan: &mut Plan,
    ) -> Result<Result<Option<&'a Content>, &'a ApiError>, Stop> {
        if !SECRETS.could_hold(namespace, name) {
            return Ok(Ok(None));
        }
        let key = Key::new(namespace, name);
        let fetched = self.fetch(format!("followed/{key}"), |environment| async move {
            Ok(Content::fetch(&environment.cluster, SECRETS, &key).await)
        })?;
        let secret = match fetched {
            Ok(secret) => secret.as_ref(),
            Err(error) => return Ok(Err(error)),
        };
        plan.followed = Some(SecretVersion {
            key: Key::new(namespace, name),
            version: secret.map(|secret| secret.meta.version()),
        });
        Ok(Ok(secret))
    }

    /// GETs a Secret or a ConfigMap. Their content is never cached beyond a pass.
    pub fn content(&self, resource: Resource, namespace: &str, name: &str) -> Result<Option<&'a Content>, Stop> {
        if !resource.could_hold(namespace, name) {
            return Ok(None);
        }
        let key = Key::new(namespace, name);
        let fetched = self.fetch(format!("content/{resource}/{key}"), |environment| async move {
            Ok(Content::fetch(&environment.cluster, resource, &key).await?)
        })?;
        Ok(fetched.as_ref())
    }

    /// The content of a Secret or a ConfigMap whose metadata is watched as `T`.
    pub fn content_of<T: Watched>(&self, namespace: &str, name: &str) -> Result<Option<&'a Content>, Stop> {
        if self.get::<T>(namespace, name)?.is_some() {
            self.content(T::RESOURCE, namespace, name)
        } else {
            Ok(None)
        }
    }

    fn table<T: Watched>(&self, namespace: Option<&str>, selector: Selector) -> Result<&'a Table, Stop> {
        let resource = T::RESOURCE;
        let Some((id, table)) = TableId::find(self.store, &Source::of::<Item<T>>()) else {
            return Err(anyhow!("{resource} are read but not declared").into());
        };
        self.reads.borrow_mut().insert(Read {
            table: id,
            namespace: namespace.map(String::from),
            selector,
        });
        match table.health() {
            Health::Synced | Health::Absent => Ok(table),
            Health::Pending => Err(anyhow!("{resource} have not been listed yet").into()),
            Health::Failed(cause) => Err(anyhow!("{resource} cannot be listed: {cause}").into()),
        }
    }
}
