//! The GPUs of a live Pod or a ResourceClaim, and the top-level workload that they count for.

use admitd_core::store::Undecided;
use jiff::Timestamp;

use crate::amount::Amount;
use crate::requests::model::Eligible;
use crate::workload::kind::{Assessor, CLAIM_KIND, POD_KIND};
use crate::workload::kinds::pod::LivePod;
use crate::workload::kinds::resource_claim::{ResourceClaim, ResourceClaimTemplate};
use crate::workload::owner_reference::ObjectId;
use crate::workload::owners::Owners;

/// One object's part of the running sum.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodCharge {
    pub workload: ObjectId,
    pub charge: Amount,
}

/// The Pods and claims of one namespace, at one time.
#[derive(Clone, Copy)]
pub struct PodCharges<'a> {
    pub owners: Owners<'a>,
    pub now: Timestamp,
}

impl PodCharges<'_> {
    /// The charge of the Pod or ResourceClaim `id`, as the view has it.
    pub fn stored(&self, id: &ObjectId) -> Result<Option<PodCharge>, Undecided> {
        let Some(row) = self.owners.row(id) else {
            return Ok(None);
        };
        if let Some(pod) = row.typed() {
            return self.of_pod(id, &row.uid, pod);
        }
        match row.typed() {
            Some(claim) => self.of_claim(id, claim),
            None => Ok(None),
        }
    }

    pub(crate) fn of_pod(&self, id: &ObjectId, uid: &str, pod: &LivePod) -> Result<Option<PodCharge>, Undecided> {
        if !pod.is_live(self.now) {
            return Ok(None);
        }
        let charge = self.charge_of_pod(id, uid, pod)?;
        if charge.gpus() == 0 {
            return Ok(None);
        }
        let workload = self.owners.top_level(pod.owner.as_ref())?.unwrap_or_else(|| id.clone());
        Ok(Some(PodCharge { workload, charge }))
    }

    /// A claim is charged as a top-level workload, unless a live Pod pays for it.
    pub fn of_claim(&self, id: &ObjectId, claim: &ResourceClaim) -> Result<Option<PodCharge>, Undecided> {
        if self.payer(claim)?.is_some() {
            return Ok(None);
        }
        Ok(Some(PodCharge {
            workload: id.clone(),
            charge: claim.charge(self.owners.counted.gpu_settings.on(Eligible::ALL)),
        }))
    }

    /// The live Pod that owns `claim`.
    pub fn payer(&self, claim: &ResourceClaim) -> Result<Option<ObjectId>, Undecided> {
        let Some(owner) = &claim.owner else { return Ok(None) };
        let pod = self.owners.find(owner)?.and_then(|row| row.typed::<LivePod>());
        Ok(pod.filter(|pod| pod.is_live(self.now)).map(|_| owner.id.clone()))
    }

    /// The Pods that may use the claim or the template `name`.
    pub fn pods_naming(&self, name: &str) -> Vec<ObjectId> {
        let Owners {
            namespace,
            counted,
            read,
        } = self.owners;
        let table = counted.kind(POD_KIND).and_then(|pods| read.store().table(&pods.source));
        let rows = table.into_iter().flat_map(|table| table.rows_with(name, namespace));
        rows.map(|(name, _)| ObjectId::new(POD_KIND, name)).collect()
    }

    /// The charge of a Pod, plus the claims that it names and that are charged by themselves.
    pub fn used_by(&self, id: &ObjectId, uid: &str, pod: &LivePod) -> Result<Amount, Undecided> {
        let Owners {
            namespace,
            counted,
            read,
        } = self.owners;
        let mut used = self.charge_of_pod(id, uid, pod)?;
        let Some(claims) = counted.kind(CLAIM_KIND) else {
            return Ok(used);
        };
        for name in &pod.demand.claims {
            let claim = read.get_from::<ResourceClaim>(claims.source, namespace, name)?;
            if let Some(claim) = claim.filter(|claim| claim.owner.is_none()) {
                used += claim.charge(counted.gpu_settings.on(pod.demand.eligible));
            }
        }
        Ok(used)
    }

    fn charge_of_pod(&self, id: &ObjectId, uid: &str, pod: &LivePod) -> Result<Amount, Undecided> {
        let Owners {
            namespace,
            counted,
            read,
        } = self.owners;
        let gpu_settings = &counted.gpu_settings;
        let placed = gpu_settings.on(pod.demand.eligible);
        let is_own = |claim: &ResourceClaim| {
            let owner = claim.owner.as_ref();
            owner.is_some_and(|owner| owner.id == *id && owner.has_uid(uid))
        };
        let mut for_requests = Amount::default();
        let mut for_templates = Amount::default();
        let mut borrowed = Amount::default();
        if let Some(claims) = counted.kind(CLAIM_KIND) {
            let candidates = read.candidates::<ResourceClaim>(claims.source, namespace, &id.name);
            for claim in candidates.into_iter().filter(|claim| is_own(claim)) {
                if claim.backs_requests {
                    for_requests += claim.charge(placed);
                } else {
                    for_templates += claim.charge(placed);
                }
            }
            for name in pod.claims() {
                let Some(claim) = read.get_from::<ResourceClaim>(claims.source, namespace, name)? else {
                    continue;
                };
                let is_for_own_template = is_own(claim) && !claim.backs_requests;
                if claim.charges_borrowers(gpu_settings) && !is_for_own_template {
                    borrowed += claim.charge(placed);
                }
            }
        }
        let assessor = Assessor {
            namespace,
            gpu_settings,
            read,
        };
        let templates = ResourceClaimTemplate::charge_of(&pod.demand.templates, pod.demand.eligible, assessor)?;
        let requests = pod.demand.requests.at_least(for_requests);
        Ok(requests + &pod.demand.shares + templates.at_least(for_templates) + borrowed)
    }
}
