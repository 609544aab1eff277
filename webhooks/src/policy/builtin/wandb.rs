//! Weights & Biases.

pub mod wandb_networking;

use self::wandb_networking::WandbNetworking;
use super::listing::Builtin;
use super::system::{CrdDefault, System, UpstreamPath};

pub(super) const SYSTEM: System = System {
    upstream_paths: &[
        UpstreamPath::mutating("mutate-apps-wandb-com-v2-weightsandbiases", &[WandbNetworking::ID]),
        UpstreamPath::validating("validate-apps-wandb-com-v2-weightsandbiases", &[WandbNetworking::ID]),
    ],
    probes: &[],
    crd_defaults: &[CrdDefault {
        group: "apps.wandb.com",
        kind: "WeightsAndBiases",
        parent: &["spec", "networking", "gatewayAPI", "gateway"],
        field: "managed",
        json: "false",
    }],
};
