//! The commands, and the flags that several of them share.

mod judging;
mod print;
mod reports;
mod serve;

use std::path::PathBuf;

use admitd_core::k8s::names::is_dns_label;
use clap::{Args, Parser, Subcommand, ValueEnum};

pub use self::judging::{Audit, Check, Test};
pub use self::print::{Objects, Print, RuntimeKind, Runtimes};
pub use self::reports::{Doctor, Endpoints, Idle, Quota, Ui, Usage};
pub use self::serve::Serve;
use crate::kube::Connection;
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
    /// Does the install hold? Says what is wrong and how to cure it, and then exits 1
    Doctor(Doctor),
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
    /// Print what is derived from the config or from a cluster, or serving runtimes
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
    #[arg(short, long, env = "ADMITD_NAMESPACE", value_name = "NS", value_parser = namespace)]
    namespace: Option<String>,
}

pub const DEFAULT_NAMESPACE: &str = "admitd-system";
const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

impl OwnNamespace {
    pub fn resolve(&self) -> String {
        own_namespace(self.namespace.as_deref())
    }
}

/// The namespace that admitd runs in: the given one, else that of the Pod that this runs in, else the usual one.
pub fn own_namespace(given: Option<&str>) -> String {
    let of_pod = || Some(std::fs::read_to_string(POD_NAMESPACE_FILE).ok()?.trim().into());
    given
        .map(String::from)
        .or_else(of_pod)
        .unwrap_or(DEFAULT_NAMESPACE.into())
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
