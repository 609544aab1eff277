//! What a table holds, and how an object becomes one of its rows.

use std::any::{Any, TypeId};
use std::fmt;

use serde::Deserialize;

use crate::object::{DecodeError, Object};
use crate::resource::{Key, Resource};

/// The few fields of a stored object that decisions read.
pub trait Projection: Sized + Send + Sync + 'static {
    /// Whose objects it is made from.
    const RESOURCE: Resource;
    /// If false, objects are never listed or cached in a cluster, only fetched by name.
    const WATCHED: bool = true;
    /// Whether the API server need send only metadata.
    const METADATA_ONLY: bool = false;
    /// The one name that is ever asked for, if there is one, so that RBAC can be that narrow.
    const ONLY_NAMED: Option<&'static str> = None;

    /// Reads the fields.
    fn project(object: &Object) -> Result<Self, DecodeError>;

    /// The terms under which [`Reader::indexed`](super::Reader::indexed) finds this object.
    fn index_terms(&self) -> Vec<&str> {
        Vec::new()
    }
}

/// The one index term of an object that could not be read.
pub(super) const UNREADABLE: &str = "\0unreadable";

type Data = Box<dyn Any + Send + Sync>;

/// A [`Projection`] as a value, so that lists can hold several.
#[derive(Clone, Copy)]
pub struct Source {
    /// See [`Projection::RESOURCE`].
    pub resource: &'static Resource,
    /// See [`Projection::WATCHED`].
    pub watched: bool,
    /// See [`Projection::METADATA_ONLY`].
    pub metadata_only: bool,
    /// See [`Projection::ONLY_NAMED`].
    pub only_named: Option<&'static str>,
    projection: TypeId,
    project: fn(&Object) -> Result<Data, DecodeError>,
    index_terms: fn(&Row) -> Vec<&str>,
}

impl Source {
    /// The source of `T`.
    pub fn of<T: Projection>() -> Self {
        Self {
            resource: const { &T::RESOURCE },
            watched: T::WATCHED,
            metadata_only: T::METADATA_ONLY,
            only_named: T::ONLY_NAMED,
            projection: TypeId::of::<T>(),
            project: |object| Ok(Box::new(T::project(object)?)),
            index_terms: |row| row.data().map_or_else(|| vec![UNREADABLE], T::index_terms),
        }
    }

    /// Turns an object's JSON into a row. An object with a bad field still gives one, marked
    /// unreadable, so that its existence and version are known; one without a name does not.
    pub fn row(&self, text: &str) -> Result<(Key, Row), DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Identity {
            name: String,
            namespace: String,
            uid: String,
            resource_version: String,
        }
        #[derive(Deserialize)]
        struct Identified {
            metadata: Identity,
        }

        let (id, data) = match Object::parse(text) {
            Ok(object) => {
                let data = (self.project)(&object);
                let meta = object.meta;
                let (name, namespace) = (meta.name, meta.namespace);
                (Identity { name, namespace, uid: meta.uid, resource_version: meta.resource_version }, data)
            }
            Err(error) => match serde_json::from_str::<Identified>(text) {
                Ok(identified) => (identified.metadata, Err(error)),
                Err(_) => return Err(error),
            },
        };
        let namespace = if self.resource.namespaced { id.namespace } else { String::new() };
        let version = id.resource_version.parse().unwrap_or(0);
        Ok((Key { namespace, name: id.name }, Row { uid: id.uid.into(), version, data: data.map_err(Box::new) }))
    }

    /// The same projection, made from the objects of another resource.
    pub fn over(self, resource: &'static Resource) -> Self {
        Self { resource, ..self }
    }

    /// See [`Projection::index_terms`].
    pub fn index_terms<'a>(&self, row: &'a Row) -> Vec<&'a str> {
        (self.index_terms)(row)
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.projection == other.projection
            && (std::ptr::eq(self.resource, other.resource) || self.resource == other.resource)
    }
}

impl Eq for Source {}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Source({})", self.resource)
    }
}

/// One stored object.
#[derive(Debug)]
pub struct Row {
    /// `metadata.uid`.
    pub uid: Box<str>,
    /// `metadata.resourceVersion`; 0 if the object has none.
    pub version: u64,
    data: Result<Data, Box<DecodeError>>,
}

impl Row {
    /// The projection, unless the object was unreadable.
    pub fn data<T: Projection>(&self) -> Option<&T> {
        self.data.as_ref().ok()?.downcast_ref()
    }

    /// Why the object was unreadable, if it was.
    pub fn fault(&self) -> Option<&DecodeError> {
        self.data.as_ref().err().map(Box::as_ref)
    }
}
