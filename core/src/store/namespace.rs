//! Namespaces, whose labels decide which rules and quotas apply.

use super::{Projection, Reader, Undecided};
use crate::k8s::core::NAME_LABEL;
use crate::k8s::object::{DecodeError, Labels, Object};
use crate::k8s::resource::Resource;
use crate::k8s::selector::Selector;

/// A Namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Namespace {
    /// Its labels, always with [`NAME_LABEL`].
    pub labels: Labels,
    /// Its annotations.
    pub annotations: Labels,
}

impl Namespace {
    /// What is known of a namespace that has no object in the view.
    pub fn unlisted(name: &str) -> Self {
        Self {
            labels: Labels::from([(NAME_LABEL.into(), name.into())]),
            annotations: Labels::new(),
        }
    }

    /// Whether `selector` selects the namespace `name`.
    pub fn selected(name: &str, selector: &Selector, read: Reader) -> Result<bool, Undecided> {
        Ok(match read.get::<Self>("", name)? {
            Some(namespace) => selector.matches(&namespace.labels),
            None => selector.matches(&Self::unlisted(name).labels),
        })
    }
}

impl Projection for Namespace {
    const RESOURCE: Resource = Resource::built_in("", "namespaces", "Namespace").cluster_scoped();
    const METADATA_ONLY: bool = true;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        let mut labels = object.meta.labels.clone();
        labels.insert(NAME_LABEL.into(), object.meta.name.clone());
        Ok(Self {
            labels,
            annotations: object.meta.annotations.clone(),
        })
    }
}
