//! A record of all that happens to Pods, to replay afterwards.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use serde_json::{Value, json};

use crate::objects::{gpus_of, pod};
use crate::{Api, ControlPlane, wait_until};

type Events = Mutex<Vec<Value>>;

/// The watch ends soon after this is dropped.
pub struct PodWatch {
    api: Api,
    events: Arc<Events>,
}

impl PodWatch {
    /// `react` gets each event as it comes.
    pub fn start(plane: &ControlPlane, react: fn(&Api, &Value)) -> Self {
        let list = plane.read("/api/v1/pods").ok();
        let version = list["metadata"]["resourceVersion"].as_str().unwrap().to_owned();
        let existing = list["items"].as_array().into_iter().flatten();
        let events = Arc::new(Mutex::new(
            existing.map(|pod| json!({"type": "ADDED", "object": pod})).collect(),
        ));
        let api = plane.client("admin");
        let record = Arc::downgrade(&events);
        let watcher = api.clone();
        thread::spawn(move || follow(&watcher, version, &record, react));
        Self { api, events }
    }

    /// The most GPUs that the live Pods without a scheduling gate of `namespace` have had at any one time.
    pub fn peak_gpus(&self, namespace: &str) -> u64 {
        self.peak_gpus_in(&[namespace])
    }

    /// For each Pod, the last of its versions that `is_picked` picks.
    pub fn that_ever(&self, is_picked: impl Fn(&Value) -> bool) -> Vec<Value> {
        self.catch_up();
        let events = self.events.lock().unwrap();
        let picked = events.iter().map(|event| &event["object"]).filter(|pod| is_picked(pod));
        let by_uid: HashMap<String, Value> = picked
            .map(|pod| (pod["metadata"]["uid"].to_string(), pod.clone()))
            .collect();
        by_uid.into_values().collect()
    }

    /// Like [`Self::peak_gpus`], of several namespaces together.
    pub fn peak_gpus_in(&self, namespaces: &[&str]) -> u64 {
        self.catch_up();
        let mut live = HashMap::new();
        let mut peak = 0;
        for event in self.events.lock().unwrap().iter() {
            let pod = &event["object"];
            let metadata = &pod["metadata"];
            if namespaces.iter().all(|namespace| metadata["namespace"] != *namespace) {
                continue;
            }
            let has_finished = ["Succeeded", "Failed"]
                .iter()
                .any(|phase| pod["status"]["phase"] == *phase);
            let has_ended = event["type"] == "DELETED" || has_finished || metadata["deletionGracePeriodSeconds"] == 0;
            live.insert(
                metadata["uid"].to_string(),
                if has_ended || pod["spec"]["schedulingGates"].is_array() {
                    0
                } else {
                    gpus_of(pod)
                },
            );
            peak = peak.max(live.values().sum());
        }
        peak
    }

    /// Waits until the record has all that has happened so far.
    fn catch_up(&self) {
        let mut marker = pod("team", "");
        marker["metadata"]["generateName"] = "marker-".into();
        let marker = self.api.create(&marker).ok();
        let is_marker = |event: &Value| event["object"]["metadata"]["uid"] == marker["metadata"]["uid"];
        wait_until("the Pod watch", || self.events.lock().unwrap().iter().any(is_marker));
    }
}

fn follow(api: &Api, mut version: String, record: &Weak<Events>, react: fn(&Api, &Value)) {
    while record.strong_count() > 0 {
        for event in api.watch(&format!(
            "/api/v1/pods?watch=true&timeoutSeconds=30&resourceVersion={version}"
        )) {
            // After an error there would be a gap, so the record ends, and whoever replays it gives up.
            let (Some(events), Some(reached)) = (
                record.upgrade(),
                event["object"]["metadata"]["resourceVersion"].as_str(),
            ) else {
                return;
            };
            version = reached.into();
            react(api, &event);
            events.lock().unwrap().push(event);
        }
        thread::sleep(crate::wait::SHORTEST_PAUSE);
    }
}
