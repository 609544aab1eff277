//! The flags of each command.

mod judging;

use std::net::SocketAddr;
use std::path::PathBuf;

use admitd_core::k8s::names::is_dns_label;
use admitd_quota::api::month::Month;
use clap::{Args, Parser, Subcommand, ValueEnum};
use jiff::civil::Date;

pub use self::judging::{Audit, Check, Test};
use crate::kube::Connection;
use crate::report::clusters::ClusterFlags;
use crate::report::usage as gpu_hours;
use crate::report::usage::By;
use crate::report::usage::period::{parse_day, parse_month};
use crate::server::address::ListenAddress;
use crate::server::registration::Target;

/// An admission server for Kubernetes clusters that serve AI models.
#[derive(Parser)]
#[command(name = "admitd", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Answer the API server's admission reviews, and keep the derived resources
    Serve(Box<Serve>),
    /// Would the cluster take these manifests? Exits 1 if one is denied
    Check(Check),
    /// Judge what a cluster already holds, as if it were new. Exits 1 if something would be denied
    Audit(Audit),
    /// Run files of cases against the policies and your rules. Exits 1 if one fails
    Test(Test),
    /// Show each quota's use, reservations and largest consumers
    Quota(Quota),
    /// Report GPU-hours and their cost
    Usage(Usage),
    /// List the workloads whose GPUs are idle, the dearest first
    Idle(Idle),
    /// Show the quotas, the teams and the cost as pages on this machine
    Ui(Ui),
    /// List the ip:port endpoints of an InferencePool
    Endpoints(Endpoints),
    /// Print what is derived from the policies and the config, or serving runtimes
    #[command(subcommand)]
    Print(Print),
    /// After an uninstall, remove admitd's finalizers, Lease, ledger and Secrets
    Cleanup(Cleanup),
}

#[derive(Args, Clone)]
pub struct ConfigFile {
    /// The config file
    #[arg(long, env = "ADMITD_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Args, Clone)]
pub struct OwnNamespace {
    /// The namespace of admitd's Secret, Lease and ledger [default: the Pod's, else admitd-system]
    #[arg(long, env = "ADMITD_NAMESPACE", value_name = "NS", value_parser = namespace)]
    namespace: Option<String>,
}

pub const DEFAULT_NAMESPACE: &str = "admitd-system";
const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

impl OwnNamespace {
    pub fn resolve(&self) -> String {
        if let Some(namespace) = &self.namespace {
            return namespace.clone();
        }
        match std::fs::read_to_string(POD_NAMESPACE_FILE) {
            Ok(namespace) => namespace.trim().into(),
            Err(_) => DEFAULT_NAMESPACE.into(),
        }
    }
}

#[derive(Args, Clone)]
pub struct State {
    /// Take the cluster's objects from this file or folder, and use no cluster; repeatable
    #[arg(long, env = "ADMITD_STATE", value_name = "PATH")]
    pub state: Vec<PathBuf>,
}

/// Where the API server finds us.
#[derive(Args, Clone)]
pub struct Address {
    /// Keep the webhook configurations pointing at this Service
    #[arg(long, env = "ADMITD_SERVICE", value_name = "NAME", value_parser = namespace)]
    pub service: Option<String>,
    /// That Service's port
    #[arg(long, env = "ADMITD_SERVICE_PORT", value_name = "PORT", default_value_t = 443)]
    pub service_port: u16,
    /// Outside a cluster: create the webhook configurations, pointing at this base URL
    #[arg(long, env = "ADMITD_REGISTER_URL", value_name = "URL", value_parser = https_url, conflicts_with = "service")]
    pub register_url: Option<http::Uri>,
}

impl Address {
    /// `None` registers nothing.
    pub fn target(&self, namespace: &str) -> Option<Target> {
        match &self.service {
            Some(name) => Some(Target::Service {
                namespace: namespace.into(),
                name: name.clone(),
                port: self.service_port,
            }),
            None => self.register_url.clone().map(Target::Url),
        }
    }
}

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    pub config: ConfigFile,
    /// Keep recent reviews in this folder, for `check --changed`
    #[arg(long, env = "ADMITD_RECORD", value_name = "DIR")]
    pub record: Option<PathBuf>,
    /// The most that they may take
    #[arg(long, env = "ADMITD_RECORD_MIB", value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    pub record_mib: u16,
    /// The HTTPS address [default: :8443; with --state, 127.0.0.1:8443]
    #[arg(long, env = "ADMITD_LISTEN", value_name = "ADDR")]
    pub listen: Option<ListenAddress>,
    /// The address of /metrics, /healthz and /readyz [default: :8080; with --state, 127.0.0.1:8080]
    #[arg(long, env = "ADMITD_METRICS_LISTEN", value_name = "ADDR")]
    pub metrics_listen: Option<ListenAddress>,
    #[command(flatten)]
    pub namespace: OwnNamespace,
    #[command(flatten)]
    pub state: State,
    #[command(flatten)]
    pub address: Address,
    /// Trust whoever can reach the HTTPS port, for webhook configurations that admitd does not keep
    #[arg(long, env = "ADMITD_ALLOW_UNAUTHENTICATED")]
    pub allow_unauthenticated: bool,
    /// How long to go on serving after SIGTERM, until the API server has stopped calling [default: 5; with --state, 0]
    #[arg(long, env = "ADMITD_DRAIN_SECONDS", value_name = "N")]
    pub drain_seconds: Option<u16>,
    /// Export a span for each review to this OTLP/HTTP collector
    #[arg(long, env = "ADMITD_OTLP_ENDPOINT", value_name = "URL", value_parser = web_url)]
    pub otlp_endpoint: Option<http::Uri>,
    /// The format of the log, which goes to stderr
    #[arg(long, env = "ADMITD_LOG_FORMAT", value_enum, default_value_t)]
    pub log_format: Style,
    #[command(flatten)]
    pub tls: Tls,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "TLS")]
