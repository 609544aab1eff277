//! llm-d's Fast Model Actuation: a launcher Pod wakes vLLM instances on changing ports, and an
//! InferencePool finds them by a label and an annotation.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::k8s::names::port;
use crate::k8s::object::{Labels, Meta};
use crate::k8s::resource::Resource;
use crate::k8s::text::{Quoted, listed};

/// InferenceServerConfigs, in their two API groups.
pub const CONFIGS: [Resource; 2] = [
    Resource::custom(
        "fma.llm-d.ai",
        "inferenceserverconfigs",
        "InferenceServerConfig",
        &["v1alpha1"],
    ),
    Resource::custom(
        "inferenceextension.alibabacloud.com",
        "inferenceserverconfigs",
        "InferenceServerConfig",
        &["v1alpha1"],
    ),
];

/// The annotations that list a Pod's active ports. The first that is present counts.
pub const PORT_ANNOTATIONS: [&str; 2] = [
    "inference.networking.k8s.io/active-ports",
    "inference.networking.x-k8s.io/port-discovery",
];
/// The label that names the config which a Pod is serving.
pub const CONFIG_LABEL: &str = "inference-server-config";
/// The prefix of FMA's own labels and annotations.
pub const PREFIX: &str = "dual-pods.llm-d.ai/";
/// The label that every launcher Pod has.
pub const LAUNCHER_LABEL: &str = "dual-pods.llm-d.ai/launcher-config-name";

/// The ports in an annotation; else its items that are no ports.
pub fn port_list(text: &str) -> Result<BTreeSet<u16>, Vec<&str>> {
    let mut ports = BTreeSet::new();
    let mut bad = Vec::new();
    for item in text.split(',').map(str::trim) {
        if let Some(port) = port(item) {
            ports.insert(port);
        } else if !item.is_empty() {
            bad.push(item);
        }
    }
    if bad.is_empty() { Ok(ports) } else { Err(bad) }
}

/// What is wrong with the port annotations among `annotations`: the keys at fault, and why.
pub fn port_annotation_faults(annotations: &Labels) -> Vec<(Vec<&'static str>, String)> {
    let mut faults = Vec::new();
    let mut lists = Vec::new();
    for key in PORT_ANNOTATIONS {
        let Some(value) = annotations.get(key) else { continue };
        match port_list(value) {
            Ok(ports) => lists.push(ports),
            Err(items) => {
                let bad = listed(items.into_iter().take(20).map(Quoted));
                let message = format!("in {key}, these are no ports: {bad}; list numbers from 1 to 65535, with commas");
                faults.push((vec![key], message));
            }
        }
    }
    if let [first, second] = lists.as_slice()
        && first != second
    {
        let [first_key, second_key] = PORT_ANNOTATIONS;
        let first = listed(first);
        let second = listed(second);
        let message = format!("{first_key} has [{first}] but {second_key} has [{second}]; make them agree");
        faults.push((PORT_ANNOTATIONS.into(), message));
    }
    faults
}

/// The value of the port annotation that counts, with its key.
pub fn effective_ports(annotations: &Labels) -> Option<(&'static str, &str)> {
    for key in PORT_ANNOTATIONS {
        if let Some(value) = annotations.get(key) {
            return Some((key, value));
        }
    }
    None
}

/// The labels and annotations that FMA writes to a Pod itself. It may delete the Pod if we do.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Declared {
    pub labels: Option<Labels>,
    pub annotations: Option<Labels>,
}

impl Declared {
    /// Those of a Pod; none if its annotation is absent or unreadable.
    pub fn of(pod: &Meta) -> Self {
        match pod.annotation("dual-pods.llm-d.ai/isc-routing-metadata") {
            Some(text) => serde_json::from_str(text).unwrap_or_default(),
            None => Self::default(),
        }
    }

    /// Whether FMA writes this annotation.
    pub fn has_annotation(&self, key: &str) -> bool {
        self.annotations
            .as_ref()
            .is_some_and(|declared| declared.contains_key(key))
    }
}
