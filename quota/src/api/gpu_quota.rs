//! GPUQuotas, and the namespaces that they cover. These types also generate the CRD.

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::selector::Selector;
use admitd_core::store::{Projection, size};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::amount::count;
use crate::priority::Priority;

/// A cap on the GPUs of one namespace, or of several together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["gpuCount"], "x-kubernetes-validations" = [{
    "rule": "has(self.selector) != (has(self.namespaceRef) && self.namespaceRef != '')",
    "message": "set exactly one of selector and namespaceRef",
}]))]
pub struct GpuQuotaSpec {
    /// The one namespace that the quota covers.
    pub namespace_ref: Option<String>,
    /// Selects the namespaces that share the quota. An empty selector selects all.
    pub selector: Option<Selector>,
    /// The number of GPUs that may be in use. A slice or a shared seat counts as one; 0 allows none.
    #[schemars(with = "Option<i32>", range(min = 0))]
    pub gpu_count: Option<i64>,
    /// How much GPU memory may be in use. 0 is no cap.
    #[schemars(range(min = 0))]
    pub vram_bytes: Option<i64>,
    /// The lowest priority that may take GPUs.
    #[schemars(extend("enum" = Priority::ALL.map(Priority::as_str)))]
    pub min_priority: Option<String>,
    /// A TokenBudget in the quota's own namespace. Once it is spent, nothing may grow.
    pub cost_budget_ref: Option<String>,
}

impl GpuQuotaSpec {
    /// `namespaceRef`, unless it is empty.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace_ref.as_deref().filter(|name| !name.is_empty())
    }

    /// The cap on GPUs.
    pub fn gpu_limit(&self) -> u64 {
        self.gpu_count.map_or(0, count)
    }

    /// The cap on VRAM, if there is one.
    pub fn vram_limit(&self) -> Option<u64> {
        self.vram_bytes.map(count).filter(|&bytes| bytes > 0)
    }

    /// The priority floor, if there is one.
    pub fn floor(&self) -> Option<Priority> {
        Priority::named(self.min_priority.as_deref()?)
    }

    /// `costBudgetRef`, unless it is empty.
    pub fn budget(&self) -> Option<&str> {
        self.cost_budget_ref.as_deref().filter(|name| !name.is_empty())
    }
}

/// The usage of the quota's namespaces, and how often it denied a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GpuQuotaStatus {
    /// The GPUs in use.
    #[serde(rename = "usedGPUCount")]
    pub used_gpu_count: Option<i32>,
    /// The GPU memory in use.
    #[serde(rename = "usedVRAMBytes")]
    pub used_vram_bytes: Option<i64>,
    /// The number of requests that the quota has denied.
    pub admission_denials: Option<i64>,
    /// The time of the last denial.
    #[schemars(extend("format" = "date-time"))]
    pub last_denial: Option<String>,
}

/// A GPUQuota.
#[derive(Debug, Hash)]
pub struct GpuQuota {
    /// The quota's limits and scope.
    pub spec: GpuQuotaSpec,
    /// The status as it is stored. Decisions never read it.
    pub status: GpuQuotaStatus,
}

impl Projection for GpuQuota {
    const RESOURCE: Resource = Resource::custom("inference.llmkube.dev", "gpuquotas", "GPUQuota", &["v1alpha1"]);

    fn size(&self) -> usize {
        size::size_of(self)
    }

    fn project(object: &Object) -> Result<Self, DecodeError> {
        let spec: GpuQuotaSpec = object.spec()?;
        // Passing over these would lift a limit that someone meant to set.
        let fault = |path: &str, cause: &str| {
            Err(DecodeError {
                path: path.into(),
                cause: cause.into(),
            })
        };
        if spec.vram_bytes.is_some_and(|bytes| bytes < 0) {
            return fault("spec.vramBytes", "expected 0 or more");
        }
        if spec.min_priority.as_ref().is_some_and(|name| !name.is_empty()) && spec.floor().is_none() {
            return fault("spec.minPriority", "expected critical, high, normal, low or batch");
        }
        if let Some((path, cause)) = spec.selector.iter().flat_map(Selector::faults).next() {
            return fault(&format!("spec.selector.{path}"), &cause);
        }
        // A status that cannot be read does not lift the limits.
        Ok(Self {
            spec,
            status: object.status().unwrap_or_default(),
        })
    }

    fn salvage(object: &Object) -> Option<Self> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Named {
            namespace_ref: Option<String>,
        }
        #[derive(Default, Deserialize)]
        struct Selecting {
            selector: Option<Selector>,
        }

        let scope = GpuQuotaSpec {
            namespace_ref: object.spec::<Named>().unwrap_or_default().namespace_ref,
            // A selector that cannot be read at all may be meant for any namespace.
            selector: object.spec::<Selecting>().map_or(Some(Selector::default()), |spec| {
                spec.selector.map(Selector::sound_parts)
            }),
            ..GpuQuotaSpec::default()
        };
        Some(Self {
            spec: scope,
            status: GpuQuotaStatus::default(),
        })
    }
}