pub struct Tls {
    /// Serve this certificate, reloaded on change [default: self-managed]
    #[arg(long, env = "ADMITD_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "ADMITD_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// The CA for the API server to trust [default: the certificate's own chain]
    #[arg(long, env = "ADMITD_TLS_CA", value_name = "FILE", requires = "tls_cert")]
    pub tls_ca: Option<PathBuf>,
    /// The time between the steps of replacing a CA
    #[arg(long, env = "ADMITD_TLS_OVERLAP_SECONDS", value_name = "N", default_value_t = 600)]
    pub tls_overlap_seconds: u32,
    /// Require client certificates signed by this CA
    #[arg(long, env = "ADMITD_CLIENT_CA", value_name = "FILE")]
    pub client_ca: Option<PathBuf>,
    /// Trust these CAs, beside the system's, in calls to outside services and the trace collector
    #[arg(long, env = "ADMITD_OUTSIDE_CA", value_name = "FILE")]
    pub outside_ca: Option<PathBuf>,
}

#[derive(Args)]
pub struct Quota {
    #[command(flatten)]
    pub config: ConfigFile,
    #[command(flatten)]
    pub namespace: OwnNamespace,
    /// Show the quotas and the workloads of this namespace, which its tenants may read
    #[arg(short = 'n', long, value_name = "NS", value_parser = namespace, conflicts_with = "uncounted")]
    pub tenant: Option<String>,
    /// List the Pods and claims whose GPUs no quota sees
    #[arg(long)]
    pub uncounted: bool,
    /// The format
    #[arg(short, long, env = "ADMITD_OUTPUT", value_enum, default_value_t)]
    pub output: Style,
    #[command(flatten)]
    pub clusters: ClusterFlags,
}

#[derive(Args)]
pub struct Usage {
    /// A month in UTC, such as 2026-12 or last [default: this]
    #[arg(long, value_parser = parse_month, conflicts_with_all = ["from", "to"])]
    pub month: Option<Month>,
    /// The first day, such as 2026-12-01 [default: the first of the month of --to]
    #[arg(long, value_name = "DAY", value_parser = parse_day)]
    pub from: Option<Date>,
    /// The last day, which is included [default: today]
    #[arg(long, value_name = "DAY", value_parser = parse_day)]
    pub to: Option<Date>,
    /// A row for each cluster, namespace, quota, model, workload, owner, preemptible, day or label:KEY; several with commas [default: namespace]
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    pub by: Vec<By>,
    /// Price the records anew, by the models and the currency of this config file. Nothing stored changes
    #[arg(long, value_name = "CONFIG")]
    pub prices: Option<PathBuf>,
    /// The format
    #[arg(short, long, env = "ADMITD_OUTPUT", value_enum, default_value_t)]
    pub output: gpu_hours::Format,
    #[command(flatten)]
    pub clusters: ClusterFlags,
}

#[derive(Args)]
pub struct Idle {
    /// Only this namespace, which its tenants may read
    #[arg(short, long, value_name = "NS", value_parser = namespace)]
    pub namespace: Option<String>,
    /// The format
    #[arg(short, long, env = "ADMITD_OUTPUT", value_enum, default_value_t)]
    pub output: Style,
    #[command(flatten)]
    pub clusters: ClusterFlags,
}

#[derive(Args)]
pub struct Ui {
    /// Only this namespace, which its tenants may read
    #[arg(short, long, value_name = "NS", value_parser = namespace)]
    pub namespace: Option<String>,
    /// The address of the pages. Port 0 is any that is free
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0")]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub config: ConfigFile,
    #[command(flatten)]
    pub clusters: ClusterFlags,
}

#[derive(Args)]
pub struct Endpoints {
    /// namespace/name, or a name in the namespace default
    pub pool: String,
    #[command(flatten)]
    pub state: State,
    #[command(flatten)]
    pub connection: Connection,
}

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
    Models(Models),
    /// Serving runtimes for KServe, from admitd's catalogue
    Runtimes(Runtimes),
    /// Completions for a shell
    Completions {
        #[arg(default_value = "bash")]
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Models {
    /// Read the Nodes of the live cluster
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

#[derive(Args)]
pub struct Cleanup {
    /// Only take off the finalizers of odh-model-controller, whoever set them; admitd may be running
    #[arg(long, env = "ADMITD_FINALIZERS")]
    pub finalizers: bool,
    /// Only say what would be done
    #[arg(long, env = "ADMITD_DRY_RUN")]
    pub dry_run: bool,
    #[command(flatten)]
    pub namespace: OwnNamespace,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Style {
    #[default]
    Text,
    Json,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    if !is_dns_label(text) {
        return Err("use up to 63 of a-z, 0-9 and inner `-`");
    }
    Ok(text.into())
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

fn web_url(text: &str) -> Result<http::Uri, &'static str> {
    url_without_query(text, &["http", "https"]).ok_or("give an http:// or https:// URL without a query")
}

fn https_url(text: &str) -> Result<http::Uri, &'static str> {
    url_without_query(text, &["https"]).ok_or("give an https:// URL without a query")
}

fn url_without_query(text: &str, schemes: &[&str]) -> Option<http::Uri> {
    let url: http::Uri = text.parse().ok()?;
    if url.query().is_some() || !schemes.contains(&url.scheme_str()?) {
        return None;
    }
    Some(url)
}
