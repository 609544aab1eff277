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

/// The ports in an annotation; else its items that are no ports.
pub fn port_list(text: &str) -> Result<BTreeSet<u16>, Vec<&str>> {
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    let bad: Vec<&str> = items.clone().filter(|item| port(item).is_none()).collect();
    if bad.is_empty() {
        Ok(items.filter_map(port).collect())
    } else {
        Err(bad)
    }
}

/// What is wrong with the port annotations among `annotations`: the keys at fault, and why.
pub fn port_annotation_faults(annotations: &Labels) -> Vec<(Vec<&'static str>, String)> {
    let lists = PORT_ANNOTATIONS.map(|key| annotations.get(key).map(|value| port_list(value)));
    if let [Some(Ok(first)), Some(Ok(second))] = &lists
        && first != second
    {
        let [a, b] = PORT_ANNOTATIONS;
        let message = format!(
            "{a} has [{}] but {b} has [{}]; make them agree",
            listed(first),
            listed(second)
        );
        return vec![(PORT_ANNOTATIONS.into(), message)];
    }
    let fault = |(key, list): (&'static str, Option<Result<_, Vec<&str>>>)| {
        let bad = listed(list?.err()?.into_iter().take(20).map(Quoted));
        Some((
            vec![key],
            format!("in {key}, these are no ports: {bad}; list numbers from 1 to 65535, with commas"),
        ))
    };
    PORT_ANNOTATIONS.into_iter().zip(lists).filter_map(fault).collect()
}

/// The value of the port annotation that counts, with its key.
pub fn effective_ports(annotations: &Labels) -> Option<(&'static str, &str)> {
    PORT_ANNOTATIONS
        .into_iter()
        .find_map(|key| Some((key, annotations.get(key)?.as_str())))
}

/// The labels and annotations that FMA writes to a Pod itself. It may delete the Pod if we do.
#[derive(Default, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Declared {
    pub labels: Option<Labels>,
    pub annotations: Option<Labels>,
}

impl Declared {
    /// Those of a Pod; none if its annotation is absent or unreadable.
    pub fn of(pod: &Meta) -> Self {
        let text = pod.annotation("dual-pods.llm-d.ai/isc-routing-metadata");
        text.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    /// Whether FMA writes this annotation.
    pub fn has_annotation(&self, key: &str) -> bool {
        self.annotations
            .as_ref()
            .is_some_and(|declared| declared.contains_key(key))
    }
}
