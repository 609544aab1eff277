//! The three kinds of model service, which need code of their own. Nothing else lists them.

use std::sync::LazyLock;

use super::kserve::charge::{isvc, llmisvc};
use super::llmkube::service;
use crate::quota::kind::WorkloadKind;

static SERVICES: LazyLock<[WorkloadKind; 3]> = LazyLock::new(|| [service::kind(), isvc::kind(), llmisvc::kind()]);

/// The kinds of model service.
pub fn service_kinds() -> &'static [WorkloadKind] {
    &*SERVICES
}
