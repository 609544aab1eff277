//! What one Pod asks for, read from itself or from its template.

use admitd_core::k8s::object::Meta;

use super::fractional;
use super::model::Eligible;
use super::pod_spec::PodSpec;
use super::settings::GpuSettings;
use crate::amount::Amount;

/// The GPUs of one Pod, as far as it says itself.
#[derive(Clone, Debug, PartialEq)]
pub struct PodDemand {
    /// The GPUs that its containers' resources ask for.
    pub requests: Amount,
    /// The fractional GPUs that its annotations ask for.
    pub shares: Amount,
    pub eligible: Eligible,
    /// The name of a claim template for each entry that has one.
    pub templates: Box<[Box<str>]>,
    /// The claims that it names.
    pub claims: Box<[Box<str>]>,
}

impl PodDemand {
    pub fn new(meta: &Meta, pod: &PodSpec, gpu_settings: &GpuSettings) -> Self {
        let eligible = pod.eligible(gpu_settings);
        let entries = || pod.resource_claims.iter();
        Self {
            requests: pod.charge(gpu_settings),
            shares: fractional::of_annotations(meta, gpu_settings.on(eligible)),
            eligible,
            templates: entries()
                .filter_map(|entry| entry.resource_claim_template_name.clone())
                .collect(),
            claims: entries()
                .filter_map(|entry| entry.resource_claim_name.clone())
                .collect(),
        }
    }

    pub fn may_have_gpus(&self) -> bool {
        self.requests.gpus() > 0 || self.shares.gpus() > 0 || !self.templates.is_empty() || !self.claims.is_empty()
    }

    /// The most bytes that the view keeps for this demand. Each template may come to have a claim of the longest name.
    pub fn size(&self) -> usize {
        const PER_NAME: usize = 256;
        let names = self.templates.iter().chain(&self.claims);
        size_of::<Self>() + names.map(|name| PER_NAME + name.len()).sum::<usize>()
    }
}
