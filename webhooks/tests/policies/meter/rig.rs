//! A meter with a view and a clock, and a stand-in for the API server's compare-and-swap.

use std::collections::BTreeMap;

use admitd_core::k8s::object::Object;
use admitd_core::k8s::resource::Key;
use admitd_core::store::{Source, Update};
use admitd_quota::api::gpu_usage::GpuUsage;
use admitd_quota::meter::{Billing, Meter, RecordKey, copy_of_pod, source_of_pods};
use admitd_webhooks::view::View;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::{engine, thing, view};

/// Two hours before the year ends.
const START: &str = "2026-12-31T22:00:00Z";

pub fn time(seconds: i64) -> Timestamp {
    START.parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds)
}

pub fn config() -> Value {
    let models = json!({
        "h100": {"nodeLabels": {"product": "h100"}},
        "hopper": {"nodeLabels": {"family": "hopper"}},
        "slice": {"resource": "nvidia.com/mig-1g.10gb"},
    });
    json!({"policies": {"gpu-quota": {"workloads": ["*"], "models": models}}})
}

/// In shorthand, on the Node `big`.
pub fn pod(name: &str, gpus: u64, bound: i64) -> Value {
    json!({
        "is": format!("pod {name}"),
        "metadata": {"uid": name, "creationTimestamp": time(bound - 5)},
        "spec": {"nodeName": "big", "containers": [{"resources": {"limits": {"nvidia.com/gpu": gpus}}}]},
        "status": {"conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": time(bound)}]},
    })
}

pub fn with(mut pod: Value, patch: Value) -> Value {
    json_patch::merge(&mut pod, &patch);
    pod
}

pub fn finished(pod: Value, at: i64) -> Value {
    let containers = json!([{"state": {"terminated": {"finishedAt": time(at)}}}]);
    with(
        pod,
        json!({"status": {"phase": "Succeeded", "containerStatuses": containers}}),
    )
}

/// The stored manifests, each with its version.
#[derive(Default)]
pub struct Records(pub BTreeMap<RecordKey, (Value, u64)>);

impl Records {
    fn read(&self, key: &RecordKey) -> (GpuUsage, String) {
        let (manifest, version) = &self.0[key];
        let record = GpuUsage::read(&Object::parse(&manifest.to_string()).unwrap()).unwrap();
        (record, version.to_string())
    }

    pub fn all(&self) -> Vec<GpuUsage> {
        self.0.keys().map(|key| self.read(key).0).collect()
    }

    /// GPU-seconds by `<workload> <model> <day>`.
    pub fn seconds(&self) -> BTreeMap<String, u64> {
        let mut sums = BTreeMap::new();
        for record in self.all() {
            for usage in record.groups.iter().flat_map(|group| &group.workloads) {
                for (day, metered) in usage.days(record.month) {
                    let key = format!("{} {} {day}", usage.workload, usage.model);
                    *sums.entry(key).or_default() += metered.gpu_seconds;
                }
            }
        }
        sums
    }
}

pub struct Leader {
    pub meter: Meter,
    pub view: View,
    pub billing: Billing,
    source: Source,
}

impl Leader {
    /// It starts from `records`, with `state` in its view and `pods` as its first list.
    pub fn new(records: &Records, state: &[Value], pods: &[Value], now: i64) -> Self {
        let node = json!({"is": "node big", "labels": {"product": "h100", "family": "hopper"}});
        let state: Vec<_> = [node].into_iter().chain(state.iter().cloned()).map(thing).collect();
        let view = view(&engine(config()), &state);
        let source = source_of_pods(view.usage().unwrap().counted()).unwrap();
        let mut meter = Meter::default();
        for (record, version) in records.0.keys().map(|key| records.read(key)) {
            meter.adopt(record, version);
        }
        meter.follow(source);
        let billing = Billing {
            currency: "EUR".into(),
            ..Billing::default()
        };
        let mut leader = Self {
            meter,
            view,
            billing,
            source,
        };
        leader.list(pods, now);
        leader
    }

    pub fn list(&mut self, pods: &[Value], now: i64) {
        let source = self.source;
        let row = |pod: &Value| source.row(&thing(pod.clone()).json.to_string()).unwrap();
        let list = Update::List(pods.iter().map(row).collect(), 1);
        self.meter.observe(list.copied(copy_of_pod), time(now));
    }

    pub fn put(&mut self, pod: &Value, now: i64) {
        let (key, row) = self.source.row(&thing(pod.clone()).json.to_string()).unwrap();
        self.meter.observe(Update::Put(key, row).copied(copy_of_pod), time(now));
    }

    pub fn delete(&mut self, name: &str, now: i64) {
        let deletion = Update::Delete(Key::new("team", name), 1);
        self.meter.observe(deletion, time(now));
    }

    pub fn advance(&mut self, now: i64) {
        self.meter.mark_all_dirty();
        while self
            .meter
            .advance_next(self.view.usage_view().unwrap(), &self.billing, time(now))
        {}
        assert!(self.meter.is_up_to_date());
    }

    /// Tries once to write each record that is pending. Without `is_answered` it never learns that one was stored.
    pub fn write(&mut self, records: &mut Records, is_answered: bool) {
        let pending: Vec<_> = self.meter.pending().collect();
        for (key, _) in pending {
            let manifest = self.meter.manifest(&key, &self.billing).unwrap();
            let stored = records.0.get(&key).map(|(_, version)| *version);
            if manifest["metadata"]["resourceVersion"] != json!(stored.map(|version| version.to_string())) {
                let (record, version) = records.read(&key);
                self.meter.adopt(record, version);
                continue;
            }
            let version = stored.unwrap_or(0) + 1;
            records.0.insert(key.clone(), (manifest, version));
            if is_answered {
                self.meter.written(&key, version.to_string());
            }
        }
    }

    /// Stores all up to `now`, even if the first try loses.
    pub fn flush(&mut self, records: &mut Records, now: i64) {
        for _ in 0..2 {
            self.advance(now);
            self.write(records, true);
        }
        assert_eq!(self.meter.pending().count(), 0);
    }
}
