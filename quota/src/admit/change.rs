//! A write that can change what workloads cost.

mod declared;
mod pods;
mod request;
mod write;

use std::panic::{RefUnwindSafe, UnwindSafe};

use admitd_core::k8s::object::DecodeError;
use admitd_core::k8s::resource::Key;
use admitd_core::k8s::text::clipped;
use admitd_core::store::{Reader, Source, Undecided};

use self::request::Subject;
pub use self::request::Written;
pub use self::write::{Stamp, Write};
use super::affected::AffectedWorkload;
use crate::requests::settings::GpuSettings;
use crate::usage::Usage;
use crate::workload::demand::Assessment;
use crate::workload::kind::{Role, TEMPLATE_KIND, WorkloadKind};
use crate::workload::kinds::resource_claim::{ResourceClaim, ResourceClaimTemplate};
use crate::workload::owner_reference::ObjectId;

/// The longest `generateName` that is kept, in bytes. No valid one is longer.
const MAX_PREFIX: usize = 253;

/// A write to a workload, or to something that workloads refer to.
#[derive(Debug)]
pub struct Change {
    /// The written object.
    pub key: Key,
    /// The table of the written object.
    pub source: Source,
    /// Which attempt this is.
    pub stamp: Stamp,
    /// The kind of the workloads that it affects; the first, if there are several.
    pub kind: &'static WorkloadKind,
    /// The further kinds that the write affects. Only a claim template has any.
    other_kinds: Vec<&'static WorkloadKind>,
    subject: Subject,
    /// The `generateName` of a new object, which each retry gives another name.
    prefix: Option<String>,
    defer_to_kueue: bool,
}

// Its projections are never changed once they are read.
impl UnwindSafe for Change {}
impl RefUnwindSafe for Change {}

impl Change {
    /// Reads a request. `None` means that it leaves the workloads of `kinds` as they are.
    pub fn of(
        written: Written,
        kinds: &[&'static WorkloadKind],
        defer_to_kueue: bool,
    ) -> Result<Option<Self>, DecodeError> {
        for (index, &kind) in kinds.iter().enumerate() {
            let Some((source, subject)) = written.subject(kind)? else {
                continue;
            };
            let meta = &written.object.meta;
            let stamp = match written.old {
                Some(old) => Stamp::Base(old.meta.version()),
                None => Stamp::Uid(meta.uid.clone()),
            };
            let is_generated = written.old.is_none() && source.is_sparse() && !meta.generate_name.is_empty();
            let later_kinds = kinds[index + 1..].iter().copied();
            return Ok(Some(Self {
                prefix: is_generated.then(|| clipped(&meta.generate_name, MAX_PREFIX)),
                key: written.key,
                source,
                stamp,
                kind,
                other_kinds: later_kinds
                    .filter(|kind| kind.reference_to(&source).is_some())
                    .collect(),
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

    /// The written object, as reservations name the Pods, claims and templates that are in flight.
    pub(crate) fn object_id(&self) -> ObjectId {
        let is_template = self.source == Source::of::<ResourceClaimTemplate>();
        ObjectId::new(if is_template { TEMPLATE_KIND } else { self.kind.name }, &self.key.name)
    }

    /// Whether the write creates an object whose name the API server makes up.
    pub(crate) fn has_generated_name(&self) -> bool {
        self.prefix.is_some()
    }

    /// The field that a denial points at.
    pub fn path(&self) -> &'static str {
        match self.subject {
            Subject::PodOrClaim(_) if matches!(self.kind.role, Role::ResourceClaim) => "spec.devices",
            Subject::Workload(_) | Subject::PodOrClaim(_) => "spec",
            Subject::Scale { .. } => "spec.replicas",
            Subject::Reference(reference, _) => reference.path,
        }
    }

    /// The advice that ends a denial for lack of room.
    pub(crate) fn remedy(&self, gpu_settings: &GpuSettings) -> &'static str {
        let data = match &self.subject {
            Subject::PodOrClaim(data) => Some(&**data as _),
            Subject::Reference(_, edit) => edit.after(),
            Subject::Workload(_) | Subject::Scale { .. } => None,
        };
        let claim = data.and_then(|data| data.downcast_ref::<ResourceClaim>());
        let template = data.and_then(|data| data.downcast_ref::<ResourceClaimTemplate>());
        if claim.is_some_and(|claim| claim.takes_all(gpu_settings))
            || template.is_some_and(|template| template.takes_all(gpu_settings))
        {
            "allocationMode All counts as the most that a claim can hold, so give a count"
        } else if matches!(self.subject, Subject::PodOrClaim(_)) {
            "wait for others to end or raise the quota"
        } else {
            "lower replicas or raise the quota"
        }
    }

    /// The old and the new number of replicas, if it writes a `/scale`.
    pub fn scale(&self) -> Option<(u64, u64)> {
        match self.subject {
            Subject::Scale { old, new } => Some((old, new)),
            _ => None,
        }
    }

    /// Makes a write to a `/scale` ask for another number.
    pub fn scale_to(&mut self, replicas: u64) {
        if let Subject::Scale { new, .. } = &mut self.subject {
            *new = replicas;
        }
    }

    /// Whether `workload` is the object that it writes.
    pub fn writes(&self, workload: &AffectedWorkload) -> bool {
        self.source == self.kind.source && workload.kind == self.kind.name && workload.name == self.key.name
    }

    /// Makes sure that the view shows the object that the write replaces.
    pub fn reach_base(&self, read: Reader) -> Result<(), Undecided> {
        match self.stamp {
            Stamp::Base(version) => read.reach(self.source, version),
            Stamp::Uid(_) => Ok(()),
        }
    }

    /// The top-level workloads whose declared GPUs or Pods the write changes. All are in the write's own namespace.
    pub fn affected_workloads(&self, usage: &Usage, read: Reader) -> Result<Vec<AffectedWorkload>, Undecided> {
        let mut affected = self.declarations(&usage.counted().gpu_settings, read)?;
        self.add_pod_charges(&mut affected, usage, read)?;
        for workload in &mut affected {
            self.label(workload, usage);
        }
        Ok(self.without_queued(affected))
    }

    /// The workloads whose declarations it affects.
    pub(crate) fn affected_declarations(
        &self,
        gpu_settings: &GpuSettings,
        read: Reader,
    ) -> Result<Vec<AffectedWorkload>, Undecided> {
        Ok(self.without_queued(self.declarations(gpu_settings, read)?))
    }

    fn without_queued(&self, mut affected: Vec<AffectedWorkload>) -> Vec<AffectedWorkload> {
        if self.defer_to_kueue {
            affected.retain(|workload| !workload.new.demand.queued);
            for leaving_its_queue in affected.iter_mut().filter(|workload| workload.old.demand.queued) {
                leaving_its_queue.old = Assessment::default();
            }
        }
        affected
    }

    /// Where a name alone could be that of a Deployment, a Job or a Pod, messages give the kind.
    fn label(&self, workload: &mut AffectedWorkload, usage: &Usage) {
        let Some(kind) = usage.counted().kind(workload.kind) else {
            return;
        };
        if let Some(prefix) = self.prefix.as_ref().filter(|_| self.writes(workload)) {
            workload.label = format!("{} {prefix}*", kind.source.resource.kind);
        } else if kind.source.is_sparse() || workload.start.is_some() {
            workload.label = format!("{} {}", kind.source.resource.kind, workload.name);
        }
    }
}
