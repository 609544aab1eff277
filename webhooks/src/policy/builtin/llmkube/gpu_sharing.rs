//! The `gpu-sharing` policy.

use admitd_core::admission::hook::Hook;
use admitd_core::admission::violation::Violation;
use admitd_core::k8s::object::{Labels, Object};
use admitd_core::k8s::text::{Quoted, counted};
use admitd_core::store::{Projection, Undecided};
use admitd_quota::workload::kinds::llmkube::{Model, Service, Sharing, SharingMode};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};

const MODE: &str = "spec.resources.gpuSharing.mode";

/// Denies LLMKube services whose GPU sharing or parallelism cannot work with their GPUs.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct GpuSharing {
    /// The labels of the nodes whose GPUs are shared, as LLMKube has them. Default: none.
    shared_pool_selector: Labels,
}

impl Builtin for GpuSharing {
    const ID: &str = "gpu-sharing";
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Engines {
    vllm_config: Parallelism,
    sglang_config: Parallelism,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parallelism {
    tensor_parallel_size: Option<i64>,
    data_parallel_size: Option<i64>,
    expert_parallel_size: Option<i64>,
}

/// A setting for which a replica needs as many GPUs.
struct ParallelSize {
    path: &'static str,
    /// What messages call it.
    name: &'static str,
    gpus: u64,
}

impl Engines {
    fn parallel_sizes(&self) -> [ParallelSize; 3] {
        let size = |given: Option<i64>| u64::try_from(given.unwrap_or(1)).unwrap_or(0);
        let sglang = &self.sglang_config;
        [
            ParallelSize {
                path: "spec.vllmConfig.tensorParallelSize",
                name: "the size",
                gpus: size(self.vllm_config.tensor_parallel_size),
            },
            ParallelSize {
                path: "spec.sglangConfig",
                name: "tensorParallelSize × dataParallelSize",
                gpus: size(sglang.tensor_parallel_size).saturating_mul(size(sglang.data_parallel_size)),
            },
            ParallelSize {
                path: "spec.sglangConfig.expertParallelSize",
                name: "the size",
                gpus: size(sglang.expert_parallel_size),
            },
        ]
    }
}

/// A violation, and how far its number is from an allowed one.
struct Fault {
    violation: Violation,
    distance: u64,
}

impl Fault {
    fn new(reason: &'static str, path: &str, message: impl Into<String>) -> Self {
        Self {
            violation: Violation::new(reason, path, message),
            distance: 0,
        }
    }

    fn off_by(self, distance: u64) -> Self {
        Self { distance, ..self }
    }

    fn is_no_worse_than(&self, old: &Self) -> bool {
        self.violation.reason == old.violation.reason
            && self.violation.path == old.violation.path
            && self.distance <= old.distance
    }
}

impl GpuSharing {
    fn faults(&self, object: &Object, cx: &Context) -> Result<Vec<Fault>, Undecided> {
        let service = Service::project(object)?;
        let sizes = object.spec::<Engines>()?.parallel_sizes();
        let mut faults = Vec::new();
        if service.sharing.mode == SharingMode::Exclusive && sizes.iter().all(|size| size.gpus <= 1) {
            // Nothing can be wrong, whatever the Model says, so spare the lookup.
            return Ok(faults);
        }
        let no_model = Model::default();
        let model = cx.read.get::<Model>(cx.namespace, &service.model)?.unwrap_or(&no_model);
        let gpus = service.gpus_per_replica(Some(model));
        match service.sharing.mode {
            SharingMode::Exclusive => {}
            SharingMode::Partitioned => {
                faults.extend(single_gpu_faults("partitioned", gpus, model));
                faults.extend(partition_faults(&service.sharing, model));
            }
            SharingMode::Shared => {
                faults.extend(single_gpu_faults("shared", gpus, model));
                faults.extend(self.pool_fault(model));
            }
        }
        for size in sizes {
            if gpus > 0 && size.gpus > gpus {
                let has = counted(gpus, "GPU");
                let message = format!(
                    "{} is {}, and a replica has {has}; lower it or add GPUs",
                    size.name, size.gpus
                );
                faults.push(Fault::new("parallelism", size.path, message).off_by(size.gpus - gpus));
            }
        }
        Ok(faults)
    }

    fn pool_fault(&self, model: &Model) -> Option<Fault> {
        if !self.shared_pool_selector.is_empty() || model.vendor() == "amd" {
            return None;
        }
        let message = "no pool of shared GPUs is known; ask an admin to set policies.gpu-sharing.sharedPoolSelector";
        Some(Fault::new("no-pool", MODE, message))
    }

    /// Those of the old object. An unreadable one has none.
    fn old_faults(&self, cx: &Context) -> Result<Vec<Fault>, Undecided> {
        let Some(old) = cx.old else { return Ok(Vec::new()) };
        match self.faults(old, cx) {
            Err(Undecided::Failed(_)) => Ok(Vec::new()),
            outcome => outcome,
        }
    }
}

/// What stands against either `mode` that takes a part of one GPU.
fn single_gpu_faults(mode: &str, gpus: u64, model: &Model) -> Vec<Fault> {
    let mut faults = Vec::new();
    if gpus != 1 {
        let has = counted(gpus, "GPU");
        let message =
            format!("mode {mode} takes exactly 1 GPU, and a replica has {has}; ask for 1, or use mode exclusive");
        faults.push(Fault::new("gpu-count", "spec.resources.gpu", message).off_by(gpus.abs_diff(1)));
    }
    if !model.resource_claims.is_empty() {
        let message = format!("mode {mode} cannot go with the Model's resourceClaims; drop one");
        faults.push(Fault::new("resource-claims", MODE, message));
    }
    faults
}

fn partition_faults(sharing: &Sharing, model: &Model) -> Vec<Fault> {
    let mut faults = Vec::new();
    if model.vendor() != "nvidia" {
        let vendor = Quoted(model.vendor());
        let message = format!("only nvidia GPUs can be partitioned, not {vendor}; use another mode");
        faults.push(Fault::new("vendor", MODE, message));
    }
    if !model.resource_name.is_empty() {
        let message = "mode partitioned cannot go with the Model's resourceName; drop one";
        faults.push(Fault::new("resource-name", MODE, message));
    }
    if sharing.profile_gib().is_none() {
        let profile = Quoted(&sharing.profile);
        let message = format!("{profile} is no MIG profile; write one such as 1g.10gb");
        faults.push(Fault::new("profile", "spec.resources.gpuSharing.profile", message));
    }
    faults
}

impl Policy for GpuSharing {
    fn declare(&self) -> Declaration {
        Declaration::new([Hook::validate(Service::RESOURCE)]).reading::<Model>()
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let faults = self.faults(cx.object, cx)?;
        if faults.is_empty() {
            return Ok(());
        }
        let old_faults = self.old_faults(cx)?;
        for fault in faults {
            if !old_faults.iter().any(|old| fault.is_no_worse_than(old)) {
                report.deny_all([fault.violation]);
            }
        }
        Ok(())
    }
}
