//! KServe and Open Data Hub, with NVIDIA NIM.

pub mod connections;
pub mod hardware_profile;
pub mod inference_graph;
mod injection;
pub mod isvc_canary;
pub mod isvc_name;
pub mod nim_account;
mod probe;
pub mod protected_namespaces;
pub mod ray_tls;

use self::connections::Connections;
use self::hardware_profile::HardwareProfile;
use self::inference_graph::InferenceGraph;
use self::isvc_canary::IsvcCanary;
use self::isvc_name::IsvcName;
use self::nim_account::NimAccount;
use self::protected_namespaces::ProtectedNamespaces;
use self::ray_tls::RayTls;
use super::listing::Builtin;
use super::system::{CrdDefault, System, UpstreamPath};

const INJECTION: &[&str] = &[Connections::ID, HardwareProfile::ID];

pub(super) const SYSTEM: System = System {
    upstream_paths: &[
        UpstreamPath::mutating("mutate--v1-pod", &[RayTls::ID]),
        UpstreamPath::mutating("mutate-serving-kserve-io-v1beta1-inferenceservice", INJECTION),
        UpstreamPath::mutating("mutate-serving-kserve-io-v1alpha1-llminferenceservice", INJECTION),
        UpstreamPath::mutating("mutate-serving-kserve-io-v1alpha2-llminferenceservice", INJECTION),
        UpstreamPath::mutating("mutate-serving-kserve-io-v1alpha1-inferencegraph", &[]),
        UpstreamPath::validating(
            "validate-serving-kserve-io-v1beta1-inferenceservice",
            &[IsvcName::ID, ProtectedNamespaces::ID, IsvcCanary::ID],
        ),
        UpstreamPath::validating(
            "validate-serving-kserve-io-v1alpha1-inferencegraph",
            &[ProtectedNamespaces::ID, InferenceGraph::ID],
        ),
        UpstreamPath::validating("validate-nim-opendatahub-io-v1-account", &[NimAccount::ID]),
    ],
    probes: &[probe::PROBE],
    crd_defaults: &[
        CrdDefault {
            group: "dscinitialization.opendatahub.io",
            kind: "DSCInitialization",
            parent: &["spec"],
            field: "applicationsNamespace",
            json: r#""opendatahub""#,
        },
        CrdDefault {
            group: "nim.opendatahub.io",
            kind: "Account",
            parent: &["spec"],
            field: "validationRefreshRate",
            json: r#""24h""#,
        },
        CrdDefault {
            group: "nim.opendatahub.io",
            kind: "Account",
            parent: &["spec"],
            field: "nimConfigRefreshRate",
            json: r#""24h""#,
        },
    ],
};
