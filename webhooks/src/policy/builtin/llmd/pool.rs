//! InferencePools, and the endpoints that their picker would use.

use std::net::IpAddr;

use serde::Deserialize;

use crate::apis::llmd::effective_ports;
use crate::k8s::core::{Condition, PODS};
use crate::k8s::object::{DecodeError, Labels, Object};
use crate::k8s::resource::Resource;
use crate::view::{Projection, Reader, Undecided};

/// An InferencePool.
#[derive(Debug)]
pub struct Pool {
    /// The labels of its Pods.
    pub match_labels: Labels,
    /// Its target ports, in order.
    pub ports: Vec<u16>,
}

impl Projection for Pool {
    const RESOURCE: Resource = Resource::custom(
        "inference.networking.k8s.io",
        "inferencepools",
        "InferencePool",
        &["v1"],
    );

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
        self.match_labels
            .iter()
            .all(|(key, value)| labels.get(key) == Some(value))
    }

    /// The `ip:port` at which the endpoint picker would reach `pod`.
    pub fn endpoints(&self, pod: &Member) -> Vec<String> {
        let Some(ip) = pod.ready_at.as_ref().filter(|_| self.selects(&pod.labels)) else {
            return Vec::new();
        };
        let host = if matches!(ip.parse(), Ok(IpAddr::V6(_))) {
            format!("[{ip}]")
        } else {
            ip.clone()
        };
        let active = self
            .ports
            .iter()
            .filter(|port| pod.ports.as_ref().is_none_or(|named| named.contains(port)));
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
        Ok(Self {
            labels: meta.labels.clone(),
            ready_at: ready.then_some(ip),
            ports,
        })
    }
}
