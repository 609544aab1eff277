//! A write that can change what workloads cost, and the workloads that it affects.

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};

use serde::{Deserialize, Serialize};

use super::affected::AffectedWorkload;
use super::assessment::Assessment;
use super::charge::Charge;
use super::kind::{Assessor, Reference, Workload, WorkloadKind};
use super::rates::Rates;
use crate::admission::review::{Operation, Request};
use crate::admission::violation::Violation;
use crate::k8s::names::{is_dns_label, is_dns_subdomain};
use crate::k8s::object::{DecodeError, Object};
use crate::k8s::resource::Key;
use crate::k8s::text::Quoted;
use crate::view::{Data, Reader, Row, Source, Undecided};

/// How to tell from a view that a write is over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stamp {
    /// A create, with the uid that the object will have.
    Uid(String),
    /// An update, with the version that it replaces.
    Base(u64),
}

/// One attempt to write one object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Write {
    /// The object's resource, as `plural.group`.
    pub resource: String,
    /// The object.
    pub object: Key,
    /// Which attempt it is.
    pub stamp: Stamp,
}

impl Write {
    /// Whether the API server could have asked about it. Anyone who reaches our port can make up others.
    pub(super) fn could_be_stored(&self) -> bool {
        const UUID_LENGTH: usize = 36;
        let is_uid = |uid: &str| {
            uid.len() <= UUID_LENGTH && uid.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        let has_valid_stamp = match &self.stamp {
            Stamp::Uid(uid) => is_uid(uid),
            Stamp::Base(_) => true,
        };
        has_valid_stamp && is_dns_label(&self.object.namespace) && is_dns_subdomain(&self.object.name)
    }
}

/// A request, with its objects read.
pub(crate) struct Written<'a> {
    pub request: &'a Request<'a>,
    pub key: Key,
    /// On DELETE, the object that goes.
    pub object: &'a Object<'a>,
    pub old: Option<&'a Object<'a>>,
}

/// A write to a workload, or to something that workloads refer to.
#[derive(Debug)]
pub struct Change {
    /// The written object.
    pub key: Key,
    /// Its source.
    pub source: Source,
    /// Which attempt this is.
    pub stamp: Stamp,
    /// The kind of the workloads that it affects.
    pub(crate) kind: &'static WorkloadKind,
    subject: Subject,
    defer_to_kueue: bool,
}

// Its projections are never changed once they are read.
impl UnwindSafe for Change {}
impl RefUnwindSafe for Change {}

#[derive(Debug)]
enum Subject {
    Workload(Edit),
    Scale { old: u64, new: u64 },
    Reference(&'static Reference, Edit),
}

/// An object's projection before and after. `None` is no object.
#[derive(Debug)]
struct Edit {
    old: Option<Data>,
    new: Option<Data>,
}

impl Edit {
    fn before(&self) -> Option<&dyn Any> {
        Some(self.old.as_deref()?)
    }

    fn after(&self) -> Option<&dyn Any> {
        Some(self.new.as_deref()?)
    }
}

impl Written<'_> {
    fn is_to(&self, source: &Source) -> bool {
        self.request.resource.resource == source.resource.plural && self.request.resource.group == source.resource.group
    }

