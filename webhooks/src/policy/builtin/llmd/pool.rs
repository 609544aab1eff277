//! InferencePools, and the endpoints that their picker would use.

use std::net::IpAddr;

use admitd_core::apis::llmd::effective_ports;
use admitd_core::k8s::core::{Condition, PODS};
use admitd_core::k8s::object::{DecodeError, Labels, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::size::size_of;
use admitd_core::store::{Projection, Reader, Undecided};
use serde::Deserialize;

/// An InferencePool.
#[derive(Debug, Hash)]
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

    fn size(&self) -> usize {
        size_of(self)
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
        let Some(ip) = &pod.ready_at else { return Vec::new() };
        if !self.selects(&pod.labels) {
            return Vec::new();
        }
        let host = match ip.parse() {
            Ok(IpAddr::V6(_)) => format!("[{ip}]"),
            _ => ip.clone(),
        };
        let active = self.ports.iter().filter(|&&port| pod.serves(port));
        active.map(|port| format!("{host}:{port}")).collect()
    }
}

/// A Pod, as a pool's endpoint picker sees it.
#[derive(Debug, Hash)]
pub struct Member {
    labels: Labels,
    ready_at: Option<String>,
    /// `None` is all of the pool's.
    ports: Option<Vec<u16>>,
}

impl Member {
    fn serves(&self, port: u16) -> bool {
        self.ports.as_ref().is_none_or(|active| active.contains(&port))
    }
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

        let meta = &object.meta;
        let Status { ip, conditions } = object.status()?;
        let is_ready = !meta.terminating() && !ip.is_empty() && Condition::holds(&conditions, "Ready");
        Ok(Self {
            labels: meta.labels.clone(),
            ready_at: if is_ready { Some(ip) } else { None },
            ports: active_ports(&meta.annotations),
        })
    }

    fn size(&self) -> usize {
        size_of(self)
    }
}

fn active_ports(annotations: &Labels) -> Option<Vec<u16>> {
    let (_, list) = effective_ports(annotations)?;
    Some(list.split(',').filter_map(leading_number).collect())
}

/// As lenient as the picker: it reads an item's leading digits and ignores the rest.
fn leading_number(item: &str) -> Option<u16> {
    let item = item.trim();
    let unsigned = item.strip_prefix('+').unwrap_or(item);
    let digits = unsigned.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok()
}
