//! Reading what a request does to the workloads of one kind.

use std::any::Any;

use admitd_core::admission::review::{Operation, Request};
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Key;
use admitd_core::store::{Data, Source};
use serde::Deserialize;

use crate::workload::kind::{Reference, WorkloadKind};

/// A request, with its objects read.
pub struct Written<'a> {
    pub request: &'a Request<'a>,
    pub key: Key,
    /// The written object. On DELETE, it is the object that goes.
    pub object: &'a Object<'a>,
    pub old: Option<&'a Object<'a>>,
}

#[derive(Debug)]
pub(super) enum Subject {
    Workload(Edit),
    Scale { old: u64, new: u64 },
    Reference(&'static Reference, Edit),
    PodOrClaim(Edit),
}

/// An object's projection before and after. `None` is no object.
#[derive(Debug)]
pub(super) struct Edit {
    old: Option<Data>,
    new: Option<Data>,
}

impl Edit {
    pub fn new(old: Data, new: Data) -> Self {
        Self {
            old: Some(old),
            new: Some(new),
        }
    }

    pub fn before(&self) -> Option<&dyn Any> {
        Some(self.old.as_deref()?)
    }

    pub fn after(&self) -> Option<&dyn Any> {
        Some(self.new.as_deref()?)
    }
}

impl Written<'_> {
    fn is_to(&self, source: &Source) -> bool {
        self.request.resource.resource == source.resource.plural && self.request.resource.group == source.resource.group
    }

    /// The request's effect on the workloads of `kind`. `None` if it changes nothing that counts.
    pub(super) fn subject(&self, kind: &'static WorkloadKind) -> Result<Option<(Source, Subject)>, DecodeError> {
        if self.is_to(&kind.source) {
            let subject = match &*self.request.sub_resource {
                _ if kind.is_pod_or_claim() => self.edit(&kind.source, kind.equal)?.map(Subject::PodOrClaim),
                "scale" => self.scale_up()?,
                _ => self.edit(&kind.source, kind.equal)?.map(Subject::Workload),
            };
            return Ok(subject.map(|subject| (kind.source, subject)));
        }
        let Some(reference) = kind.references.iter().find(|reference| self.is_to(&reference.source)) else {
            return Ok(None);
        };
        let edit = self.edit(&reference.source, reference.equal)?;
        Ok(edit.map(|edit| (reference.source, Subject::Reference(reference, edit))))
    }

    fn edit(&self, source: &Source, equal: fn(&dyn Any, &dyn Any) -> bool) -> Result<Option<Edit>, DecodeError> {
        let projection = source.project(self.object)?;
        if self.request.operation == Operation::Delete {
            return Ok(Some(Edit {
                old: Some(projection),
                new: None,
            }));
        }
        // An unreadable old object counts as none, so that it can be repaired.
        let old = self.old.and_then(|old| source.project(old).ok());
        if old.as_deref().is_some_and(|old| equal(old, &*projection)) {
            return Ok(None);
        }
        Ok(Some(Edit {
            old,
            new: Some(projection),
        }))
    }

    fn scale_up(&self) -> Result<Option<Subject>, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct ScaleSpec {
            replicas: i64,
        }

        let replicas = |spec: ScaleSpec| u64::try_from(spec.replicas).unwrap_or(0);
        let old = self.old.and_then(|old| old.spec().ok()).map_or(0, replicas);
        let new = replicas(self.object.spec()?);
        Ok((new > old).then_some(Subject::Scale { old, new }))
    }
}
