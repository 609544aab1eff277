//! Reading a store from a pure function.
//!
//! A reader does no I/O. When an answer needs some, it returns a [`Need`]; the caller meets it,
//! notes the result in [`Answers`] and runs the function again.

use std::any::Any;

use super::{Answer, Answers, Feed, Health, Need, Projection, Row, Source, Store, Table, Undecided};
use crate::admission::violation::Violation;
use crate::k8s::resource::{Key, Resource};

/// An object that a reader shows instead of the stored one.
#[derive(Clone, Copy)]
struct Substitute<'a> {
    source: Source,
    key: &'a Key,
    data: Option<&'a dyn Any>,
}

/// Typed access to a store.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    store: &'a Store,
    answers: Option<&'a Answers>,
    substitute: Option<Substitute<'a>>,
    /// For a caller that is not authenticated: the store whose [public](Projection::PUBLIC) tables it may read.
    public_store: Option<&'a Store>,
}

impl<'a> Reader<'a> {
    /// A reader that insists on the truth: it asks for what may be missing, and fails on a table
    /// or a named object that cannot be read.
    pub fn new(store: &'a Store, answers: &'a Answers) -> Self {
        Self {
            store,
            answers: Some(answers),
            substitute: None,
            public_store: None,
        }
    }

    /// A reader for a caller that is not authenticated. It reads the [public](Projection::PUBLIC) tables of `store`,
    /// and fails on all others. Code that goes around [`Self::table`] finds only `empty`.
    pub fn unauthenticated(store: &'a Store, empty: &'a Store, answers: &'a Answers) -> Self {
        Self {
            public_store: Some(store),
            ..Self::new(empty, answers)
        }
    }

    /// A reader that takes the store as it is, and never fails.
    pub fn as_is(store: &'a Store) -> Self {
        Self {
            store,
            answers: None,
            substitute: None,
            public_store: None,
        }
    }

    /// This reader, as if the object at `key` were `data`.
    pub fn substituting_in(mut self, source: Source, key: &'a Key, data: Option<&'a dyn Any>) -> Self {
        self.substitute = Some(Substitute { source, key, data });
        self
    }

