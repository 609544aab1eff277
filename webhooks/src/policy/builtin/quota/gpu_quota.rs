//! The `gpu-quota` policy.

mod advice;
mod claim_protection;
mod created_by;
mod cron_jobs;
mod custom_kind;
mod default_gpus;
mod forced_deletion;
mod fractions;
mod hooks;
mod kueue;
mod match_conditions;
mod models;
mod mutate;
mod preemptible;
pub mod reconcilers;
mod rollout;
mod validate;
mod visible_devices;
mod workloads;

use std::num::NonZeroU32;

use admitd_core::admission::hook::Hook;
use admitd_core::k8s::names::{Pattern, any_matches};
use admitd_core::store::Undecided;
use admitd_quota::api::budget::Prices;
use admitd_quota::api::token_budget::TokenBudget;
use admitd_quota::ledger::expiry::OtherWebhooks;
use admitd_quota::requests::resource_names::{GPU_DEVICE_CLASSES, GPU_RESOURCES};
use admitd_quota::requests::settings::{DEFAULT_PRESET_PREFIX, GpuSettings};
use admitd_quota::usage::hardware::Discovered;
use admitd_quota::workload::kinds::kserve::common::{DEPLOYMENT_MODES, is_knative};
use admitd_quota::workload::registry::{CountedKinds, EVERY_KIND, counts_pods, kind_names};
use schemars::JsonSchema;
use serde::Deserialize;

use self::custom_kind::CustomKind;
use self::models::Models;
use self::reconcilers::FromReconcilers;
use self::validate::Verdicts;
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report, Revision};
use crate::settings::ConfigError;

const AUTOSCALERS: [&str; 2] = [
    "system:serviceaccount:kube-system:horizontal-pod-autoscaler",
    "system:kube-controller-manager",
];

/// Holds workloads to the GPUQuotas and ClusterGPUQuotas that cover their namespace.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct GpuQuotaPolicy {
    /// The kinds that are checked and counted, as plural.group; "*" is Pods and every kind. Default: ["*"].
    #[schemars(extend("items" = {"type": "string", "examples": kind_names()}))]
    workloads: Vec<String>,
    /// Your own kinds of workload.
    kinds: Vec<CustomKind>,
    /// The models of GPU that a ClusterGPUQuota can limit, by name. `admitd print models --cluster` writes them.
    models: Models,
    /// The memory of a whole device of no model. Default: 0, unknown.
    #[serde(rename = "vramPerDeviceGiB")]
    vram_per_device_gib: u32,
    /// The container resources that are GPUs; a final `*` makes a prefix. Default: those of NVIDIA (with MIG and time
    /// slices), AMD, Intel, IBM, and the vendors that HAMi supports.
    gpu_resource_names: Vec<Pattern>,
    /// The DRA device classes that are GPUs. Other classes of their drivers count too. Default: those of NVIDIA, AMD and Intel.
    gpu_device_classes: Vec<Pattern>,
    /// The MiB in one unit of the sizes that HAMi and Volcano are given: their memoryFactor. Default: 1.
    share_memory_factor: NonZeroU32,
    /// Whether to keep NVIDIA_VISIBLE_DEVICES and CDI annotations from giving a Pod GPUs. Default: true.
    deny_visible_devices: bool,
    /// The users whose scale-up is cut to what fits, and not denied. Default: Kubernetes' own autoscaler.
    autoscalers: Vec<String>,
    /// The failure policy for GPU Pods and claims while admitd cannot be reached. Default: Fail.
    pod_failure_policy: FailurePolicy,
    /// Whether workloads in a Kueue queue pass unchecked; they still count as used. Default: false.
    defer_to_kueue: bool,
    /// Where KServe's ConfigMap, presets and shared LLMInferenceServiceConfigs are. Default: Open Data
    /// Hub's applications namespace, else kserve.
    kserve_namespace: String,
    /// The mode of services for which neither they nor KServe's ConfigMap name one. Default: Standard.
    kserve_deployment_mode: String,
    /// The prefix of the names of KServe's presets. Default: kserve-.
    kserve_preset_prefix: String,
    /// The labels or annotations of a workload that name its owner. They win over the user who created it.
    owner_keys: Vec<String>,
    #[serde(skip)]
    pub(crate) from_reconcilers: FromReconcilers,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[schemars(inline)]
enum FailurePolicy {
    Fail,
    Ignore,
}

