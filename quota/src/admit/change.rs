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

pub use self::request::Written;
use self::request::{Edit, Subject};
pub use self::write::{Stamp, Write};
use super::affected::AffectedWorkload;
use crate::requests::hardware::Hardware;
use crate::usage::{Usage, UsageView};
use crate::workload::demand::{Assessment, Queueing};
use crate::workload::kind::{Role, WorkloadKind};
use crate::workload::kinds::pod::LivePod;
use crate::workload::kinds::resource_claim::{ResourceClaim, ResourceClaimTemplate};
use crate::workload::owner_reference::{ObjectId, POD_KIND};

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
}

// Its projections are never changed once they are read.
impl UnwindSafe for Change {}
impl RefUnwindSafe for Change {}

impl Change {
    /// Reads a request. `None` means that it leaves the workloads of `kinds` as they are.
    pub fn of(written: Written, kinds: &[&'static WorkloadKind]) -> Result<Option<Self>, DecodeError> {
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
            }));
        }
        Ok(None)
    }

    /// The write that would take the gate `admitd.dev/quota` off a stored Pod.
    pub(crate) fn of_gate_removal(key: Key, view: UsageView) -> Option<Self> {
        let kind = view.usage.counted().kind(POD_KIND)?;
        let row = view.store.table(&kind.source)?.row(&key.namespace, &key.name)?;
        let pod = row.typed::<LivePod>()?;
        Some(Self {
            key,
            source: kind.source,
            stamp: Stamp::Base(row.version),
            kind,
            other_kinds: Vec::new(),
            subject: Subject::PodOrClaim(Edit::new(Box::new(pod.clone()), Box::new(pod.without_quota_gate()))),
            prefix: None,
        })
    }

    /// The write, as the ledger records it.
    pub fn write(&self) -> Write {
        Write {
            resource: self.source.resource.to_string(),
            object: self.key.clone(),
            stamp: self.stamp.clone(),
        }
    }

    /// The written object, if it is of a counted kind.
    pub(crate) fn object_id(&self) -> ObjectId {
        ObjectId::new(self.kind.name, &self.key.name)
    }

    /// The written Pod as it is stored.
    pub fn old_pod(&self) -> Option<&LivePod> {
        match &self.subject {
            Subject::PodOrClaim(edit) => edit.before()?.downcast_ref(),
            _ => None,
        }
    }

    /// The written Pod as it will be.
    pub fn pod(&self) -> Option<&LivePod> {
        match &self.subject {
            Subject::PodOrClaim(edit) => edit.after()?.downcast_ref(),
            _ => None,
        }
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

    /// Whether the write is of a claim or a template that asks for all the GPUs of a Node.
    pub(crate) fn takes_all_devices(&self, hardware: Hardware) -> bool {
        let data = match &self.subject {
            Subject::PodOrClaim(edit) | Subject::Reference(_, edit) => edit.after(),
            Subject::Workload(_) | Subject::Scale { .. } => None,
        };
        let claim = data.and_then(|data| data.downcast_ref::<ResourceClaim>());
        let template = data.and_then(|data| data.downcast_ref::<ResourceClaimTemplate>());
        claim.is_some_and(|claim| claim.allocation.is_none() && claim.requests.takes_all(hardware))
            || template.is_some_and(|template| template.spec.takes_all(hardware))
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
        let mut affected = self.declarations(usage.hardware(), read)?;
        self.add_pod_charges(&mut affected, usage, read)?;
        for workload in &mut affected {
            self.label(workload, usage);
        }
        Ok(self.without_queued(affected, usage))
    }

    /// The workloads whose declarations it affects.
    pub(crate) fn affected_declarations(
        &self,
        hardware: Hardware,
        read: Reader,
    ) -> Result<Vec<AffectedWorkload>, Undecided> {
        self.declarations(hardware, read)
    }

    /// Leaves out what Kueue answers for: a model service in a queue, and a Pod that a workload in a queue has declared,
    /// if Kueue suspends that workload until it has room.
    fn without_queued(&self, mut affected: Vec<AffectedWorkload>, usage: &Usage) -> Vec<AffectedWorkload> {
        if !usage.counted().gpu_settings.defer_to_kueue {
            return affected;
        }
        let is_service = matches!(self.kind.role, Role::Service);
        affected.retain(|workload| match (&workload.rise, workload.new.demand.queued) {
            (Some(rise), Some(Queueing::Suspension)) if !rise.is_preemptible => {
                let others = usage
                    .pods_of(&self.key.namespace, workload.kind, &workload.name)
                    .beyond(&rise.in_view);
                others.plus(&rise.after).largest().exceeds(&workload.new.demand.charge)
            }
            (None, Some(_)) => !is_service,
            _ => true,
        });
        // A workload that leaves its queue needs room for all that it has.
        for workload in affected
            .iter_mut()
            .filter(|workload| workload.old.demand.queued.is_some() && workload.new.demand.queued.is_none())
        {
            workload.old = Assessment::default();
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
        } else if kind.source.is_sparse() || workload.rise.is_some() {
            workload.label = format!("{} {}", kind.source.resource.kind, workload.name);
        }
    }
}