    pub fn store(&self) -> &'a Store {
        self.store
    }

    /// The table of `source`, once it can be relied on.
    pub fn table(&self, source: Source) -> Result<Option<&'a Table>, Undecided> {
        let table = match self.public_store {
            None => self.store.table(&source),
            Some(store) if source.is_public => store.table(&source),
            Some(_) => return Err(Undecided::Failed(Violation::unauthenticated())),
        };
        let Some(answers) = self.answers else { return Ok(table) };
        let resource = source.resource;
        match table.map(Table::health) {
            Some(Health::Synced | Health::Absent) => Ok(table),
            Some(Health::Failed(cause)) => Err(Undecided::because(format!("{resource} cannot be listed: {cause}"))),
            Some(Health::Pending) => {
                answers.to(Need::Version(source, 0))?;
                Err(Undecided::because(format!("{resource} have not been listed yet")))
            }
            None => Err(Undecided::because(format!("{resource} are not in the view"))),
        }
    }

    /// Makes sure that the store shows all that happened to `source` up to `version`.
    pub fn reach(&self, source: Source, version: u64) -> Result<(), Undecided> {
        if let Some(table) = self.table(source)?
            && let Some(answers) = self.answers
            && !table.has_reached(version)
        {
            answers.to(Need::Version(source, version))?;
        }
        Ok(())
    }

    /// One object. If the store lacks it and may be behind, it is fetched by name.
    pub fn get<T: Projection>(&self, namespace: &str, name: &str) -> Result<Option<&'a T>, Undecided> {
        self.get_from(Source::of::<T>(), namespace, name)
    }

    /// Like [`Self::get`], from a source that is made at run time.
    pub fn get_from<T: Any>(&self, source: Source, namespace: &str, name: &str) -> Result<Option<&'a T>, Undecided> {
        if let Some((substituted, data)) = self.substitute_in(source, namespace)
            && substituted == name
        {
            return Ok(data);
        }
        Ok(self.row(source, namespace, name)?.and_then(Row::typed))
    }

    /// Like [`Self::get`], for a projection of any type.
    pub fn row(&self, source: Source, namespace: &str, name: &str) -> Result<Option<&'a Row>, Undecided> {
        let Some(table) = self.table(source)? else {
            return Ok(None);
        };
        let stored = table.row(namespace, name);
        let Some(answers) = self.answers else { return Ok(stored) };
        let worth_asking = || {
            table.feed() != Feed::Complete
                && *table.health() != Health::Absent
                && source.resource.could_hold(namespace, name)
        };
        let row = match stored {
            None if worth_asking() => answers.object(source, Key::new(namespace, name))?,
            stored => stored,
        };
        match row.and_then(Row::fault) {
            Some(fault) => {
                let kind = source.resource.kind;
                let key = Key::new(namespace, name);
                Err(Undecided::because(format!(
                    "the stored {kind} {key} is unreadable at {fault}"
                )))
            }
            None => Ok(row),
        }
    }

    /// An object as it is right now. A watch may still show one that is gone, so there it is fetched.
    pub fn current_row(&self, source: Source, key: &Key) -> Result<Option<&'a Row>, Undecided> {
        let Some(table) = self.table(source)? else {
            return Ok(None);
        };
        match self.answers {
            Some(answers) if table.feed() == Feed::Watch => answers.object(source, key.clone()),
            _ => Ok(table.row(&key.namespace, &key.name)),
        }
    }

    /// Whether the user who sent the request may `get` an object. Only a server in a cluster asks: whoever runs
    /// `check` on files or on a snapshot has read the object already.
    pub fn user_may_get<T: Projection>(&self, key: &Key) -> Result<bool, Undecided> {
        let source = Source::of::<T>();
        self.table(source)?;
        Ok(self.user_may("get", source.resource, key)?.unwrap_or(true))
    }

    /// Whether RBAC lets the user who sent the request do `verb` to an object. `None` if there is no cluster to ask.
    pub fn user_may(
        &self,
        verb: &'static str,
        resource: &'static Resource,
        key: &Key,
    ) -> Result<Option<bool>, Undecided> {
        let is_watched = self.store.tables().iter().any(|table| table.feed() == Feed::Watch);
        let Some(answers) = self.answers.filter(|_| is_watched) else {
            return Ok(None);
        };
        let answer = answers.to(Need::Permission(verb, resource, key.clone()))?;
        Ok(Some(matches!(answer, Answer::Permission(true))))
    }

    /// Whether an object is known not to exist. For warnings: a failed lookup gives none.
    pub fn surely_lacks<T: Projection>(&self, namespace: &str, name: &str) -> Result<bool, Undecided> {
        match self.get::<T>(namespace, name) {
            Err(Undecided::Failed(_)) => Ok(false),
            found => Ok(found?.is_none()),
        }
    }

    /// The readable objects of a namespace, with their names. Cluster-scoped ones are in `""`.
    pub fn list<T: Projection>(&self, namespace: &str) -> Result<Vec<(&'a str, &'a T)>, Undecided> {
        let rows = self
            .table(Source::of::<T>())?
            .into_iter()
            .flat_map(|table| table.rows_in(namespace));
        let mut found: Vec<_> = rows.filter_map(|(name, row)| Some((name, row.data()?))).collect();
        if let Some((name, data)) = self.substitute_in(Source::of::<T>(), namespace) {
            found.retain(|(stored, _)| *stored != name);
            found.extend(data.map(|data| (name, data)));
        }
        Ok(found)
    }

    /// The objects with an index term, in one namespace or in all.
    pub fn indexed<T: Projection>(&self, term: &str, namespace: Option<&str>) -> Result<Vec<(Key, &'a T)>, Undecided> {
        let Some(table) = self.table(Source::of::<T>())? else {
            return Ok(Vec::new());
        };
        let with_data = |key: Key| table.row(&key.namespace, &key.name)?.data().map(|data| (key, data));
        Ok(table
            .indexed(term, namespace)
            .into_iter()
            .filter_map(with_data)
            .collect())
    }

    fn substitute_in<T: Any>(&self, source: Source, namespace: &str) -> Option<(&'a str, Option<&'a T>)> {
        let substitute = self
            .substitute
            .filter(|s| s.source == source && s.key.namespace == namespace)?;
        Some((&substitute.key.name, substitute.data.and_then(<dyn Any>::downcast_ref)))
    }
}
