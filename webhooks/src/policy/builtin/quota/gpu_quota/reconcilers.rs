//! The settings of reconcilers that decide how the view reads a Pod. Each reconciler reports what is wrong with its own.

use std::collections::BTreeMap;

use admitd_quota::requests::exporter::{Exporter, usual_exporters};
use admitd_quota::workload::preemptible::DEFAULT_MAX_GRACE_SECONDS;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const PREEMPTION: &str = "gpu-preemption";
pub const ACTIVITY: &str = "gpu-activity";

#[derive(Clone, Default)]
pub(crate) struct FromReconcilers {
    /// `None` if nothing preempts.
    pub max_grace_seconds: Option<u16>,
    pub exporters: Vec<Exporter>,
}

impl FromReconcilers {
    pub fn of(reconcilers: &BTreeMap<String, Value>) -> Self {
        Self {
            max_grace_seconds: setting(reconcilers, PREEMPTION, "maxGraceSeconds", DEFAULT_MAX_GRACE_SECONDS),
            exporters: setting(reconcilers, ACTIVITY, "exporters", usual_exporters()).unwrap_or_default(),
        }
    }
}

/// `None` if the reconciler is turned off.
fn setting<T: DeserializeOwned>(reconcilers: &BTreeMap<String, Value>, id: &str, key: &str, default: T) -> Option<T> {
    let settings = reconcilers.get(id).unwrap_or(&Value::Null);
    (settings["enabled"] != false).then(|| T::deserialize(&settings[key]).unwrap_or(default))
}
