//! The `gpu-quota` policy.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::admission::hook::Hook;
use crate::admission::review::Operation;
use crate::admission::violation::Violation;
use crate::k8s::names::Pattern;
use crate::policy::builtin::kinds::builtin_kinds;
use crate::policy::builtin::kserve::charge::common::{DEPLOYMENT_MODES, is_knative};
use crate::policy::builtin::listing::Builtin;
use crate::policy::settings::ConfigError;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::quota::affected::AffectedWorkload;
use crate::quota::budget::Budget;
use crate::quota::judge::violations;
use crate::quota::kind::WorkloadKind;
use crate::quota::rates::{DEFAULT_PRESET_PREFIX, Rates};
use crate::quota::settings::ChargeSettings;
use crate::quota::usage::Usage;
use crate::quota::{Change, Claim, Reservations, deletion};
use crate::view::Undecided;
use crate::view::contents::Tariff;

/// Holds LLMKube's and KServe's services to the GPUQuotas that cover their namespace.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct GpuQuota {
    /// The kinds that are checked and counted. Default: all three.
    #[schemars(extend("items" = {"type": "string", "enum": kind_names()}))]
    workloads: Vec<String>,
    /// The memory of a whole device. Default: 0, unknown.
    #[serde(rename = "vramPerDeviceGiB")]
    vram_per_device_gib: u32,
    /// The container resources that are GPUs; a final `*` makes a prefix. Default: those of NVIDIA
    /// (with MIG and time slices), AMD, Intel and Gaudi.
    gpu_resource_names: Vec<Pattern>,
    /// Whether workloads in a Kueue queue pass unchecked; they still count as used. Default: false.
    defer_to_kueue: bool,
    /// Where KServe's ConfigMap, presets and shared LLMInferenceServiceConfigs are. Default: Open Data
    /// Hub's applications namespace, else kserve.
    kserve_namespace: String,
    /// The mode of services for which neither they nor KServe's ConfigMap name one. Default: Standard.
    kserve_deployment_mode: String,
    /// What comes before the names of KServe's presets. Default: kserve-.
    kserve_preset_prefix: String,
}

fn kind_names() -> Vec<&'static str> {
    builtin_kinds().iter().map(|kind| kind.name.as_str()).collect()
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
            workloads: kind_names().into_iter().map(String::from).collect(),
            vram_per_device_gib: 0,
            gpu_resource_names: names.map(Pattern::trusted).into(),
            defer_to_kueue: false,
            kserve_namespace: String::new(),
            kserve_deployment_mode: "Standard".into(),
            kserve_preset_prefix: DEFAULT_PRESET_PREFIX.into(),
        }
    }
}

impl Builtin for GpuQuota {
    const ID: &str = "gpu-quota";

    fn check(&self) -> Result<(), ConfigError> {
        for (index, name) in self.workloads.iter().enumerate() {
            if !kind_names().contains(&name.as_str()) {
                return Err(ConfigError::unknown(
                    &format!("workloads[{index}]"),
                    "value",
                    name,
                    kind_names(),
                ));
            }
        }
        let mode = self.kserve_deployment_mode.as_str();
        if is_knative(mode).is_none() {
            let modes = DEPLOYMENT_MODES.map(|(name, _)| name);
            return Err(ConfigError::unknown("kserveDeploymentMode", "value", mode, modes));
        }
        Ok(())
    }
}

impl GpuQuota {
    /// How these settings charge workloads.
    #[doc(hidden)]
    pub fn charge_settings(&self) -> ChargeSettings {
        ChargeSettings {
            kinds: builtin_kinds()
                .iter()
                .filter(|kind| self.workloads.contains(&kind.name))
                .collect(),
            rates: Rates {
                vram_per_device_gib: self.vram_per_device_gib.into(),
                gpu_resource_names: self.gpu_resource_names.clone(),
                kserve_namespace: Some(self.kserve_namespace.clone()).filter(|name| !name.is_empty()),
                knative_by_default: is_knative(&self.kserve_deployment_mode) == Some(true),
                kserve_preset_prefix: self.kserve_preset_prefix.clone(),
            },
        }
    }

