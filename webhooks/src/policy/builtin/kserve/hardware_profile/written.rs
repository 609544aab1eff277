//! What a HardwareProfile has put into a service.

use admitd_core::k8s::object::Labels;
use admitd_core::k8s::resource::Key;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The note of `hardware-profile`, as in
/// `{"profile":{"namespace":"team","name":"a100"},"nodeSelector":{"pool":"a100"}}`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Written {
    pub profile: Key,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub node_selector: Labels,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    /// The count of each accelerator. CPU and memory are never taken out, and so are not listed.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub accelerators: Labels,
}
