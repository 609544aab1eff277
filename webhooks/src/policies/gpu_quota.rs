//! The `gpu-quota` policy.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Builtin;
use crate::gpu::{Budget, Isvc, Kind, Quota, Tariff};
use crate::hook::Hook;
use crate::names::Pattern;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::quota::{Affected, Change, Claim, Reservations, judge};
use crate::settings::ConfigError;
use crate::store::Undecided;

/// Holds LLMKube's and KServe's services to the GPUQuotas that cover their namespace.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct GpuQuota {
    /// The kinds that are checked and counted. Default: all three.
    workloads: Vec<Kind>,
    /// The memory of a whole device. Default: 0, unknown.
    #[serde(rename = "vramPerDeviceGiB")]
    vram_per_device_gib: u32,
    /// The container resources that are GPUs; a final `*` makes a prefix. Default: those of NVIDIA
    /// (with MIG and time slices), AMD, Intel and Gaudi.
    gpu_resource_names: Vec<Pattern>,
    /// Whether workloads in a Kueue queue pass unchecked; they still count as used. Default: false.
    defer_to_kueue: bool,
    /// Where the shared LLMInferenceServiceConfigs are. Default: kserve.
    kserve_namespace: String,
    /// KServe's mode for services that name none. Default: Standard.
    kserve_deployment_mode: String,
}

impl Default for GpuQuota {
    fn default() -> Self {
        let names = [
            "nvidia.com/gpu",
            "nvidia.com/gpu.shared",
            "nvidia.com/mig-*",
            "amd.com/gpu",
            "intel.com/gpu",
            "gpu.intel.com/i915",
            "gpu.intel.com/xe",
            "habana.ai/gaudi",
        ];
        Self {
            workloads: Kind::ALL.into(),
            vram_per_device_gib: 0,
            gpu_resource_names: names.map(Pattern::trusted).into(),
            defer_to_kueue: false,
            kserve_namespace: "kserve".into(),
            kserve_deployment_mode: "Standard".into(),
        }
    }
}

impl Builtin for GpuQuota {
    const ID: &str = "gpu-quota";

    fn check(&self) -> Result<(), ConfigError> {
        const MODES: [&str; 5] = ["Standard", "RawDeployment", "Knative", "Serverless", "ModelMesh"];
        let mode = self.kserve_deployment_mode.as_str();
        MODES
            .contains(&mode)
            .then_some(())
            .ok_or_else(|| ConfigError::unknown("kserveDeploymentMode", "value", mode, MODES))
    }
}

impl GpuQuota {
    /// How these settings charge workloads.
    pub fn tariff(&self) -> Tariff {
        Tariff {
            workloads: Kind::ALL.into_iter().filter(|kind| self.workloads.contains(kind)).collect(),
            vram_per_device_gib: self.vram_per_device_gib.into(),
            gpu_resource_names: self.gpu_resource_names.clone(),
            kserve_namespace: self.kserve_namespace.clone(),
            serverless_by_default: Isvc::is_serverless(&self.kserve_deployment_mode),
        }
    }
}

impl Policy for GpuQuota {
    fn declare(&self) -> Declaration {
        let tariff = self.tariff();
        let written = tariff.workloads.iter().flat_map(|kind| [kind.source()].into_iter().chain(kind.references()));
        // A ClusterServingRuntime is an admin's to edit, and usage follows it.
        let resources = written.map(|source| *source.resource).filter(|resource| resource.namespaced);
        let scale = tariff.workloads.iter().filter(|kind| **kind == Kind::LlmKube);
        let scale = scale.map(|kind| Hook::validate(*kind.source().resource).subresource("scale"));
        let hooks: Vec<_> = resources.map(Hook::validate).chain(scale).map(Hook::reserving).collect();
        Declaration { tariff: Some(tariff), ..Declaration::new(hooks) }.reading::<Budget>()
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let quotas = Quota::covering(cx.namespace, cx.read);
        if quotas.as_ref().is_ok_and(Vec::is_empty) {
            return Ok(());
        }
        let Some(change) = Change::read(cx, self.defer_to_kueue)? else { return Ok(()) };
        let usage = cx.view.usage().ok_or_else(|| Undecided::because("the view keeps no GPU usage"))?;
        let affected = change.affected(cx.view.store(), usage.tariff(), cx.read)?;
        // Shrinking must work even while the quotas cannot be read.
        if affected.iter().all(Affected::only_shrinks) {
            return Ok(());
        }
        let grows = affected.iter().any(Affected::grows);
        if grows {
            usage.tariff().sources().into_iter().try_for_each(|source| cx.read.table(source).map(drop))?;
        }
        let violations = judge(&change, &affected, &quotas?, usage, &Reservations::default(), cx.read)?;
        if grows && violations.is_empty() {
            change.reach_base(cx.read)?;
            report.claim = Some(Claim { change: Arc::new(change), dry_run: cx.request.dry_run });
        }
        report.deny_all(violations);
        Ok(())
    }
}
