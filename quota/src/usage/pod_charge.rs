//! The GPUs of a live Pod or a ResourceClaim, and the top-level workload that they count for.
//!
//! | | Counts as used | Counts as running |
//! | --- | --- | --- |
//! | A Pod | Its requests, and its claim templates | Its requests, unless it has a scheduling gate |
//! | A Pod that waits behind our gate, or in Kueue | Nothing | Nothing |
//! | A Pod that waits only for a preemption | As a Pod | Nothing |
//! | A preemptible Pod | Nothing | As a Pod |
//! | A claim that a Pod owns | Nothing, since the Pod's template stands for it | Its allocation |
//! | Any other claim | Its allocation, or before that its requests | Its allocation |

use std::any::Any;

use admitd_core::store::Undecided;
use jiff::Timestamp;

use crate::amount::Amount;
use crate::requests::hardware::{Hardware, Placed};
use crate::requests::model::Eligible;
use crate::tree::sums::{Sum, Sums};
use crate::workload::kind::Assessor;
use crate::workload::kinds::pod::LivePod;
use crate::workload::kinds::resource_claim::{Allocation, ResourceClaim, ResourceClaimTemplate};
use crate::workload::owner_reference::{ObjectId, Owner};
use crate::workload::owners::Owners;

/// The part that one Pod or ResourceClaim has in its workload's sums.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodCharge {
    pub workload: ObjectId,
    pub sums: Sums,
    /// The GPUs that will run with no help from the leader: those of the claim templates of a Pod that is before the
    /// scheduler, and all those of a regular Pod behind somebody else's gate.
    pub unallocated: Amount,
    pub is_preemptible: bool,
    /// Whether the Pod is before the scheduler.
    pub is_unbound: bool,
}

impl PodCharge {
    /// The charge of an object of `workload` that has no GPUs.
    pub fn none(workload: ObjectId) -> Self {
        Self {
            workload,
            sums: Sums::default(),
            unallocated: Amount::default(),
            is_preemptible: false,
            is_unbound: false,
        }
    }

    /// The GPUs that a Pod has once it runs.
    pub fn wanted(&self) -> Amount {
        self.sums
            .largest()
            .at_least(&self.sums[Sum::Running] + &self.unallocated)
    }
}

/// The Pods and claims of one namespace, at one time.
#[derive(Clone, Copy)]
pub struct PodCharges<'a> {
    pub owners: Owners<'a>,
    pub hardware: Hardware<'a>,
    pub now: Timestamp,
}

impl<'a> PodCharges<'a> {
    /// The charge of the Pod or ResourceClaim `id`, as the view has it.
    pub fn stored(&self, id: &ObjectId) -> Result<Option<PodCharge>, Undecided> {
        self.of(id, self.owners.row(id).and_then(|row| row.untyped()))
    }

    /// The charge of `id`, if `object` is its projection. `None` if it has no GPUs.
    pub fn of(&self, id: &ObjectId, object: Option<&dyn Any>) -> Result<Option<PodCharge>, Undecided> {
        let Some(object) = object else { return Ok(None) };
        let mut charge = PodCharge::none(id.clone());
        let owner = match (object.downcast_ref::<LivePod>(), object.downcast_ref::<ResourceClaim>()) {
            (Some(pod), _) => self.charge_pod(pod, &mut charge).map(|()| None)?,
            (_, Some(claim)) => self.charge_claim(claim, &mut charge).map(|()| claim.owner.as_deref())?,
            _ => return Ok(None),
        };
        if charge.sums.is_zero() && charge.unallocated.is_zero() {
            return Ok(None);
        }
        // A claim goes with the workload of its Pod.
        let (id, pod) = match owner {
            Some(owner) => self
                .owners
                .find(owner)?
                .and_then(|row| row.typed())
                .map_or((id, None), |pod| (&owner.id, Some(pod))),
            None => (id, object.downcast_ref::<LivePod>()),
        };
        let workload = self
            .owners
            .top_level(pod.and_then(|pod| pod.owner.as_ref()))?
            .unwrap_or_else(|| id.clone());
        Ok(Some(PodCharge { workload, ..charge }))
    }

    pub fn is_live(&self, pod: &LivePod) -> bool {
        pod.is_live(self.now, self.hardware.nodes)
    }