    /// What it does to the workloads of `kind`. `None` if nothing that counts.
    fn subject(&self, kind: &'static WorkloadKind) -> Result<Option<(Source, Subject)>, DecodeError> {
        if self.is_to(&kind.source) {
            let subject = match &*self.request.sub_resource {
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

impl Change {
    /// Reads a request. `None` means that it leaves the workloads of `kinds` as they are.
    pub(crate) fn of(
        written: Written,
        kinds: impl IntoIterator<Item = &'static WorkloadKind>,
        defer_to_kueue: bool,
    ) -> Result<Option<Self>, DecodeError> {
        for kind in kinds {
            let Some((source, subject)) = written.subject(kind)? else {
                continue;
            };
            let stamp = match written.old {
                Some(old) => Stamp::Base(old.meta.version()),
                None => Stamp::Uid(written.object.meta.uid.clone()),
            };
            return Ok(Some(Self {
                key: written.key,
                source,
                stamp,
                kind,
                subject,
                defer_to_kueue,
            }));
        }
        Ok(None)
    }

    /// The write, as the ledger records it.
    pub fn write(&self) -> Write {
        Write {
            resource: self.source.resource.to_string(),
            object: self.key.clone(),
            stamp: self.stamp.clone(),
        }
    }

    /// The field that a denial points at.
    pub fn path(&self) -> &'static str {
        match self.subject {
            Subject::Workload(_) => "spec",
            Subject::Scale { .. } => "spec.replicas",
            Subject::Reference(reference, _) => reference.path,
        }
    }

    /// Makes sure that the view shows the object that the write replaces.
    pub fn reach_base(&self, read: Reader) -> Result<(), Undecided> {
        match self.stamp {
            Stamp::Base(version) => read.reach(self.source, version),
            Stamp::Uid(_) => Ok(()),
        }
    }

    /// The workloads that it affects. All are in its own namespace.
    pub(crate) fn affected_workloads(&self, rates: &Rates, read: Reader) -> Result<Vec<AffectedWorkload>, Undecided> {
        let assessor = Assessor {
            namespace: &self.key.namespace,
            rates,
            read,
        };
        let mut affected = match &self.subject {
            Subject::Workload(edit) => {
                let old = edit.before().and_then(|data| self.kind.workload(data));
                let new = edit.after().and_then(|data| self.kind.workload(data));
                vec![self.itself(old, new, assessor)?]
            }
            Subject::Scale { old, new } => vec![self.scaled(*old, *new, assessor)?],
            Subject::Reference(reference, edit) => self.dependents(reference, edit, assessor)?,
        };
        if self.defer_to_kueue {
            affected.retain(|workload| !workload.new.demand.queued);
            for leaving_its_queue in affected.iter_mut().filter(|workload| workload.old.demand.queued) {
                leaving_its_queue.old = Assessment::default();
            }
        }
        Ok(affected)
    }

    fn itself(
        &self,
        old: Option<&dyn Workload>,
        new: Option<&dyn Workload>,
        assessor: Assessor,
    ) -> Result<AffectedWorkload, Undecided> {
        let assess = |workload: Option<&dyn Workload>| match workload {
            Some(workload) => workload.assess(assessor),
            None => Ok(Assessment::default()),
        };
        Ok(AffectedWorkload::new(self.key.name.clone(), assess(old)?, assess(new)?))
    }

    fn scaled(&self, old: u64, new: u64, assessor: Assessor) -> Result<AffectedWorkload, Undecided> {
        // A Scale has no template, and an outdated one might have no GPUs.
        self.reach_base(assessor.read)?;
        let row = assessor.read.row(self.source, &self.key.namespace, &self.key.name)?;
        let Some(stored) = row.and_then(|row| self.workload_in(row)) else {
            let name = Quoted(&self.key.name);
            let message = format!("service {name} is not known, so its GPUs cannot be counted; try again");
            return Err(Undecided::Failed(Violation::new(
                "unknown-service",
                self.path(),
                message,
            )));
        };
        self.itself(
            stored.scaled_to(old).as_deref(),
            stored.scaled_to(new).as_deref(),
            assessor,
        )
    }

    fn dependents(
        &self,
        reference: &Reference,
        edit: &Edit,
        assessor: Assessor,
    ) -> Result<Vec<AffectedWorkload>, Undecided> {
        let Some(table) = assessor.read.table(self.kind.source)? else {
            return Ok(Vec::new());
        };
        let store = assessor.read.store();
        let keys = self
            .kind
            .dependents(store, reference, &self.key.name, Some(assessor.namespace));
        let mut affected = Vec::new();
        for Key { namespace, name } in keys {
            let Some(row) = table.row(&namespace, &name) else {
                continue;
            };
            let Some(mut workload) = self.dependent(name, row, assessor)? else {
                continue;
            };
            if reference.is_prerequisite && edit.old.is_none() {
                workload.old.demand.charge = Charge::default();
            }
            if reference.is_prerequisite || workload.changes_charge() || !workload.is_harmless() {
                affected.push(workload);
            }
        }
        Ok(affected)
    }

    /// What a write to something that workloads refer to does to the one in `row`.
    pub(super) fn dependent(
        &self,
        name: String,
        row: &Row,
        assessor: Assessor,
    ) -> Result<Option<AffectedWorkload>, Undecided> {
        let Subject::Reference(_, edit) = &self.subject else {
            return Ok(None);
        };
        let Some(workload) = self.workload_in(row) else {
            return Ok(None);
        };
        // There may be thousands, so what else they refer to is not fetched.
        let stored = Reader::as_is(assessor.read.store());
        let assess_with = |object| {
            let read = stored.substituting_in(self.source, &self.key, object);
            workload.assess(Assessor { read, ..assessor })
        };
        let old = assess_with(edit.before())?;
        let new = assess_with(edit.after())?;
        Ok(Some(AffectedWorkload::new(name, old, new)))
    }

    fn workload_in<'a>(&self, row: &'a Row) -> Option<&'a dyn Workload> {
        self.kind.workload(row.untyped()?)
    }
}
