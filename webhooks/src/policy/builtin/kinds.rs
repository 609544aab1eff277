//! The table of workload kinds. Nothing else lists them.

use std::sync::LazyLock;

use super::kserve::charge::{isvc, llmisvc};
use super::llmkube::service;
use crate::quota::kind::WorkloadKind;

static BUILTIN: LazyLock<[WorkloadKind; 3]> = LazyLock::new(|| [service::kind(), isvc::kind(), llmisvc::kind()]);

/// The kinds that admitd knows by itself.
pub fn builtin_kinds() -> &'static [WorkloadKind] {
    &*BUILTIN
}
