//! All that a reconciler may look at. What it reads is noted, so that it runs again on a change.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::hash::Hash;
use std::time::Duration;

use admitd_webhooks::k8s::core::SECRETS;
use admitd_webhooks::k8s::object::{Labels, Meta};
use admitd_webhooks::k8s::resource::{Key, Resource};
use admitd_webhooks::view::{Health, Row, Source, Store, Table};
use anyhow::anyhow;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::cache::{self, Memo, Polled};
use super::tracker::{Read, Which};
use super::writer::Obstacles;
use super::{Environment, Item, Plan, Reference, Watched};
use crate::kube::{ApiError, ApiResult, Cluster, Collection};

/// Why a reconciler has no plan yet.
pub enum Stop {
    /// The engine awaits this, and then runs the reconciler again.
    Fetch(String, cache::Step),
    /// Nothing is written, and the unit is retried with backoff.
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// A Secret or a ConfigMap. It has no `Debug`, so it cannot end up in a log.
pub struct Content {
    pub meta: Meta,
    pub data: BTreeMap<String, String>,
}

impl Content {
    /// One value; empty if it is missing.
    pub fn get(&self, key: &str) -> &str {
        self.data.get(key).map_or("", String::as_str)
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

pub struct Context<'a> {
    pub now: Timestamp,
    /// Whether an input raises this unit. If not, only what it once made is left.
    pub is_raised: bool,
    pub(super) environment: &'a Environment,
    pub(super) store: &'a Store,
    pub(super) memo: &'a Memo,
    pub(super) obstacles: &'a Obstacles,
    pub(super) reads: RefCell<Vec<Read>>,
    /// Whether an unreadable object was left out of an answer.
    pub(super) saw_gap: Cell<bool>,
}

impl<'a> Context<'a> {
    pub fn own_namespace(&self) -> &'a str {
        &self.environment.namespace
    }

    pub fn get<T: Watched>(&self, namespace: &str, name: &str) -> Result<Option<&'a Item<T>>, Stop> {
        let row = self
            .table::<T>(Some(namespace), Which::Named(name.into()))?
            .row(namespace, name);
        match row.and_then(Row::fault) {
            Some(fault) => Err(anyhow!("{} {name} is unreadable at {fault}", T::RESOURCE.kind).into()),
            None => Ok(row.and_then(Row::data)),
        }
    }

