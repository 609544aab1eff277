//! What a pure function asks of the cluster, and why it may have no answer.

use std::fmt;

use super::{Projection, Row, Source};
use crate::admission::violation::Violation;
use crate::k8s::object::DecodeError;
use crate::k8s::resource::{Key, Resource};

/// Something that only the cluster can supply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    /// GET this object. If its source is watched, also let the store reach the version found.
    Object(Source, Key),
    /// Let the store reach this version of the source. Version 0 is its first list.
    Version(Source, u64),
    /// Ask the API server whether the user who sent the request may do this verb to this object. With an empty key,
    /// it asks about all objects of the resource.
    Permission(&'static str, &'static Resource, Key),
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(source, key) => write!(f, "looking up {} {key}", source.resource.kind),
            Self::Version(source, _) => write!(f, "catching up with {}", source.resource),
            Self::Permission(verb, resource, key) => {
                write!(f, "asking for the right to {verb} {} {key}", resource.kind)
            }
        }
    }
}

/// What meets a [`Need`].
#[derive(Debug)]
pub enum Answer {
    /// The object, if there is one.
    Object(Option<Row>),
    /// The store has reached the version.
    Reached,
    /// Whether the user has the permission.
    Permission(bool),
}

/// The needs of one request that have been met, or have failed.
#[derive(Debug, Default)]
pub struct Answers(Vec<(Need, Result<Answer, String>)>);

impl Answers {
    /// Notes what came of `need`: its answer, or the cause of failure.
    pub fn record(&mut self, need: Need, answer: Result<Answer, String>) {
        self.0.push((need, answer));
    }

    /// A copy of what was answered to `need`, if that is an object with a `T`, no object, or a failure.
    pub fn copy_of<T: Projection + Clone>(&self, need: &Need) -> Option<Result<Answer, String>> {
        match &self.0.iter().find(|(asked, _)| asked == need)?.1 {
            Ok(Answer::Object(row)) => Some(Ok(Answer::Object(row.as_ref().and_then(Row::copied::<T>)))),
            Ok(Answer::Reached | Answer::Permission(_)) => None,
            Err(cause) => Some(Err(cause.clone())),
        }
    }

    pub fn to(&self, need: Need) -> Result<&Answer, Undecided> {
        match self.0.iter().find(|(asked, _)| *asked == need) {
            Some((_, Ok(answer))) => Ok(answer),
            Some((_, Err(cause))) => Err(Undecided::because(cause)),
            None => Err(Undecided::Needs(need)),
        }
    }

    pub fn object(&self, source: Source, key: Key) -> Result<Option<&Row>, Undecided> {
        match self.to(Need::Object(source, key))? {
            Answer::Object(row) => Ok(row.as_ref()),
            Answer::Reached | Answer::Permission(_) => Ok(None),
        }
    }
}

/// Why a policy has no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Undecided {
    /// The caller can get what is missing, and should then evaluate again.
    Needs(Need),
    /// Nothing more can be done. In `enforce` mode this is a denial.
    Failed(Violation),
}

impl Undecided {
    /// A failure with this cause.
    pub fn because(cause: impl AsRef<str>) -> Self {
        Self::Failed(Violation::undecided(cause.as_ref()))
    }
}

impl From<DecodeError> for Undecided {
    fn from(error: DecodeError) -> Self {
        Self::Failed(error.into())
    }
}
