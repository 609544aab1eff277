//! A meter with a view and a clock, and a stand-in for the API server's compare-and-swap.

use std::collections::BTreeMap;

use admitd_core::k8s::object::Object;
use admitd_core::k8s::resource::Key;
use admitd_core::store::{Source, Update};
use admitd_quota::api::budget::Metered;
use admitd_quota::api::gpu_usage::{Gap, GpuUsage, NO_NAMESPACE};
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
        "h100": {"nodeLabels": {"product": "h100"}, "memory": "80Gi"},
        "hopper": {"nodeLabels": {"family": "hopper"}},
        "slice": {"resource": "nvidia.com/mig-1g.10gb", "hourlyCost": 0.5},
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

/// The same Pod with other limits.
pub fn asking(pod: Value, limits: Value) -> Value {
    with(
        pod,
        json!({"spec": {"containers": [{"resources": {"limits": limits}}]}}),
    )
}

/// The same Pod with no GPUs but those of a claim.
pub fn using(pod: Value, claim: &str) -> Value {
    with(
        pod,
        json!({"spec": {"containers": [], "resourceClaims": [{"resourceClaimName": claim}]}}),
    )
}

/// A claim that has been given one GPU of the Node `big`.
pub fn claim(name: &str) -> Value {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu.nvidia.com"}});
    let result = json!({"request": "gpu", "driver": "gpu.nvidia.com", "pool": "big", "device": "gpu-0"});
    let on_node = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["big"]}]});
    let allocation = json!({"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [on_node]}});
    json!({"is": format!("claim {name}"), "spec": {"devices": {"requests": [request]}}, "status": {"allocation": allocation}})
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

    /// The records of namespaces.
    pub fn all(&self) -> Vec<GpuUsage> {
        let keys = self.0.keys().filter(|(_, namespace)| namespace != NO_NAMESPACE);
        keys.map(|key| self.read(key).0).collect()
    }

    /// The gaps of all records, the meter's own included.
    pub fn gaps(&self) -> Vec<Gap> {
        self.0.keys().flat_map(|key| self.read(key).0.gaps).collect()
    }

    /// GPU-seconds by `<workload> <model> <day>`.
    pub fn seconds(&self) -> BTreeMap<String, f64> {
        let in_seconds = |(key, metered): (String, Metered)| (key, metered.gpu_microseconds as f64 / 1e6);
        self.metered().into_iter().map(in_seconds).collect()
    }

    pub fn metered(&self) -> BTreeMap<String, Metered> {
        let mut sums: BTreeMap<String, Metered> = BTreeMap::new();
        for record in self.all() {
            for usage in record.groups.iter().flat_map(|group| &group.workloads) {
                for (day, metered) in usage.days(record.month) {
                    let key = format!("{} {} {day}", usage.workload, usage.model);
                    *sums.entry(key).or_default() += metered;
                }
            }
        }
        sums
    }
}

pub struct Replica {
    pub meter: Meter,
    pub view: View,
    pub billing: Billing,
    source: Source,
}

impl Replica {
    /// It starts from `records`, with `state` in its view and `pods` as its first list.
    pub fn new(records: &Records, state: &[Value], pods: &[Value], now: i64) -> Self {
        let mut replica = Self::standing_by(state, pods, now);
        replica.take_over(records);
        replica
    }

    /// The same, for a replica that does not lead yet.
    pub fn standing_by(state: &[Value], pods: &[Value], now: i64) -> Self {
        let node = json!({"is": "node big", "labels": {"product": "h100", "family": "hopper"}});
        let state: Vec<_> = [node].into_iter().chain(state.iter().cloned()).map(thing).collect();
        let view = view(&engine(config()), &state);
        let source = source_of_pods(view.usage().unwrap().counted()).unwrap();
        let mut meter = Meter::default();
        meter.follow(source);
        let billing = Billing {
            preemptible_factor: 0.25.into(),
            currency: "EUR".into(),
            remember_seconds: 1860,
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

    pub fn take_over(&mut self, records: &Records) {
        self.meter.drop_records();
        for (record, version) in records.0.keys().map(|key| records.read(key)) {
            self.meter.adopt(record, version);
        }
    }

    pub fn remember(&mut self, now: i64) {
        self.meter.mark_all_dirty();
        while self
            .meter
            .remember_next(self.view.usage_view().unwrap(), &self.billing, time(now))
        {}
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

    /// Stores all up to `now`, even if the first tries lose. The meter's own record follows the others.
    pub fn flush(&mut self, records: &mut Records, now: i64) {
        for _ in 0..4 {
            self.advance(now);
            self.write(records, true);
        }
        assert_eq!(self.meter.pending().count(), 0);
    }
}
