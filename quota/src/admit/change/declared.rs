//! What a change does to the charges that workloads declare.

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::resource::Key;
use admitd_core::k8s::text::Quoted;
use admitd_core::store::{Reader, Row, Undecided};

use super::Change;
use super::request::{Edit, Subject};
use crate::admit::affected::AffectedWorkload;
use crate::amount::Amount;
use crate::requests::hardware::Hardware;
use crate::workload::demand::Assessment;
use crate::workload::kind::{Assessor, Workload, WorkloadKind};

impl Change {
    pub(super) fn declarations(&self, hardware: Hardware, read: Reader) -> Result<Vec<AffectedWorkload>, Undecided> {
        let assessor = Assessor {
            namespace: &self.key.namespace,
            hardware,
            read,
        };
        match &self.subject {
            Subject::Workload(edit) => {
                let old = edit.before().and_then(|data| self.kind.workload(data));
                let new = edit.after().and_then(|data| self.kind.workload(data));
                Ok(vec![self.itself(old, new, assessor)?])
            }
            Subject::Scale { old, new } => Ok(self.scaled(*old, *new, assessor)?.into_iter().collect()),
            Subject::Reference(_, edit) => {
                let mut affected = self.dependents(self.kind, edit, assessor)?;
                for kind in &self.other_kinds {
                    affected.extend(self.dependents(kind, edit, assessor)?);
                }
                Ok(affected)
            }
            Subject::PodOrClaim(_) => Ok(Vec::new()),
        }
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
        Ok(AffectedWorkload::new(
            self.kind.name,
            self.key.name.clone(),
            assess(old)?,
            assess(new)?,
        ))
    }

    fn scaled(&self, old: u64, new: u64, assessor: Assessor) -> Result<Option<AffectedWorkload>, Undecided> {
        // A Scale has no template, and an outdated one might have no GPUs.
        self.reach_base(assessor.read)?;
        let Key { namespace, name } = &self.key;
        let table = assessor.read.table(self.source)?;
        if self.source.is_sparse() && table.is_none_or(|table| table.row(namespace, name).is_none()) {
            return Ok(None);
        }
        let row = assessor.read.row(self.source, namespace, name)?;
        let Some(stored) = row.and_then(|row| self.kind.workload(row.untyped()?)) else {
            let name = Quoted(name);
            let message = format!("service {name} is not known, so its GPUs cannot be counted; try again");
            return Err(Undecided::Failed(Violation::new(
                "unknown-service",
                self.path(),
                message,
            )));
        };
        let old = stored.scaled_to(old);
        let new = stored.scaled_to(new);
        Ok(Some(self.itself(old.as_deref(), new.as_deref(), assessor)?))
    }

    fn dependents(
        &self,
        kind: &WorkloadKind,
        edit: &Edit,
        assessor: Assessor,
    ) -> Result<Vec<AffectedWorkload>, Undecided> {
        let (Some(table), Some(reference)) = (assessor.read.table(kind.source)?, kind.reference_to(&self.source))
        else {
            return Ok(Vec::new());
        };
        let store = assessor.read.store();
        let keys = kind.dependents(store, reference, &self.key.name, Some(assessor.namespace));
        let mut affected = Vec::new();
        for Key { namespace, name } in keys {
            let Some(row) = table.row(&namespace, &name) else {
                continue;
            };
            let Some(mut workload) = self.dependent(kind, name, row, assessor)? else {
                continue;
            };
            if reference.is_prerequisite && edit.before().is_none() {
                workload.old.demand.charge = Amount::default();
            }
            if reference.is_prerequisite || workload.changes_charge() || !workload.is_harmless() {
                affected.push(workload);
            }
        }
        Ok(affected)
    }

    /// The effect on the workload in `row` of a write to something that it refers to, such as its Model.
    pub(crate) fn dependent(
        &self,
        kind: &WorkloadKind,
        name: String,
        row: &Row,
        assessor: Assessor,
    ) -> Result<Option<AffectedWorkload>, Undecided> {
        let Subject::Reference(_, edit) = &self.subject else {
            return Ok(None);
        };
        let Some(workload) = row.untyped().and_then(|data| kind.workload(data)) else {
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
        Ok(Some(AffectedWorkload::new(kind.name, name, old, new)))
    }
}
