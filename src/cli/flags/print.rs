//! The flags of `print`.

use clap::{Args, Subcommand, ValueEnum};

use super::judging::ServerNamespace;
use super::{Address, ConfigFile, OwnNamespace, State};
use crate::kube::Connection;

#[derive(Subcommand)]
pub enum Print {
    /// Each policy: its mode, what it guards, and its settings
    Policies(ConfigFile),
    /// The JSON Schema of the config file
    Schema,
    /// The two webhook configurations, without their caBundle and their tokens
    Webhooks {
        #[command(flatten)]
        config: ConfigFile,
        #[command(flatten)]
        namespace: OwnNamespace,
        #[command(flatten)]
        address: Address,
    },
    /// The ClusterRole and the Role that the config needs
    Rbac {
        #[command(flatten)]
        config: ConfigFile,
        #[command(flatten)]
        namespace: OwnNamespace,
        /// Leave out what only the self-managed certificate needs
        #[arg(long)]
        supplied_tls: bool,
        /// Print what each feature needs, as the Helm chart reads it
        #[arg(long, hide = true)]
        by_feature: bool,
    },
    /// The GPUQuota CRD
    Crd,
    /// All CRDs that admitd ships
    Crds {
        /// Leave out that of GPUQuota, which LLMKube may own
        #[arg(long)]
        without_gpuquota: bool,
    },
    /// The setting gpu-quota.models, from the Nodes' labels and capacity
    Models(Objects),
    /// A tree of ClusterGPUQuotas in warn mode, proposed from ResourceQuotas, Kueue's queues and present use
    Quotas {
        #[command(flatten)]
        config: ConfigFile,
        #[command(flatten)]
        server_namespace: ServerNamespace,
        #[command(flatten)]
        objects: Objects,
    },
    /// Serving runtimes for KServe, from admitd's catalogue
    Runtimes(Runtimes),
    /// Completions for a shell
    Completions {
        #[arg(default_value = "bash")]
        shell: clap_complete::Shell,
    },
}

/// Where a cluster's objects come from.
#[derive(Args)]
pub struct Objects {
    /// Read the live cluster
    #[arg(
        long,
        env = "ADMITD_CLUSTER",
        conflicts_with = "state",
        required_unless_present = "state"
    )]
    pub cluster: bool,
    #[command(flatten)]
    pub state: State,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub struct Runtimes {
    /// Which ones, such as vllm-cuda [default: all]
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// The kind of the objects
    // ADMITD_AS is the user of `check` and `audit`.
    #[arg(long = "as", env = "ADMITD_RUNTIME_KIND", value_enum, default_value_t)]
    pub kind: RuntimeKind,
    /// Give a runtime another image; repeatable
    #[arg(long = "image", env = "ADMITD_IMAGE", value_name = "NAME=REF", value_parser = image_override)]
    pub images: Vec<ImageOverride>,
    /// Print the Templates by name, as the Helm chart reads them
    #[arg(long, hide = true)]
    pub by_name: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
#[value(rename_all = "lower")]
pub enum RuntimeKind {
    /// An OpenShift Template, for the Open Data Hub dashboard
    Template,
    /// For one namespace
    #[default]
    ServingRuntime,
    /// For all namespaces
    ClusterServingRuntime,
}

#[derive(Clone)]
pub struct ImageOverride {
    pub runtime: String,
    pub image: String,
}

fn image_override(text: &str) -> Result<ImageOverride, &'static str> {
    let Some((runtime, image)) = text.split_once('=') else {
        return Err("give a runtime and its image, as in vllm-cuda=example.com/vllm:1");
    };
    if image.is_empty() || image.contains(char::is_whitespace) {
        return Err("give an image after the `=`, without spaces");
    }
    Ok(ImageOverride {
        runtime: runtime.into(),
        image: image.into(),
    })
}
