//! The Pods of the vendors' exporters, which tell how busy the GPUs of their Node are.

use std::net::{IpAddr, SocketAddr};

use admitd_core::k8s::object::{Labels, Object};
use schemars::JsonSchema;
use serde::Deserialize;

/// The index term of an [`ExporterPod`]. No object can have it as its name.
pub const EXPORTER: &str = "\0exporter";

const NVIDIA_PORT: u16 = 9400;
const AMD_PORT: u16 = 5000;
const NVIDIA_NAMESPACES: &str = "gpu-operator nvidia-gpu-operator gpu-operator-resources kube-system monitoring";
const AMD_NAMESPACES: &str = "kube-amd-gpu openshift-amd-gpu";
/// The namespaces, the label and the port of each usual exporter.
const USUAL: [(&str, &str, &str, u16); 5] = [
    (NVIDIA_NAMESPACES, "app", "nvidia-dcgm-exporter", NVIDIA_PORT),
    (
        NVIDIA_NAMESPACES,
        "app.kubernetes.io/name",
        "dcgm-exporter",
        NVIDIA_PORT,
    ),
    (
        "gke-managed-system",
        "app.kubernetes.io/name",
        "gke-managed-dcgm-exporter",
        NVIDIA_PORT,
    ),
    (AMD_NAMESPACES, "app.kubernetes.io/name", "metrics-exporter", AMD_PORT),
    (AMD_NAMESPACES, "app", "amdgpu-metrics-exporter", AMD_PORT),
];

/// The Pods of one exporter of GPU metrics.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exporter {
    /// Their namespace. Whoever may create Pods there can say which GPUs are idle.
    pub namespace: String,
    /// The labels that they have.
    pub selector: Labels,
    /// The port of their /metrics.
    pub port: u16,
}

pub fn usual_exporters() -> Vec<Exporter> {
    let in_each_namespace = |(namespaces, key, value, port): (&'static str, &'static str, &'static str, u16)| {
        namespaces.split(' ').map(move |namespace| Exporter {
            namespace: namespace.into(),
            selector: Labels::from([(key.into(), value.into())]),
            port,
        })
    };
    USUAL.into_iter().flat_map(in_each_namespace).collect()
}

/// A running Pod of an exporter.
#[derive(Clone, Debug, PartialEq)]
pub struct ExporterPod {
    pub node: Box<str>,
    /// The kubelet has written the IP address, and no author of the Pod.
    pub address: SocketAddr,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Box<str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    #[serde(rename = "podIP")]
    pod_ip: Option<IpAddr>,
}

impl ExporterPod {
    pub fn of(pod: &Object, exporters: &[Exporter]) -> Option<Self> {
        let meta = &pod.meta;
        let selects = |exporter: &&Exporter| {
            exporter.namespace == meta.namespace
                && exporter
                    .selector
                    .iter()
                    .all(|(key, value)| meta.label(key) == Some(value))
        };
        let port = exporters.iter().find(selects)?.port;
        let Fields { spec, status } = pod.pick().ok()?;
        // The address of a Pod that is going may soon be another's.
        let ip = status
            .pod_ip
            .filter(|_| status.phase == "Running" && !meta.terminating())?;
        Some(Self {
            node: spec.node_name,
            address: SocketAddr::new(ip, port),
        })
    }
}
