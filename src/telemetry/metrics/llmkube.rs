//! The metrics of each GPUQuota, under the names that LLMKube gives them.

use std::collections::HashSet;

use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::resource::Key;
use admitd_quota::report::summary::Summary;
use admitd_quota::report::workloads::Charge;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;

use super::register::{Counters, Gauges, add};

pub struct LlmKubeMetrics {
    used_gpus: Gauges<2, String>,
    gpu_limit: Gauges<2, String>,
    used_vram: Gauges<2, String>,
    vram_limit: Gauges<2, String>,
    denials: Counters<2, String>,
    /// The quotas that have a series in `denials`, which cannot list them.
    counted: Mutex<HashSet<Key>>,
}

impl LlmKubeMetrics {
    pub fn new(registry: &mut Registry) -> Self {
        Self {
            used_gpus: add(registry, "used_gpu_count", "GPUs in use under a GPUQuota"),
            gpu_limit: add(registry, "gpu_count_limit", "A GPUQuota's gpuCount"),
            used_vram: add(registry, "used_vram_bytes", "VRAM in use under a GPUQuota"),
            vram_limit: add(registry, "vram_bytes_limit", "A GPUQuota's vramBytes; 0 is no cap"),
            denials: add(
                registry,
                "admission_denials",
                "Requests that this replica denied for breaking a GPUQuota",
            ),
            counted: Mutex::default(),
        }
    }

    pub fn count_denial(&self, quota: &QuotaId) {
        let QuotaId::Namespaced(quota) = quota else { return };
        let mut counted = self.counted.lock();
        counted.insert(quota.clone());
        self.denials.get_or_create(&labels(quota)).inc();
    }

    pub fn mirror(&self, summaries: &[Summary]) {
        self.used_gpus.clear();
        self.gpu_limit.clear();
        self.used_vram.clear();
        self.vram_limit.clear();
        let mut counted = self.counted.lock();
        let mut deleted = std::mem::take(&mut *counted);
        for summary in summaries.iter().filter(|summary| summary.is_readable) {
            let QuotaId::Namespaced(key) = summary.id.clone() else {
                continue;
            };
            let [used, limits] = [&summary.used, &summary.limits].map(Charge::from);
            set(&self.used_gpus, &key, used.gpus);
            set(&self.gpu_limit, &key, limits.gpus);
            set(&self.used_vram, &key, used.vram_bytes);
            set(&self.vram_limit, &key, limits.vram_bytes);
            // A counter that starts at 0 shows its first denial in a rate.
            self.denials.get_or_create(&labels(&key)).inc_by(0);
            deleted.remove(&key);
            counted.insert(key);
        }
        for key in &deleted {
            self.denials.remove(&labels(key));
        }
    }
}

fn set(gauges: &Gauges<2, String>, quota: &Key, value: impl TryInto<i64>) {
    let value = value.try_into().unwrap_or(i64::MAX);
    gauges.get_or_create(&labels(quota)).set(value);
}

fn labels(quota: &Key) -> [(&'static str, String); 2] {
    [("gpuquota", quota.name.clone()), ("namespace", quota.namespace.clone())]
}
