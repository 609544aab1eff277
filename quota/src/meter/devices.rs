//! The devices that a bound Pod is billed for.

use std::sync::Arc;

use crate::amount::Amount;
use crate::requests::pod_demand::MAX_CLAIMS;
use crate::usage::pod_charge::PodCharges;
use crate::workload::kinds::pod::LivePod;
use crate::workload::kinds::resource_claim::{Allocation, ResourceClaim};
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
pub(super) fn of(name: &str, pod: &LivePod, mut charges: PodCharges) -> (Vec<Devices>, bool) {
    charges.hardware.is_for_bill = true;
    let on_node = pod.node.as_ref().and_then(|node| charges.hardware.on_node(node));
    let placed = on_node.unwrap_or(charges.hardware.on_unlabelled_node());
    let mut devices = Vec::new();
    let mut allocated = 0;
    let mut generated = 0;
    let claim_of = |name: &str| {
        let row = charges.owners.row(&ObjectId::new(CLAIM_KIND, name))?;
        Some((
            format!("{}/{name}", row.uid).into_boxed_str(),
            row.typed::<ResourceClaim>()?,
        ))
    };
    // The view keeps only the first of a Pod's claims by name. The others say themselves whom they are reserved for.
    let has_more = pod.claims().count() >= MAX_CLAIMS;
    for (id, claim) in has_more
        .then(|| claims_about(name, charges))
        .into_iter()
        .flatten()
        .filter_map(claim_of)
    {
        let is_for_pod = |allocation: &&Allocation| allocation.pods.iter().any(|own| *own.id.name == *name);
        let allocation = claim.allocation.as_ref().filter(is_for_pod);
        devices.extend(by_model(
            &allocation.map(|own| own.charge_near(placed)).unwrap_or_default(),
            Some(id),
        ));
    }
    for name in pod.claims() {
        let Some((id, claim)) = claim_of(name) else { continue };
        let charge = match &claim.allocation {
            Some(allocation) => allocation.charge_near(placed),
            None => claim.requests.charge(placed),
        };
        allocated += usize::from(claim.allocation.is_some());
        generated += usize::from(!pod.demand.claims.iter().any(|named| **named == *name));
        devices.extend(by_model(&charge, Some(id)));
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
pub fn has_gpus(name: &str, pod: &LivePod, charges: PodCharges) -> bool {
    let (devices, _) = of(name, pod, charges);
    !devices.is_empty()
}

/// Each model that a bound Pod is billed for, with the millionths of a GPU.
pub fn billed_devices(name: &str, pod: &LivePod, charges: PodCharges) -> impl Iterator<Item = (Arc<str>, u64)> + use<> {
    let (devices, _) = of(name, pod, charges);
    devices.into_iter().map(|devices| (devices.model, devices.millionths))
}

/// The names of the claims whose owner, Node or consumer has the name `term`.
fn claims_about<'a>(term: &'a str, PodCharges { owners, .. }: PodCharges<'a>) -> Vec<&'a str> {
    let table = owners
        .counted
        .kind(CLAIM_KIND)
        .and_then(|kind| owners.read.store().table(&kind.source));
    let rows = table
        .into_iter()
        .flat_map(|table| table.rows_with(term, owners.namespace));
    rows.map(|(name, _)| name).collect()
}

fn by_model(charge: &Amount, claim: Option<Box<str>>) -> impl Iterator<Item = Devices> {
    charge.exact_models().map(move |(model, millionths)| Devices {
        claim: claim.clone(),
        model: model.clone(),
        millionths,
    })
}
