//! What a table holds, and how an object becomes one of its rows.

use std::any::{Any, TypeId};
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use serde::Deserialize;

use super::size;
use crate::k8s::object::{DecodeError, Meta, Object};
use crate::k8s::resource::{Key, Resource};

/// The few fields of a stored object that decisions read.
pub trait Projection: Sized + Send + Sync + 'static {
    /// Whose objects it is made from.
    const RESOURCE: Resource;
    /// If false, objects are never listed or cached in a cluster, only fetched by name.
    const WATCHED: bool = true;
    /// Whether the API server need send only metadata.
    const METADATA_ONLY: bool = false;
    /// The one name that is ever asked for, if there is one, so that RBAC and a watch can be that narrow.
    const ONLY_NAMED: Option<&'static str> = None;
    /// Whether it tells nothing about any tenant, so that policies may read it for a caller that is not authenticated.
    const PUBLIC: bool = false;

    /// Reads the fields.
    fn project(object: &Object) -> Result<Self, DecodeError>;

    /// What it keeps, by [`size::size_of`], if that depends on the object. Too much makes the object unreadable.
    fn size(&self) -> usize {
        0
    }

    /// The part of an unreadable object that still counts, such as the scope of a quota.
    fn salvage(_object: &Object) -> Option<Self> {
        None
    }

    /// The terms under which [`Reader::indexed`](super::Reader::indexed) finds this object.
    fn index_terms(&self) -> Vec<&str> {
        Vec::new()
    }
}

/// The index term of an object that could not be read.
pub(crate) const UNREADABLE: &str = "\0unreadable";

/// A projection of any type.
pub type Data = Box<dyn Any + Send + Sync>;

/// Reads objects by settings that are known only at run time, and passes over those that do not matter.
pub trait Projector: Sync {
    /// `None` if the view need not keep the object.
    fn project(&self, object: &Object) -> Result<Option<Data>, DecodeError>;

    /// See [`Projection::index_terms`].
    fn index_terms<'a>(&self, data: &'a dyn Any) -> Vec<&'a str>;
}

/// The projection of an object that a [`Projector`] has passed over.
struct Ignored;

#[derive(Clone, Copy)]
enum Decoder {
    Typed(&'static Typed),
    Sparse(&'static dyn Projector),
}

/// The functions of a [`Projection`].
struct Typed {
    projection: TypeId,
    project: fn(&Object) -> Result<Data, DecodeError>,
    salvage: fn(&Object) -> Option<Data>,
    index_terms: fn(&Row) -> Vec<&str>,
}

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
    /// See [`Projection::PUBLIC`].
    pub is_public: bool,
    decoder: Decoder,
}

// A projector never changes.
impl UnwindSafe for Source {}
impl RefUnwindSafe for Source {}

impl Source {
    /// The source of `T`.
    pub fn of<T: Projection>() -> Self {
        Self {
            resource: const { &T::RESOURCE },
            watched: T::WATCHED,
            metadata_only: T::METADATA_ONLY,
            only_named: T::ONLY_NAMED,
            is_public: T::PUBLIC,
            decoder: Decoder::Typed(
                const {
                    &Typed {
                        projection: TypeId::of::<T>(),
                        project: project::<T>,
                        salvage: salvage::<T>,
                        index_terms: |row| row.salvaged().map(T::index_terms).unwrap_or_default(),
                    }
                },
            ),
        }
    }

    /// A source whose table holds only the objects that `projector` picks.
    pub fn sparse(resource: &'static Resource, projector: &'static dyn Projector) -> Self {
        Self {
            resource,
            watched: true,
            metadata_only: false,
            only_named: None,
            is_public: false,
            decoder: Decoder::Sparse(projector),
        }
    }

    /// Whether an object can exist although a table that is up to date lacks it.
    pub fn is_sparse(&self) -> bool {
        matches!(self.decoder, Decoder::Sparse(_))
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

        let (meta, data) = match Object::parse(text) {
            Ok(object) => {
                let unreadable = |fault| {
                    Box::new(Unreadable {
                        fault,
                        salvaged: self.salvage(&object),
                    })
                };
                let data = self.project(&object).map_err(unreadable);
                (object.meta, data)
            }
            Err(fault) => {
                let Ok(Identified { metadata }) = serde_json::from_str(text) else {
                    return Err(fault);
                };
                let Identity {
                    name,
                    namespace,
                    uid,
                    resource_version,
                } = metadata;
                let meta = Meta {
                    name,
                    namespace,
                    uid,
                    resource_version,
                    ..Meta::default()
                };
                (meta, Err(Box::new(Unreadable { fault, salvaged: None })))
            }
        };
        let row = Row {
            version: meta.version(),
            terminating: meta.terminating(),
            uid: meta.uid.into(),
            data,
        };
        let namespace = if self.resource.namespaced {
            meta.namespace
        } else {
            String::new()
        };
        Ok((
            Key {
                namespace,
                name: meta.name,
            },
            row,
        ))
    }

