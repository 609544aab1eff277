//! The flags of `serve`.

use std::path::PathBuf;

use clap::Args;

use super::{Address, ConfigFile, OwnNamespace, State, Style, web_url};
use crate::kube::Connection;
use crate::server::address::ListenAddress;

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
