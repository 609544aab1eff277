//! The flags of the commands that show a cluster's figures.

use std::net::SocketAddr;
use std::path::PathBuf;

use admitd_quota::api::month::Month;
use clap::Args;
use jiff::civil::Date;

use super::{ConfigFile, OwnNamespace, State, Style, namespace};
use crate::kube::Connection;
use crate::report::clusters::ClusterFlags;
use crate::report::usage as gpu_hours;
use crate::report::usage::By;
use crate::report::usage::period::{parse_day, parse_month};

#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    pub config: ConfigFile,
    #[command(flatten)]
    pub namespace: OwnNamespace,
    /// The format
    #[arg(short, long, env = "ADMITD_OUTPUT", value_enum, default_value_t)]
    pub output: Style,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub struct Quota {
    #[command(flatten)]
    pub config: ConfigFile,
    /// The namespace that admitd runs in [default: the Pod's, else admitd-system]
    #[arg(long, env = "ADMITD_NAMESPACE", value_name = "NS", value_parser = namespace)]
    pub server_namespace: Option<String>,
    /// Show the quotas and the workloads of this namespace, which its tenants may read
    #[arg(short, long, visible_alias = "tenant", value_name = "NS", value_parser = namespace, conflicts_with = "uncounted")]
    pub namespace: Option<String>,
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
    /// Only the use of this namespace
    #[arg(short, long, value_name = "NS", value_parser = namespace)]
    pub namespace: Option<String>,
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
    /// A name, or namespace/name
    pub pool: String,
    /// The namespace of the pool
    #[arg(short, long, value_name = "NS", default_value = "default", value_parser = namespace)]
    pub namespace: String,
    #[command(flatten)]
    pub state: State,
    #[command(flatten)]
    pub connection: Connection,
}
