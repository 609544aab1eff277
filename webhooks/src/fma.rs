//! llm-d's Fast Model Actuation: a launcher Pod wakes vLLM instances on changing ports, and an
//! InferencePool finds them by a label and an annotation.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::Deserialize;

use crate::core::{Condition, PODS};
use crate::names::port;
use crate::object::{DecodeError, Labels, Meta, Object};
use crate::resource::Resource;
use crate::store::{Projection, Reader, Undecided};
use crate::text::{Quoted, listed};

/// InferenceServerConfigs, in their two API groups.
pub const CONFIGS: [Resource; 2] = [
    Resource::custom("fma.llm-d.ai", "inferenceserverconfigs", "InferenceServerConfig", &["v1alpha1"]),
    Resource::custom(
        "inferenceextension.alibabacloud.com",
        "inferenceserverconfigs",
        "InferenceServerConfig",
        &["v1alpha1"],
    ),
];

/// The annotations that list a Pod's active ports. The first that is present counts.
pub const PORT_ANNOTATIONS: [&str; 2] =
    ["inference.networking.k8s.io/active-ports", "inference.networking.x-k8s.io/port-discovery"];
/// The label that names the config which a Pod is serving.
pub const CONFIG_LABEL: &str = "inference-server-config";
/// The prefix of FMA's own labels and annotations.
pub const PREFIX: &str = "dual-pods.llm-d.ai/";

/// The ports in an annotation; else its items that are no ports.
pub fn port_list(text: &str) -> Result<BTreeSet<u16>, Vec<&str>> {
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    let bad: Vec<&str> = items.clone().filter(|item| port(item).is_none()).collect();
    if bad.is_empty() { Ok(items.filter_map(port).collect()) } else { Err(bad) }
}

/// What is wrong with the port annotations among `annotations`: the keys at fault, and why.
pub fn port_annotation_faults(annotations: &Labels) -> Vec<(Vec<&'static str>, String)> {
    let lists = PORT_ANNOTATIONS.map(|key| annotations.get(key).map(|value| port_list(value)));
    if let [Some(Ok(first)), Some(Ok(second))] = &lists
        && first != second
    {
        let [a, b] = PORT_ANNOTATIONS;
        let message = format!("{a} has [{}] but {b} has [{}]; make them agree", listed(first), listed(second));
        return vec![(PORT_ANNOTATIONS.into(), message)];
    }
    let fault = |(key, list): (&'static str, Option<Result<_, Vec<&str>>>)| {
        let bad = listed(list?.err()?.into_iter().take(20).map(Quoted));
        Some((vec![key], format!("in {key}, these are no ports: {bad}; list numbers from 1 to 65535, with commas")))
    };
    PORT_ANNOTATIONS.into_iter().zip(lists).filter_map(fault).collect()
}

/// The value of the port annotation that counts, with its key.
pub fn effective_ports(annotations: &Labels) -> Option<(&'static str, &str)> {
    PORT_ANNOTATIONS.into_iter().find_map(|key| Some((key, annotations.get(key)?.as_str())))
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
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Whether FMA writes this annotation.
    pub fn has_annotation(&self, key: &str) -> bool {
        self.annotations.as_ref().is_some_and(|declared| declared.contains_key(key))
    }
}

/// An InferencePool.
#[derive(Debug)]
pub struct Pool {
    /// The labels of its Pods.
    pub match_labels: Labels,
    /// Its target ports, in order.
    pub ports: Vec<u16>,
}

impl Projection for Pool {
    const RESOURCE: Resource =
        Resource::custom("inference.networking.k8s.io", "inferencepools", "InferencePool", &["v1"]);

    fn project(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            selector: Selector,
            target_ports: Vec<Port>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Selector {
            match_labels: Labels,
        }
        #[derive(Deserialize)]
        struct Port {
            number: u16,
        }

        let spec: Spec = object.spec()?;
        Ok(Self {
            match_labels: spec.selector.match_labels,
            ports: spec.target_ports.iter().map(|p| p.number).collect(),
        })
    }
}

impl Pool {
    /// The pools of a namespace, for warnings: none if they cannot be listed.
    pub fn all<'a>(namespace: &str, read: Reader<'a>) -> Result<Vec<(&'a str, &'a Self)>, Undecided> {
        match read.list(namespace) {
            Err(Undecided::Failed(_)) => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// Whether it selects a Pod with these labels.
    pub fn selects(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }

    /// The `ip:port` at which the endpoint picker would reach `pod`.
    pub fn endpoints(&self, pod: &Member) -> Vec<String> {
        let Some(ip) = pod.ready_at.as_ref().filter(|_| self.selects(&pod.labels)) else { return Vec::new() };
        let host = if matches!(ip.parse(), Ok(IpAddr::V6(_))) { format!("[{ip}]") } else { ip.clone() };
        let active = self.ports.iter().filter(|port| pod.ports.as_ref().is_none_or(|named| named.contains(port)));
        active.map(|port| format!("{host}:{port}")).collect()
    }
}

/// A Pod, as a pool's endpoint picker sees it.
#[derive(Debug)]
pub struct Member {
    labels: Labels,
    ready_at: Option<String>,
    /// `None` is all of the pool's.
    ports: Option<Vec<u16>>,
}

impl Projection for Member {
    const RESOURCE: Resource = PODS;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            #[serde(rename = "podIP")]
            ip: String,
            conditions: Vec<Condition>,
        }

        let (meta, Status { ip, conditions }) = (&object.meta, object.status()?);
        let ready = !meta.terminating() && !ip.is_empty() && Condition::holds(&conditions, "Ready");
        // As lenient as the picker: it reads an item's leading digits and ignores the rest.
        let leading_number = |item: &str| {
            let digits = item.trim().strip_prefix('+').unwrap_or(item.trim());
            digits.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
        };
        let ports =
            effective_ports(&meta.annotations).map(|(_, list)| list.split(',').filter_map(leading_number).collect());
        Ok(Self { labels: meta.labels.clone(), ready_at: ready.then_some(ip), ports })
    }
}
