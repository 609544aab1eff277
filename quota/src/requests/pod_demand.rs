//! What one Pod asks for, read from itself or from its template.

use admitd_core::k8s::object::Meta;
use admitd_core::store::size;

use super::fractional::Fractions;
use super::hardware::{Hardware, Placed};
use super::model::Eligible;
use super::node_affinity::Placement;
use super::pod_spec::{PodSpec, Requests};
use super::resource_names::USUAL_RESOURCE;
use super::settings::GpuSettings;
use crate::amount::Amount;

/// The most names of claims, and of templates, that are kept. The others count from their allocation.
pub const MAX_CLAIMS: usize = 16;
const MAX_NAME: usize = 253;

/// The devices of one Pod, as far as it says itself. Its size is bounded, however large the Pod is.
#[derive(Clone, Debug, PartialEq)]
pub struct PodDemand {
    pub requests: Requests,
    /// The fractional GPUs that the Pod's annotations ask for.
    pub annotated: Fractions,
    /// `None` if the Pod may run on any Node, or is bound.
    placement: Option<Box<Placement>>,
    /// The models whose labels the Pod's selector and affinity do not contradict.
    by_labels: Eligible,
    /// The name of a claim template for each entry that has one.
    pub templates: Box<[Box<str>]>,
    /// The claims that the Pod names.
    pub claims: Box<[Box<str>]>,
    has_claims: bool,
}

impl PodDemand {
    pub fn new(meta: &Meta, pod: &PodSpec, settings: &GpuSettings) -> Self {
        let placement = pod.placement();
        let entries = || pod.resource_claims.iter();
        // The Pods of a PodGroup may share one claim from the template, which is then charged by itself.
        let own_entries = entries().filter(|_| pod.scheduling_group.is_none());
        Self {
            requests: pod.requests(settings),
            annotated: Fractions::of_annotations(meta),
            by_labels: settings.eligible(&placement),
            placement: (!placement.is_empty() && !settings.models.is_empty()).then(|| Box::new(placement)),
            templates: kept_names(own_entries.map(|entry| &entry.resource_claim_template_name)),
            claims: kept_names(entries().map(|entry| &entry.resource_claim_name)),
            has_claims: entries().next().is_some(),
        }
    }

    /// The same demand once the Pod is bound, when only its Node matters.
    pub fn bound(self) -> Self {
        Self {
            placement: None,
            ..self
        }
    }

    /// Whether the Pod asks for any device, which a DeviceClass or a claim may make a GPU.
    pub fn may_have_gpus(&self) -> bool {
        !self.requests.is_empty() || self.annotated.count > 0 || self.has_claims
    }

    /// The hardware that the Pod may get, unless its Node is known.
    pub fn placed<'a>(&self, hardware: Hardware<'a>) -> Placed<'a> {
        hardware.on(self
            .placement
            .as_ref()
            .map_or(self.by_labels, |placement| hardware.eligible(placement)))
    }

    /// The Pod's GPUs, without those of its claims.
    pub fn charge(&self, placed: Placed) -> Amount {
        self.requests.charge(placed) + self.annotated.charge(USUAL_RESOURCE, placed)
    }

    /// About how many bytes the view keeps for this demand.
    pub fn size(&self) -> usize {
        let names = size::size_of(&(&self.templates, &self.claims, &self.placement));
        size_of::<Self>()
            + names
            + self
                .requests
                .counts()
                .map(|(name, _)| size_of::<Amount>() + name.len())
                .sum::<usize>()
    }
}

/// The first of `names` that an object could have.
pub fn kept_names<'a>(names: impl Iterator<Item = &'a Option<Box<str>>>) -> Box<[Box<str>]> {
    names
        .flatten()
        .filter(|name| name.len() <= MAX_NAME)
        .take(MAX_CLAIMS)
        .cloned()
        .collect()
}
