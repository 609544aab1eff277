//! The effect of a write on the GPUs of live Pods and ResourceClaims.

use admitd_core::store::{Reader, Undecided};

use super::Change;
use super::request::{Edit, Subject};
use crate::admit::affected::{AffectedWorkload, Rise};
use crate::amount::Amount;
use crate::tree::sums::{Sum, Sums};
use crate::usage::Usage;
use crate::usage::pod_charge::PodCharge;
use crate::workload::demand::{Assessment, Demand};
use crate::workload::kind::Assessor;
use crate::workload::owner_reference::{CLAIM_KIND, ObjectId};

impl Change {
    pub(super) fn add_pod_charges(
        &self,
        affected: &mut Vec<AffectedWorkload>,
        usage: &Usage,
        read: Reader,
    ) -> Result<(), Undecided> {
        match &self.subject {
            Subject::PodOrClaim(edit) => affected.extend(self.workload_of_rise(edit, usage, read)?),
            Subject::Workload(edit) => {
                for workload in affected {
                    self.keep_charge_of_orphan(workload, edit, usage, read)?;
                }
            }
            Subject::Reference(..) | Subject::Scale { .. } => {}
        }
        Ok(())
    }

    /// The workload of the written Pod or claim, if the write raises that one's charge: by creating it, by removing
    /// its last scheduling gate, or by allocating it.
    fn workload_of_rise(
        &self,
        edit: &Edit,
        usage: &Usage,
        read: Reader,
    ) -> Result<Option<AffectedWorkload>, Undecided> {
        let namespace = &self.key.namespace;
        let id = self.object_id();
        let charges = usage.pod_charges(namespace, read);
        let becomes_regular = self
            .old_pod()
            .zip(self.pod())
            .is_some_and(|(old, new)| old.marks.is_preemptible && !new.marks.is_preemptible);
        let mut after = match charges.of(&id, edit.after())? {
            Some(after) => after,
            None if becomes_regular && self.pod().is_some_and(|pod| pod.claims().next().is_some()) => {
                PodCharge::none(id.clone())
            }
            None => return Ok(None),
        };
        let before = charges.of(&id, edit.before())?;
        if let Some(pod) = self.pod().filter(|_| becomes_regular) {
            // Its claims become regular with it, whatever has become of their templates.
            let of_claim = |name: &str| {
                Some(
                    usage
                        .pod_charge(namespace, &ObjectId::new(CLAIM_KIND, name))?
                        .sums
                        .preemptible(),
                )
            };
            after.sums[Sum::Regular] += pod.claims().filter_map(of_claim).sum::<Amount>();
            after.sums[Sum::Used] = after.sums.largest();
        }
        let is_no_rise =
            |before: &PodCharge| !after.sums.exceeds(&before.sums) && !after.unallocated.exceeds(&before.unallocated);
        if before.as_ref().is_some_and(is_no_rise) {
            return Ok(None);
        }
        let under_same_workload = |charge: Option<&PodCharge>| -> Sums {
            charge
                .filter(|charge| charge.workload == after.workload)
                .map(|charge| charge.sums.clone())
                .unwrap_or_default()
        };
        let mut workload = self.unchanged_workload(&after.workload, edit, usage, read)?;
        workload.rise = Some(Rise {
            before: under_same_workload(before.as_ref()),
            in_view: under_same_workload(usage.pod_charge(namespace, &id)),
            after: after.sums,
            unallocated: after.unallocated,
            is_preemptible: after.is_preemptible,
        });
        Ok(Some(workload))
    }

    /// A workload whose Pods change while it does not. Its own faults, such as unbounded replicas, are not its Pods'.
    fn unchanged_workload(
        &self,
        id: &ObjectId,
        edit: &Edit,
        usage: &Usage,
        read: Reader,
    ) -> Result<AffectedWorkload, Undecided> {
        let assessor = Assessor {
            namespace: &self.key.namespace,
            hardware: usage.hardware(),
            read: Reader::as_is(read.store()),
        };
        let itself = edit
            .after()
            .filter(|_| *id == self.object_id())
            .and_then(|data| self.kind.workload(data));
        let demand = match (itself, usage.counted().kind(id.kind)) {
            (Some(itself), _) => itself.assess(assessor)?.demand,
            (None, Some(kind)) => usage.stored_demand(kind, &id.name, assessor)?,
            (None, None) => Demand::default(),
        };
        let assessment = Assessment::from(Demand {
            unbounded: Vec::new(),
            ..demand
        });
        Ok(AffectedWorkload::new(
            id.kind,
            id.name.to_string(),
            assessment.clone(),
            assessment,
        ))
    }

    /// An owned workload that loses its owner becomes top-level. The Pods that it runs were counted before, so they are
    /// no growth. Its other replicas need room, which an owner that is being deleted has just given up.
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
        let is_owner_going = owners.fetch(owner)?.is_some_and(|row| row.terminating);
        for id in owners.descendants(&self.object_id()) {
            let Some(charge) = usage.pod_charge(namespace, &id) else {
                continue;
            };
            let gpus = &charge.sums[Sum::Used];
            workload.old.demand.charge += gpus;
            if is_owner_going || charge.workload == id {
                workload.absorbed += gpus;
            }
        }
        Ok(())
    }
}