    fn change(&self, cx: &Context, usage: &Usage) -> Result<Option<Change>, Undecided> {
        // Kueue has no say in a deletion, and what it has admitted must go on counting.
        let defer_to_kueue = self.defer_to_kueue && cx.request.operation != Operation::Delete;
        let kinds = usage.settings().kinds.iter().copied();
        Ok(Change::of(cx.written(), kinds, defer_to_kueue)?)
    }

    fn validate_write(&self, cx: &Context, usage: &Usage, report: &mut Report) -> Result<(), Undecided> {
        let quotas = usage.covering(cx.namespace, cx.read);
        if quotas.as_ref().is_ok_and(Vec::is_empty) {
            return Ok(());
        }
        let Some(change) = self.change(cx, usage)? else {
            return Ok(());
        };
        let affected = change.affected_workloads(&usage.settings().rates, cx.read)?;
        // Shrinking must work even while the quotas cannot be read.
        if affected.iter().all(AffectedWorkload::is_harmless) {
            return Ok(());
        }
        let grows = affected.iter().any(AffectedWorkload::grows);
        if grows {
            for source in usage.settings().sources() {
                cx.read.table(source)?;
            }
        }
        let violations = violations(&change, &affected, &quotas?, usage, &Reservations::default(), cx.read)?;
        if grows && violations.is_empty() {
            change.reach_base(cx.read)?;
            report.claim = Some(Claim {
                change: Arc::new(change),
                dry_run: cx.request.dry_run,
            });
        }
        report.deny_all(violations);
        Ok(())
    }

    fn against_deletion(&self, cx: &Context, usage: &Usage) -> Result<Vec<Violation>, Undecided> {
        let quotas = usage.covering(cx.namespace, cx.read)?;
        if quotas.is_empty() {
            return Ok(Vec::new());
        }
        let Some(change) = self.change(cx, usage)? else {
            return Ok(Vec::new());
        };
        let users = deletion::users(&change, &usage.settings().rates, cx.read)?;
        if users.is_empty() {
            return Ok(Vec::new());
        }
        Ok(deletion::violations(&change, &users, &quotas))
    }
}

fn hooks(kind: &WorkloadKind) -> Vec<Hook> {
    let workloads = Hook::validate(*kind.source.resource).reserving();
    let mut hooks = vec![workloads.clone()];
    if kind.has_scale {
        hooks.push(workloads.subresource("scale"));
    }
    // A ClusterServingRuntime is an admin's to edit, and usage follows it.
    for reference in kind
        .references
        .iter()
        .filter(|reference| reference.source.resource.namespaced)
    {
        let hook = Hook::validate(*reference.source.resource);
        hooks.push(hook.clone().reserving());
        // A namespace must be able to go while admitd is down.
        hooks.push(hook.only(Operation::Delete).fail_open());
    }
    hooks
}

impl Policy for GpuQuota {
    fn declare(&self) -> Declaration {
        let settings = self.charge_settings();
        let hooks = settings.kinds.iter().flat_map(|kind| hooks(kind));
        Declaration {
            tariff: Some(Tariff::from(&settings)),
            ..Declaration::new(hooks)
        }
        .reading::<Budget>()
    }

    fn charges(&self) -> Option<ChargeSettings> {
        Some(self.charge_settings())
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let usage = cx
            .view
            .usage()
            .ok_or_else(|| Undecided::because("the view keeps no GPU usage"))?;
        if cx.request.operation != Operation::Delete {
            return self.validate_write(cx, usage, report);
        }
        match self.against_deletion(cx, usage) {
            Ok(violations) => report.deny_all(violations),
            Err(Undecided::Failed(Violation { path, message, .. })) => report.warn(path, message),
            Err(need) => return Err(need),
        }
        Ok(())
    }
}
