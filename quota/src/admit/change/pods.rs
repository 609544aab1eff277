//! The effect of a write on the GPUs of live Pods and ResourceClaims.

use std::any::Any;
use std::collections::BTreeMap;

use admitd_core::store::{Reader, Source, Undecided};

use super::request::{Edit, Subject};
use super::{Change, Stamp};
use crate::admit::affected::AffectedWorkload;
use crate::amount::Amount;
use crate::usage::Usage;
use crate::usage::pod_charge::PodCharge;
use crate::workload::demand::{Assessment, Demand};
use crate::workload::kind::Assessor;
use crate::workload::kinds::pod::LivePod;
use crate::workload::kinds::resource_claim::{ResourceClaim, ResourceClaimTemplate};
use crate::workload::owner_reference::ObjectId;

/// A Pod or a ResourceClaim whose charge rises, and so needs room.
struct Rise {
    id: ObjectId,
    before: Amount,
    after: PodCharge,
}

impl Change {
    pub(super) fn add_pod_charges(
        &self,
        affected: &mut Vec<AffectedWorkload>,
        usage: &Usage,
        read: Reader,
    ) -> Result<(), Undecided> {
        let rises = match &self.subject {
            Subject::PodOrClaim(data) => self.rises_by_pod_or_claim(&**data, usage, read)?,
            Subject::Reference(_, edit) if self.source == Source::of::<ResourceClaimTemplate>() => {
                let pods = usage.pod_charges(&self.key.namespace, read).pods_naming(&self.key.name);
                let mut rises = self.rises_of(pods, edit.before(), edit.after(), usage, read)?;
                rises.retain(|rise| rise.after.charge.exceeds(&rise.before));
                rises
            }
            Subject::Workload(edit) => {
                for workload in affected {
                    self.keep_charge_of_orphan(workload, edit, usage, read)?;
                }
                return Ok(());
            }
            Subject::Reference(..) | Subject::Scale { .. } => return Ok(()),
        };
        let ids = affected
            .iter()
            .map(|workload| ObjectId::new(workload.kind, &workload.name));
        let mut indexes: BTreeMap<ObjectId, usize> = ids.zip(0..).collect();
        for rise in rises {
            let index = *indexes.entry(rise.after.workload.clone()).or_insert(affected.len());
            if index == affected.len() {
                affected.push(self.unchanged_workload(&rise.after.workload, usage, read)?);
            }
            self.add_rise(rise, &mut affected[index], usage);
        }
        Ok(())
    }

    /// The Pod that owns the claim that it creates.
    pub(crate) fn owning_pod(&self) -> Option<&ObjectId> {
        let Subject::PodOrClaim(data) = &self.subject else {
            return None;
        };
        Some(&data.downcast_ref::<ResourceClaim>()?.owner.as_ref()?.id)
    }

    fn rises_by_pod_or_claim(&self, data: &dyn Any, usage: &Usage, read: Reader) -> Result<Vec<Rise>, Undecided> {
        let pod_charges = usage.pod_charges(&self.key.namespace, read);
        let id = self.object_id();
        let new = |after| Rise {
            id: id.clone(),
            before: Amount::default(),
            after,
        };
        if let (Some(pod), Stamp::Uid(uid)) = (data.downcast_ref::<LivePod>(), &self.stamp) {
            return Ok(pod_charges.of_pod(&id, uid, pod)?.map(new).into_iter().collect());
        }
        let Some(claim) = data.downcast_ref::<ResourceClaim>() else {
            return Ok(Vec::new());
        };
        // Check the owning Pod even if its charge does not rise. Otherwise a tenant could keep creating claims under
        // one Pod, and then detach them.
        let mut pods: Vec<ObjectId> = pod_charges.payer(claim)?.into_iter().collect();
        if claim.charges_borrowers(&usage.counted().gpu_settings) {
            pods.extend(pod_charges.pods_naming(&self.key.name));
            pods.sort();
            pods.dedup();
        }
        let mut rises = self.rises_of(pods, None, Some(data), usage, read)?;
        rises.extend(pod_charges.of_claim(&id, claim)?.map(new));
        Ok(rises)
    }