    /// See [`Projection::project`].
    pub fn project(&self, object: &Object) -> Result<Data, DecodeError> {
        match self.decoder {
            Decoder::Typed(typed) => (typed.project)(object),
            Decoder::Sparse(projector) => Ok(projector.project(object)?.unwrap_or_else(|| Box::new(Ignored))),
        }
    }

    fn salvage(&self, object: &Object) -> Option<Data> {
        match self.decoder {
            Decoder::Typed(typed) => (typed.salvage)(object),
            Decoder::Sparse(_) => None,
        }
    }

    /// Whether an object of this name is one that it is for.
    pub fn may_name(&self, name: &str) -> bool {
        self.only_named.is_none_or(|only| only == name)
    }

    /// The same projection, made from the objects of another resource.
    pub fn over(self, resource: &'static Resource) -> Self {
        Self { resource, ..self }
    }

    /// See [`Projection::index_terms`].
    pub fn index_terms<'a>(&self, row: &'a Row) -> Vec<&'a str> {
        let mut terms = match (self.decoder, row.untyped()) {
            (Decoder::Typed(typed), _) => (typed.index_terms)(row),
            (Decoder::Sparse(projector), Some(data)) => projector.index_terms(data),
            (Decoder::Sparse(_), None) => Vec::new(),
        };
        terms.extend(row.fault().map(|_| UNREADABLE));
        terms
    }
}

fn project<T: Projection>(object: &Object) -> Result<Data, DecodeError> {
    size::check_spec(object)?;
    let projection = T::project(object)?;
    size::check_kept(projection.size())?;
    Ok(Box::new(projection))
}

fn salvage<T: Projection>(object: &Object) -> Option<Data> {
    let salvaged = T::salvage(object)?;
    size::check_kept(salvaged.size()).ok()?;
    Some(Box::new(salvaged))
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        let reads_alike = match (self.decoder, other.decoder) {
            (Decoder::Typed(one), Decoder::Typed(other)) => one.projection == other.projection,
            (Decoder::Sparse(one), Decoder::Sparse(other)) => std::ptr::addr_eq(one, other),
            _ => false,
        };
        reads_alike && (std::ptr::eq(self.resource, other.resource) || self.resource == other.resource)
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
    /// Whether the object is being deleted.
    pub terminating: bool,
    data: Result<Data, Box<Unreadable>>,
}

#[derive(Debug)]
struct Unreadable {
    fault: DecodeError,
    salvaged: Option<Data>,
}

impl Row {
    /// The projection, unless the object was unreadable.
    pub fn data<T: Projection>(&self) -> Option<&T> {
        self.typed()
    }

    /// A copy, if the row is readable and has a `T`.
    pub fn copied<T: Any + Clone + Send + Sync>(&self) -> Option<Self> {
        Some(Self {
            uid: self.uid.clone(),
            data: Ok(Box::new(self.typed::<T>()?.clone())),
            ..*self
        })
    }

    pub fn typed<T: Any>(&self) -> Option<&T> {
        self.untyped()?.downcast_ref()
    }

    pub fn untyped(&self) -> Option<&dyn Any> {
        Some(self.data.as_deref().ok()?)
    }

    /// The projection, or what [`Projection::salvage`] saved of an unreadable object.
    pub fn salvaged<T: Projection>(&self) -> Option<&T> {
        match &self.data {
            Ok(data) => data.downcast_ref(),
            Err(unreadable) => unreadable.salvaged.as_ref()?.downcast_ref(),
        }
    }

    /// Whether its source has passed over it, so that no table keeps it.
    pub fn is_ignored(&self) -> bool {
        self.untyped().is_some_and(<dyn Any>::is::<Ignored>)
    }

    /// Why the object was unreadable, if it was.
    pub fn fault(&self) -> Option<&DecodeError> {
        self.data.as_ref().err().map(|unreadable| &unreadable.fault)
    }
}
