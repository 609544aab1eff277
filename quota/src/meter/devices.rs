//! The devices that a bound Pod is billed for.

use std::sync::Arc;

use crate::amount::Amount;
use crate::usage::pod_charge::PodCharges;
use crate::workload::kinds::pod::LivePod;
use crate::workload::kinds::resource_claim::ResourceClaim;
use crate::workload::owner_reference::{CLAIM_KIND, ObjectId};

/// The devices of one model that a Pod has through one claim, or through its containers' requests.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Devices {
    /// The uid and the name of the claim. All Pods with equal `Devices` of a claim split them.
    pub claim: Option<Box<str>>,
    pub model: Arc<str>,
    /// The millionths of a GPU.
    pub millionths: u64,
}

/// The devices of `pod`, and whether they are known for sure: from its Node, and from the allocation of each claim.
/// Those of a claim that is no longer allocated are taken from its requests, or from its template.
pub(super) fn of(pod: &LivePod, mut charges: PodCharges) -> (Vec<Devices>, bool) {
    charges.hardware.is_for_bill = true;
    let on_node = pod.node.as_ref().and_then(|node| charges.hardware.on_node(node));
    let placed = on_node.unwrap_or(charges.hardware.on_unlabelled_node());
    let mut devices = Vec::new();
    let mut allocated = 0;
    let mut generated = 0;
    for name in pod.claims() {
        let row = charges.owners.row(&ObjectId::new(CLAIM_KIND, name));
        let Some((row, claim)) = row.and_then(|row| Some((row, row.typed::<ResourceClaim>()?))) else {
            continue;
        };
        let charge = match &claim.allocation {
            Some(allocation) => allocation.charge_near(placed),
            None => claim.requests.charge(placed),
        };
        allocated += usize::from(claim.allocation.is_some());
        generated += usize::from(!pod.demand.claims.iter().any(|named| **named == *name));
        devices.extend(by_model(&charge, Some(format!("{}/{name}", row.uid).into())));
    }
    // A Pod may name one claim twice.
    devices.sort();
    devices.dedup();
    let mut own = pod.demand.charge(placed);
    if generated == 0 {
        own += charges.of_templates(pod, placed).unwrap_or_default();
    }
    devices.extend(by_model(&own, None));
    let expected = pod
        .claims()
        .count()
        .max(pod.demand.claims.len() + pod.demand.templates.len());
    (devices, on_node.is_some() && allocated == expected)
}

/// Whether a bound Pod has a GPU or a part of one, by its requests or through any claim.
pub fn has_gpus(pod: &LivePod, charges: PodCharges) -> bool {
    let (devices, _) = of(pod, charges);
    !devices.is_empty()
}

fn by_model(charge: &Amount, claim: Option<Box<str>>) -> impl Iterator<Item = Devices> {
    charge.exact_models().map(move |(model, millionths)| Devices {
        claim: claim.clone(),
        model: model.clone(),
        millionths,
    })
}