    /// The charges of the stored `pods` as the written object goes from `before` to `after`.
    fn rises_of(
        &self,
        pods: Vec<ObjectId>,
        before: Option<&dyn Any>,
        after: Option<&dyn Any>,
        usage: &Usage,
        read: Reader,
    ) -> Result<Vec<Rise>, Undecided> {
        let charge_with = |id: &ObjectId, object| {
            let read = Reader::as_is(read.store()).substituting_in(self.source, &self.key, object);
            usage.pod_charges(&self.key.namespace, read).stored(id)
        };
        let mut rises = Vec::new();
        for id in pods {
            if let Some(after) = charge_with(&id, after)? {
                let before = charge_with(&id, before)?
                    .map(|pod_charge| pod_charge.charge)
                    .unwrap_or_default();
                rises.push(Rise { id, before, after });
            }
        }
        Ok(rises)
    }

    fn add_rise(&self, rise: Rise, workload: &mut AffectedWorkload, usage: &Usage) {
        let in_view = usage.pod_charge(&self.key.namespace, &rise.id);
        let in_view = in_view.filter(|pod_charge| pod_charge.workload == rise.after.workload);
        let start = workload.start.get_or_insert_default();
        start.added += rise.after.charge.beyond(&rise.before);
        if let Some(pod_charge) = in_view {
            let replaced = pod_charge.charge.beyond(&rise.before);
            start.kept += pod_charge.charge.beyond(&replaced);
            start.replaced += replaced;
        }
    }

    /// A workload whose Pods change while it does not. Its own faults, such as unbounded replicas, are not its Pods'.
    fn unchanged_workload(
        &self,
        workload: &ObjectId,
        usage: &Usage,
        read: Reader,
    ) -> Result<AffectedWorkload, Undecided> {
        let assessor = Assessor {
            namespace: &self.key.namespace,
            gpu_settings: &usage.counted().gpu_settings,
            read: Reader::as_is(read.store()),
        };
        let data = match &self.subject {
            Subject::PodOrClaim(data) if *workload == self.object_id() => Some(&**data as _),
            _ => usage
                .owners(assessor.namespace, read)
                .row(workload)
                .and_then(|row| row.untyped()),
        };
        let kind = usage.counted().kind(workload.kind);
        let demand = match kind.zip(data).and_then(|(kind, data)| kind.workload(data)) {
            Some(stored) => stored.assess(assessor)?.demand,
            None => Demand::default(),
        };
        let assessment = Assessment::from(Demand {
            unbounded: Vec::new(),
            ..demand
        });
        Ok(AffectedWorkload::new(
            workload.kind,
            workload.name.to_string(),
            assessment.clone(),
            assessment,
        ))
    }

    /// An owned workload that loses its owner becomes top-level. The Pods that it runs were counted before, so they are
    /// no growth.
    fn keep_charge_of_orphan(
        &self,
        workload: &mut AffectedWorkload,
        edit: &Edit,
        usage: &Usage,
        read: Reader,
    ) -> Result<(), Undecided> {
        let old_owner = edit.before().and_then(|data| self.kind.workload(data)?.owner());
        let Some(owner) = old_owner.filter(|_| workload.declares_more()) else {
            return Ok(());
        };
        let namespace = self.key.namespace.as_str();
        let owners = usage.owners(namespace, read);
        // The garbage collector acts sooner than a watch can tell.
        if owners.fetch(owner)?.is_some_and(|row| row.terminating)
            && let Some(top_level) = owners.top_level(Some(owner))?
        {
            workload.old.demand.charge = usage.charge(top_level.kind, namespace, &top_level.name).clone();
            return Ok(());
        }
        for id in owners.descendants(&self.object_id()) {
            if let Some(pod_charge) = usage.pod_charge(namespace, &id) {
                workload.old.demand.charge += &pod_charge.charge;
                if pod_charge.workload == id {
                    workload.absorbed += &pod_charge.charge;
                }
            }
        }
        Ok(())
    }
}
