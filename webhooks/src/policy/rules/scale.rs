//! A write to `/scale`, as the update of its object that it comes to.

use admitd_core::k8s::json::{remove, slot};
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::{Resource, ResourceName};
use admitd_core::store::{Projection, Source, Undecided};
use serde_json::{Value, json};

use super::templates::scalable_resources;
use crate::policy::Context;

/// All that a Scale tells of its object.
pub(super) const KNOWN: &[&[&str]] = &[&["spec", "replicas"], &["metadata", "name"], &["metadata", "namespace"]];

/// A whole object, as JSON text.
#[derive(Clone)]
pub(crate) struct Stored(String);

impl Projection for Stored {
    /// Each source puts its own in the place of this.
    const RESOURCE: Resource = Resource::built_in("", "", "");
    const WATCHED: bool = false;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        let mut tree = object.to_value()?;
        remove(&mut tree, &["metadata", "managedFields"]);
        Ok(Self(tree.to_string()))
    }
}

/// `None` for a kind that admitd does not know, and so has no right to read.
pub(super) fn source_of(name: &ResourceName) -> Option<Source> {
    let resource = scalable_resources().find(|resource| resource.name() == *name)?;
    Some(Source::of::<Stored>().over(resource))
}

/// The scaled object, before and after.
pub(super) struct Scaled {
    pub old: String,
    pub new: String,
    /// Else it is made up from the Scale.
    pub has_labels: bool,
}

/// `None` if the object is gone, and the write will fail anyway.
pub(super) fn as_parents(cx: &Context, needs_whole_object: bool) -> Result<Option<Scaled>, Undecided> {
    let resource = ResourceName {
        group: cx.request.resource.group.to_string(),
        plural: cx.request.resource.resource.to_string(),
    };
    let name = &cx.object.meta.name;
    let source = source_of(&resource).filter(|_| needs_whole_object);
    let mut parent = match source {
        Some(source) => match cx.read.get_from(source, cx.namespace, name)? {
            Some(Stored(text)) => Object::parse(text)?.to_value()?,
            None => return Ok(None),
        },
        None => json!({"metadata": {"name": name, "namespace": cx.namespace}}),
    };
    let mut with_replicas_of = |scale: &Object| -> Result<String, DecodeError> {
        // A Scale leaves out a count of 0.
        let replicas = scale.spec::<Value>()?["replicas"].as_i64().unwrap_or(0);
        *slot(&mut parent, &["spec", "replicas"]) = replicas.into();
        Ok(parent.to_string())
    };
    let old = cx
        .old
        .ok_or_else(|| Undecided::because("the request has no old Scale"))?;
    Ok(Some(Scaled {
        old: with_replicas_of(old)?,
        new: with_replicas_of(cx.object)?,
        has_labels: source.is_some(),
    }))
}
