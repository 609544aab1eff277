//! The three kinds of model service, which need code of their own. Nothing else lists them.

use std::sync::LazyLock;

use super::kserve::charge::{isvc, llmisvc};
use super::llmkube::service;
use crate::quota::kind::WorkloadKind;
use crate::quota::rates::{DEFAULT_PRESET_PREFIX, Rates};
use crate::quota::settings::ChargeSettings;
use crate::view::contents::{Kind, Tariff};

static SERVICES: LazyLock<[WorkloadKind; 3]> = LazyLock::new(|| [service::kind(), isvc::kind(), llmisvc::kind()]);

/// The kinds that count by default.
pub fn service_kinds() -> &'static [WorkloadKind] {
    &*SERVICES
}

impl Kind {
    pub(crate) fn row(self) -> &'static WorkloadKind {
        &service_kinds()[self as usize]
    }
}

/// A policy from outside this crate describes its charges as release 0.1 does.
impl From<&Tariff> for ChargeSettings {
    fn from(tariff: &Tariff) -> Self {
        let kinds = Kind::ALL.into_iter().filter(|kind| tariff.workloads.contains(kind));
        Self {
            meter_sources: None,
            kinds: kinds.map(Kind::row).collect(),
            rates: Rates {
                vram_per_device_gib: tariff.vram_per_device_gib,
                gpu_resource_names: tariff.gpu_resource_names.clone(),
                kserve_namespace: Some(tariff.kserve_namespace.clone()).filter(|name| !name.is_empty()),
                knative_by_default: tariff.serverless_by_default,
                kserve_preset_prefix: DEFAULT_PRESET_PREFIX.into(),
                ..Rates::default()
            },
        }
    }
}