impl Default for GpuQuotaPolicy {
    fn default() -> Self {
        Self {
            workloads: vec![EVERY_KIND.into()],
            kinds: Vec::new(),
            models: Models::new(),
            vram_per_device_gib: 0,
            gpu_resource_names: GPU_RESOURCES.map(Pattern::trusted).into(),
            gpu_device_classes: GPU_DEVICE_CLASSES.map(|(class, _)| Pattern::trusted(class)).into(),
            share_memory_factor: NonZeroU32::MIN,
            deny_visible_devices: true,
            autoscalers: AUTOSCALERS.map(String::from).into(),
            pod_failure_policy: FailurePolicy::Fail,
            defer_to_kueue: false,
            kserve_namespace: String::new(),
            kserve_deployment_mode: "Standard".into(),
            kserve_preset_prefix: DEFAULT_PRESET_PREFIX.into(),
            owner_keys: Vec::new(),
            from_reconcilers: FromReconcilers::default(),
        }
    }
}

impl Builtin for GpuQuotaPolicy {
    const ID: &str = "gpu-quota";

    fn check(&self) -> Result<(), ConfigError> {
        workloads::check(&self.workloads, &self.kinds)?;
        models::check(&self.models)?;
        let mode = self.kserve_deployment_mode.as_str();
        if is_knative(mode).is_none() {
            let modes = DEPLOYMENT_MODES.map(|(name, _)| name);
            return Err(ConfigError::unknown("kserveDeploymentMode", "value", mode, modes));
        }
        Ok(())
    }
}

impl GpuQuotaPolicy {
    /// How these settings charge workloads.
    pub fn counted_kinds(&self) -> CountedKinds {
        workloads::counted_kinds(&self.workloads, &self.kinds, self.gpu_settings())
    }

    /// The price of each model that has one.
    pub fn prices(&self) -> Prices {
        models::prices(&self.models)
    }

    /// These settings, but counting every kind.
    pub fn counting_everything(&self) -> Self {
        Self {
            workloads: vec![EVERY_KIND.into()],
            ..self.clone()
        }
    }

    fn gpu_settings(&self) -> GpuSettings {
        let models = models::build(&self.models);
        let resources = models.iter().filter_map(|model| model.resource.as_deref());
        let classes = models.iter().filter_map(|model| model.device_class.as_deref());
        GpuSettings {
            vram_per_device_gib: self.vram_per_device_gib.into(),
            gpu_resource_names: including(self.gpu_resource_names.clone(), resources),
            kserve_namespace: Some(self.kserve_namespace.clone()).filter(|name| !name.is_empty()),
            knative_by_default: is_knative(&self.kserve_deployment_mode) == Some(true),
            kserve_preset_prefix: self.kserve_preset_prefix.clone(),
            counts_pods: counts_pods(&self.workloads),
            gpu_device_classes: including(self.gpu_device_classes.clone(), classes),
            models,
            share_memory_factor: self.share_memory_factor.get().into(),
            defer_to_kueue: self.defer_to_kueue,
            exporters: self.from_reconcilers.exporters.clone(),
            owner_keys: self.owner_keys.clone(),
            max_grace_seconds: self
                .from_reconcilers
                .max_grace_seconds
                .filter(|_| counts_pods(&self.workloads)),
        }
    }
}

/// Adds the models' `names` to `patterns`: whatever asks for a model is a GPU, whether the patterns say so or not.
fn including<'a>(mut patterns: Vec<Pattern>, names: impl Iterator<Item = &'a str>) -> Vec<Pattern> {
    for name in names {
        if !any_matches(&patterns, name) {
            patterns.push(Pattern::trusted(name));
        }
    }
    patterns
}

impl Policy for GpuQuotaPolicy {
    fn declare(&self) -> Declaration {
        let mut declaration = Declaration::new(self.hooks(None))
            .reading::<TokenBudget>()
            .reading::<OtherWebhooks>();
        declaration.charges = Some(self.counted_kinds());
        declaration
    }

    fn hooks_with(&self, discovered: &Discovered) -> Option<Vec<Hook>> {
        Some(self.hooks(Some(discovered)))
    }

    fn dormant_hooks(&self) -> Vec<Hook> {
        let mut hooks = Self::default().hooks(None);
        hooks.retain(|hook| !hook.is_on_known_custom_resource());
        hooks
    }

    fn mutate(&self, cx: &Context, report: &mut Report) -> Result<Option<Revision>, Undecided> {
        Ok(Verdicts::new(self, cx)?.mutate(report)?.map(Revision::Object))
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        Verdicts::new(self, cx)?.validate(report)
    }
}