    fn charge_pod(&self, pod: &LivePod, charge: &mut PodCharge) -> Result<(), Undecided> {
        let waits = (pod.gates.quota && !pod.marks.awaits_preemption)
            || (pod.gates.kueue && self.hardware.settings.defer_to_kueue);
        if waits || !self.is_live(pod) {
            return Ok(());
        }
        let placed = pod.placed(self.hardware);
        let (requests, claimed) = (pod.demand.charge(placed), self.of_templates(pod, placed)?);
        let used = &claimed + &requests;
        let running = if pod.gates.is_empty() {
            requests
        } else {
            Amount::default()
        };
        charge.is_preemptible = pod.marks.is_preemptible;
        charge.is_unbound = pod.gates.is_empty() && pod.node.is_none();
        if charge.is_unbound {
            charge.unallocated = claimed;
        } else if !pod.gates.is_empty() && !pod.gates.quota && !charge.is_preemptible {
            charge.unallocated = used.clone();
        }
        charge.sums = match charge.is_preemptible {
            true => Sums::of_preemptible(running),
            false => Sums::of_regular(used, running),
        };
        Ok(())
    }

    pub(crate) fn of_templates(&self, pod: &LivePod, placed: Placed) -> Result<Amount, Undecided> {
        let assessor = Assessor {
            namespace: self.owners.namespace,
            hardware: self.hardware,
            read: self.owners.read,
        };
        ResourceClaimTemplate::charge_of(&pod.demand.templates, placed, assessor)
    }

    fn charge_claim(&self, claim: &ResourceClaim, charge: &mut PodCharge) -> Result<(), Undecided> {
        let running = match &claim.allocation {
            Some(allocation) if self.is_in_use(allocation) => allocation
                .charge(self.hardware)
                .beyond(self.backed_requests(claim, allocation)?),
            _ => Amount::default(),
        };
        let used = match (&claim.owner, &claim.allocation) {
            (Some(_), _) => Amount::default(),
            (None, Some(_)) => running.clone(),
            (None, None) => claim.requests.charge(self.hardware.on(Eligible::ALL)),
        };
        charge.is_preemptible = self.ends_with_preemptible_pod(claim);
        charge.sums = match charge.is_preemptible {
            true => Sums::of_preemptible(running),
            false => Sums::of_regular(used, running),
        };
        Ok(())
    }

    /// Whether Kubernetes has made the claim for a preemptible Pod, and no other uses it. An owner alone could be forged.
    fn ends_with_preemptible_pod(&self, claim: &ResourceClaim) -> bool {
        let (Some(owner), Some(allocation)) = (claim.owner.as_deref(), &claim.allocation) else {
            return false;
        };
        let pod = self
            .owners
            .row(&owner.id)
            .filter(|row| owner.has_uid(&row.uid))
            .and_then(|row| row.typed::<LivePod>());
        pod.is_some_and(|pod| pod.marks.is_preemptible && pod.generated_claims.contains(&claim.name))
            && !allocation.has_other_consumers
            && allocation.pods.iter().all(|user| user == owner)
    }

    /// Whether the devices count. They do unless all that they are reserved for is known to have ended, as a Pod has
    /// whose grace period is over on a lost Node.
    pub fn is_in_use(&self, allocation: &Allocation) -> bool {
        let has_ended = |pod: &Owner| {
            let row = self.owners.row(&pod.id).filter(|row| pod.has_uid(&row.uid));
            row.and_then(|row| row.typed()).is_some_and(|pod| !self.is_live(pod))
        };
        allocation.has_other_consumers || allocation.pods.is_empty() || !allocation.pods.iter().all(has_ended)
    }

    /// The resource requests that the scheduler meets through `claim`, and that their Pod is charged already.
    ///
    /// The scheduler reserves a claim for a Pod that does not name it only to meet such requests.
    fn backed_requests(&self, claim: &ResourceClaim, allocation: &Allocation) -> Result<Amount, Undecided> {
        let owner = claim
            .owner
            .as_deref()
            .filter(|owner| claim.says_it_backs_requests && allocation.pods.contains(owner));
        let Some(owner) = owner else {
            return Ok(Amount::default());
        };
        // The view may lack the newest of the claims that the Pod names.
        let pod = self.owners.fetch(owner)?.and_then(|row| row.typed::<LivePod>());
        let Some(pod) = pod.filter(|pod| self.is_live(pod) && !pod.may_name(&claim.name)) else {
            return Ok(Amount::default());
        };
        Ok(pod.demand.requests.charge(pod.placed(self.hardware)))
    }
}
