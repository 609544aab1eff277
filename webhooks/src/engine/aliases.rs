//! The webhook paths of the operators that admitd replaces, so that their registrations can be
//! pointed here as they are.

use crate::admission::hook::Phase;

pub struct Alias {
    pub path: &'static str,
    /// `None` is all that apply, users' rules included.
    pub policies: Option<&'static [&'static str]>,
}

impl Alias {
    pub fn phase(&self) -> Phase {
        if self.path.starts_with("mutate") {
            Phase::Mutate
        } else {
            Phase::Validate
        }
    }
}

const fn alias(path: &'static str, policies: &'static [&'static str]) -> Alias {
    Alias {
        path,
        policies: Some(policies),
    }
}

const INJECTION: &[&str] = &["connections", "hardware-profile"];

pub const ALL: &[Alias] = &[
    alias("mutate--v1-pod", &["ray-tls"]),
    alias("mutate-serving-kserve-io-v1beta1-inferenceservice", INJECTION),
    alias("mutate-serving-kserve-io-v1alpha1-llminferenceservice", INJECTION),
    alias("mutate-serving-kserve-io-v1alpha2-llminferenceservice", INJECTION),
    alias("mutate-serving-kserve-io-v1alpha1-inferencegraph", &[]),
    alias(
        "validate-serving-kserve-io-v1beta1-inferenceservice",
        &["isvc-name", "protected-namespaces", "isvc-canary"],
    ),
    alias(
        "validate-serving-kserve-io-v1alpha1-inferencegraph",
        &["protected-namespaces", "inference-graph"],
    ),
    alias("validate-nim-opendatahub-io-v1-account", &["nim-account"]),
    alias(
        "validate-inference-llmkube-dev-v1alpha1-inferenceservice-quota",
        &["gpu-sharing", "gpu-quota"],
    ),
    alias("mutate-apps-wandb-com-v2-weightsandbiases", &["wandb-networking"]),
    alias("validate-apps-wandb-com-v2-weightsandbiases", &["wandb-networking"]),
    Alias {
        path: "validate-discovery-open-cluster-management-io-v1-discoveredcluster",
        policies: None,
    },
];
