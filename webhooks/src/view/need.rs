//! What a pure function asks of the cluster, and why it may have no answer.

use std::fmt;

use super::{Row, Source};
use crate::admission::violation::Violation;
use crate::k8s::object::DecodeError;
use crate::k8s::resource::Key;

/// Something that only the cluster can supply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    /// GET this object. If its source is watched, also let the store reach the version found.
    Object(Source, Key),
    /// Let the store reach this version of the source. Version 0 is its first list.
    Version(Source, u64),
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(source, key) => write!(f, "looking up {} {key}", source.resource.kind),
            Self::Version(source, _) => write!(f, "catching up with {}", source.resource),
        }
    }
}

/// The needs of one request that have been met, or have failed.
#[derive(Debug, Default)]
pub struct Answers(Vec<(Need, Result<Option<Row>, String>)>);

impl Answers {
    /// Notes what came of `need`: the object if one was found, or the cause of failure.
    pub fn record(&mut self, need: Need, answer: Result<Option<Row>, String>) {
        self.0.push((need, answer));
    }

    pub(super) fn to(&self, need: Need) -> Result<Option<&Row>, Undecided> {
        match self.0.iter().find(|(asked, _)| *asked == need) {
            Some((_, Ok(row))) => Ok(row.as_ref()),
            Some((_, Err(cause))) => Err(Undecided::because(cause)),
            None => Err(Undecided::Needs(need)),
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