    /// One object, unless it is being deleted.
    pub fn live<T: Watched>(&self, namespace: &str, name: &str) -> Result<Option<&'a Item<T>>, Stop> {
        Ok(self.get::<T>(namespace, name)?.filter(|item| item.is_live()))
    }

    /// The objects of a namespace, by name. Cluster-scoped ones are in `""`.
    pub fn list<T: Watched>(&self, namespace: &str) -> Result<Vec<&'a Item<T>>, Stop> {
        let rows = self.table::<T>(Some(namespace), Which::All)?.rows_in(namespace);
        Ok(rows
            .filter_map(|(_, row)| row.data().or_else(|| self.note_gap()))
            .collect())
    }

    /// The objects of all namespaces, by namespace and name.
    pub fn all<T: Watched>(&self) -> Result<Vec<&'a Item<T>>, Stop> {
        let rows = self.table::<T>(None, Which::All)?.rows();
        Ok(rows
            .filter_map(|(_, row)| row.data().or_else(|| self.note_gap()))
            .collect())
    }

    /// The objects of one namespace or of all. Unlike the other lists, this does not stop the unit's
    /// deletes when one is unreadable: the caller decides what such an object may need.
    pub(crate) fn partition<T: Watched>(&self, namespace: Option<&str>) -> Result<Partition<'a, T>, Stop> {
        let table = self.table::<T>(namespace, Which::All)?;
        let mut partition = Partition {
            readable: Vec::new(),
            unreadable: Vec::new(),
        };
        let mut add = |namespace: &str, name: &str, row: &'a Row| match row.data() {
            Some(item) => partition.readable.push(item),
            None => {
                let key = Key::new(namespace, name);
                partition.unreadable.push(Reference {
                    resource: T::RESOURCE,
                    key,
                    uid: row.uid.to_string(),
                });
            }
        };
        match namespace {
            Some(namespace) => table
                .rows_in(namespace)
                .for_each(|(name, row)| add(namespace, name, row)),
            None => table.rows().for_each(|(key, row)| add(&key.namespace, &key.name, row)),
        }
        Ok(partition)
    }

    /// Has the unit delete nothing while `namespace` holds an unreadable `T`.
    pub(crate) fn keep_while_unreadable<T: Watched>(&self, namespace: &str) -> Result<(), Stop> {
        if self.table::<T>(Some(namespace), Which::All)?.has_unreadable(namespace) {
            self.saw_gap.set(true);
        }
        Ok(())
    }

    /// The objects with one of their [`Watched::terms`], in one namespace or in all.
    pub fn indexed<T: Watched>(&self, term: &str, namespace: Option<&str>) -> Result<Vec<&'a Item<T>>, Stop> {
        let table = self.table::<T>(namespace, Which::Indexed(term.into()))?;
        // An unreadable object has no known terms: it may belong in any answer. Only one in the same
        // namespace counts: else one tenant's bad object would hold up every tenant's finalizers.
        if let Some(namespace) = namespace.filter(|namespace| table.has_unreadable(namespace)) {
            self.keep_while_unreadable::<T>(namespace)?;
        }
        Ok(table
            .indexed(term, namespace)
            .iter()
            .filter_map(|key| table.row(&key.namespace, &key.name)?.data())
            .collect())
    }

    /// The result of `step`, which runs once in a pass. `name` tells it from other fetches.
    /// Nothing notices when that result would change, so also read a watch, or ask to run again.
    pub fn fetch<T: Any + Send + Sync, F: Future<Output = anyhow::Result<T>> + Send + 'static>(
        &self,
        name: String,
        step: impl FnOnce(Environment) -> F,
    ) -> Result<&'a T, Stop> {
        self.memo
            .fetched(&name)
            .ok_or_else(|| Stop::Fetch(name, cache::fetching(step(self.environment.clone()))))
    }

    /// The result of a call to an outside service. It is kept from pass to pass, until `inputs`
    /// change or `period` is over; then the unit runs again. A failure is retried sooner.
    pub fn poll<T: Any + Send + Sync, F: Future<Output = anyhow::Result<T>> + Send + 'static>(
        &self,
        name: &str,
        inputs: impl Hash,
        period: Duration,
        step: impl FnOnce(Environment) -> F,
    ) -> Result<&'a Polled<T>, Stop> {
        let inputs = cache::hash(inputs);
        self.memo.polled(name, inputs).map_err(|failures| {
            Stop::Fetch(
                name.into(),
                cache::polling(step(self.environment.clone()), inputs, period, failures),
            )
        })
    }

    /// Why the unit's last pass could not write an object of `resource`, if it could not.
    pub fn obstacle_to(&self, resource: Resource) -> Option<&'a str> {
        self.obstacles.get(resource.plural).map(String::as_str)
    }

    /// GETs one object.
    pub fn object(&self, resource: Resource, namespace: &str, name: &str) -> Result<Option<&'a Fetched>, Stop> {
        let (at, key, name) = (
            Collection::of(&resource).within(namespace),
            format!("{resource}/{namespace}/{name}"),
            name.to_owned(),
        );
        self.fetch(key, |environment| async move {
            Ok(environment.cluster.get_as::<Fetched>(&at, &name).await?)
        })
        .map(Option::as_ref)
    }

    /// The content of a Secret that a user names, or why the API server does not give it. It is
    /// watched by that name: when it changes, the pass is abandoned and the unit runs again.
    pub fn followed_secret(
        &self,
        namespace: &str,
        name: &str,
        plan: &mut Plan,
    ) -> Result<Result<Option<&'a Content>, &'a ApiError>, Stop> {
        if !SECRETS.could_hold(namespace, name) {
            return Ok(Ok(None));
        }
        let key = Key::new(namespace, name);
        let fetched = self.fetch(format!("followed/{key}"), |environment| {
            let get = get_content(environment.cluster, SECRETS, key.clone());
            async move { Ok(get.await) }
        })?;
        if let Ok(secret) = fetched {
            let version = secret.as_ref().map(|secret| secret.meta.version());
            plan.followed = Some((key, version));
        }
        Ok(fetched.as_ref().map(Option::as_ref))
    }

    /// GETs a Secret or a ConfigMap. Their content is never cached beyond a pass.
    pub fn content(&self, resource: Resource, namespace: &str, name: &str) -> Result<Option<&'a Content>, Stop> {
        if !resource.could_hold(namespace, name) {
            return Ok(None);
        }
        let key = Key::new(namespace, name);
        let fetched = self.fetch(format!("content/{resource}/{key}"), |environment| async move {
            Ok(get_content(environment.cluster, resource, key).await?)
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

    fn table<T: Watched>(&self, namespace: Option<&str>, which: Which) -> Result<&'a Table, Stop> {
        let (source, resource) = (Source::of::<Item<T>>(), T::RESOURCE);
        let found = self
            .store
            .tables()
            .iter()
            .enumerate()
            .find(|(_, table)| *table.source() == source);
        let (index, table) = found.ok_or_else(|| anyhow!("{resource} are read but not declared"))?;
        self.reads.borrow_mut().push(Read {
            table: index,
            namespace: namespace.map(String::from),
            which,
        });
        match table.health() {
            Health::Synced | Health::Absent => Ok(table),
            Health::Pending => Err(anyhow!("{resource} have not been listed yet").into()),
            Health::Failed(cause) => Err(anyhow!("{resource} cannot be listed: {cause}").into()),
        }
    }

    fn note_gap<T>(&self) -> Option<T> {
        self.saw_gap.set(true);
        None
    }
}

async fn get_content(cluster: Cluster, resource: Resource, key: Key) -> ApiResult<Option<Content>> {
    #[derive(Deserialize)]
    struct Stored {
        metadata: Meta,
        #[serde(default)]
        data: Labels,
    }

    let at = Collection::of(&resource).within(&key.namespace);
    let Some(Stored { metadata, mut data }) = cluster.get_as(&at, &key.name).await? else {
        return Ok(None);
    };
    if resource == SECRETS {
        for value in data.values_mut() {
            let bytes = BASE64_STANDARD.decode(&*value).unwrap_or_default();
            *value = String::from_utf8_lossy(&bytes).into();
        }
    }
    Ok(Some(Content { meta: metadata, data }))
}
