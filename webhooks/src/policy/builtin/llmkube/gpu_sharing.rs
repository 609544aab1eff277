//! The `gpu-sharing` policy.

use schemars::JsonSchema;
use serde::Deserialize;

use super::service::{Model, Service, SharingMode};
use crate::admission::hook::Hook;
use crate::admission::violation::Violation;
use crate::k8s::object::{Labels, Object};
use crate::k8s::text::{Quoted, counted};
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::view::{Projection, Undecided};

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

/// A violation, and how far its number is from an allowed one.
struct Fault {
    violation: Violation,
    distance: u64,
}

impl GpuSharing {
    fn faults(&self, object: &Object, cx: &Context) -> Result<Vec<Fault>, Undecided> {
        let (service, engines) = (Service::project(object)?, object.spec::<Engines>()?);
        let size = |given: Option<i64>| u64::try_from(given.unwrap_or(1)).unwrap_or(0);
        let sglang = &engines.sglang_config;
        let sizes = [
            (
                "spec.vllmConfig.tensorParallelSize",
                "the size",
                size(engines.vllm_config.tensor_parallel_size),
            ),
            (
                "spec.sglangConfig",
                "tensorParallelSize × dataParallelSize",
                size(sglang.tensor_parallel_size).saturating_mul(size(sglang.data_parallel_size)),
            ),
            (
                "spec.sglangConfig.expertParallelSize",
                "the size",
                size(sglang.expert_parallel_size),
            ),
        ];
        let mut faults = Vec::new();
        if service.sharing.mode == SharingMode::Exclusive && sizes.iter().all(|(_, _, size)| *size <= 1) {
            // Nothing can be wrong, whatever the Model says, so spare the lookup.
            return Ok(faults);
        }
        let no_model = Model::default();
        let model = cx.read.get::<Model>(cx.namespace, &service.model)?.unwrap_or(&no_model);
        let gpus = service.gpus_per_replica(Some(model));
        let mut fault = |reason, path, distance, message: String| {
            faults.push(Fault {
                violation: Violation::new(reason, path, message),
                distance,
            });
        };

        let (mode, has) = (service.sharing.mode, counted(gpus, "GPU"));
        let name = if mode == SharingMode::Shared {
            "shared"
        } else {
            "partitioned"
        };
        if mode != SharingMode::Exclusive && gpus != 1 {
            let message =
                format!("mode {name} takes exactly 1 GPU, and a replica has {has}; ask for 1, or use mode exclusive");
            fault("gpu-count", "spec.resources.gpu", gpus.abs_diff(1), message);
        }
        if mode != SharingMode::Exclusive && !model.resource_claims.is_empty() {
            fault(
                "resource-claims",
                MODE,
                0,
                format!("mode {name} cannot go with the Model's resourceClaims; drop one"),
            );
        }
        if mode == SharingMode::Partitioned {
            if model.vendor() != "nvidia" {
                let vendor = Quoted(model.vendor());
                fault(
                    "vendor",
                    MODE,
                    0,
                    format!("only nvidia GPUs can be partitioned, not {vendor}; use another mode"),
                );
            }
            if !model.resource_name.is_empty() {
                fault(
                    "resource-name",
                    MODE,
                    0,
                    "mode partitioned cannot go with the Model's resourceName; drop one".into(),
                );
            }
            if service.sharing.profile_gib().is_none() {
                let message = format!(
                    "{} is no MIG profile; write one such as 1g.10gb",
                    Quoted(&service.sharing.profile)
                );
                fault("profile", "spec.resources.gpuSharing.profile", 0, message);
            }
        }
        if mode == SharingMode::Shared && self.shared_pool_selector.is_empty() && model.vendor() != "amd" {
            let message =
                "no pool of shared GPUs is known; ask an admin to set policies.gpu-sharing.sharedPoolSelector";
            fault("no-pool", MODE, 0, message.into());
        }
        for (path, what, size) in sizes.into_iter().filter(|(_, _, size)| gpus > 0 && *size > gpus) {
            fault(
                "parallelism",
                path,
                size - gpus,
                format!("{what} is {size}, and a replica has {has}; lower it or add GPUs"),
            );
        }
        Ok(faults)
    }
}

impl Policy for GpuSharing {
    fn declare(&self) -> Declaration {
        Declaration::new([Hook::validate(Service::RESOURCE)]).reading::<Model>()
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let faults = self.faults(cx.object, cx)?;
        let before = match cx.old.filter(|_| !faults.is_empty()).map(|old| self.faults(old, cx)) {
            Some(Err(need @ Undecided::Needs(_))) => return Err(need),
            other => other.and_then(Result::ok).unwrap_or_default(),
        };
        let is_no_worse = |new: &Fault| {
            let same_row = |old: &&Fault| {
                (old.violation.reason, &old.violation.path) == (new.violation.reason, &new.violation.path)
            };
            before
                .iter()
                .find(same_row)
                .is_some_and(|old| new.distance <= old.distance)
        };
        report.deny_all(
            faults
                .into_iter()
                .filter(|fault| !is_no_worse(fault))
                .map(|fault| fault.violation),
        );
        Ok(())
    }
}
