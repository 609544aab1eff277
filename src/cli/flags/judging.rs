//! The flags of `check`, `audit` and `test`.

use std::path::PathBuf;

use admitd_webhooks::policy::Mode;
use clap::{ArgAction, Args};

use super::{ConfigFile, DEFAULT_NAMESPACE, State, namespace};
use crate::check::report::{FailOn, Format, tally};
use crate::check::{cases, offline};
use crate::config::Settings;
use crate::kube::{Cluster, Connection};

#[derive(Args)]
pub struct ServerNamespace {
    /// The namespace that admitd runs in
    #[arg(long, env = "ADMITD_SERVER_NAMESPACE", value_name = "NS", default_value = DEFAULT_NAMESPACE, value_parser = namespace)]
    pub server_namespace: String,
}

/// What `check` and `audit` share.
#[derive(Args)]
pub struct Judging {
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    pub state: State,
    #[command(flatten)]
    server_namespace: ServerNamespace,
    /// The user who writes the objects
    #[arg(long = "as", env = "ADMITD_AS", value_name = "USER", default_value = "admitd:check")]
    user: String,
    /// One of that user's groups; repeatable
    #[arg(long = "as-group", env = "ADMITD_AS_GROUP", value_name = "GROUP")]
    groups: Vec<String>,
    /// The least that makes it exit 1
    #[arg(long, env = "ADMITD_FAIL_ON", value_enum, default_value_t)]
    pub fail_on: FailOn,
    /// The format of the report
    #[arg(short, long, env = "ADMITD_OUTPUT", value_enum, default_value_t)]
    pub output: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Judging {
    /// Loads the config. The view is the cluster's, or that of `--state`.
    pub async fn options(&self, on_cluster: bool) -> anyhow::Result<offline::Options> {
        let cluster = match on_cluster {
            true => Some(Cluster::connect(&self.connection).await?),
            false => None,
        };
        let server_namespace = self.server_namespace.server_namespace.clone();
        let settings = Settings::load_for(cluster.as_ref(), self.config.config.as_deref(), &server_namespace).await?;
        Ok(offline::Options {
            namespace_selectors: settings.namespace_selectors(),
            config: settings.config,
            server_namespace,
            cluster,
            state: self.state.state.clone(),
            user: self.user.clone(),
            groups: self.groups.clone(),
        })
    }
}

#[derive(Args)]
pub struct Check {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Judge against the live cluster, which is only read
    #[arg(long, env = "ADMITD_CLUSTER", conflicts_with = "state")]
    pub cluster: bool,
    /// The namespace of objects that name none [default: default]
    #[arg(short, long, env = "ADMITD_DEFAULT_NAMESPACE", value_name = "NS", value_parser = namespace)]
    pub namespace: Option<String>,
    /// Render kustomizations with kubectl, and charts with helm. With --render=false, their files are read as they lie
    #[arg(long, env = "ADMITD_RENDER", value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value_t = true, default_missing_value = "true")]
    pub render: bool,
    /// Only warn where a verdict depends on something that check lacks. Otherwise it exits 2
    #[arg(long, env = "ADMITD_ALLOW_UNDECIDED")]
    pub allow_undecided: bool,
    /// The manifests before the change. What is only there counts as deleted; repeatable
    #[arg(long, env = "ADMITD_BASE", value_name = "PATH")]
    pub base: Vec<PathBuf>,
    /// The paths hold what `serve --record` wrote: list only the reviews whose verdict would differ
    #[arg(long, conflicts_with = "base")]
    pub changed: bool,
    #[command(flatten)]
    pub judging: Judging,
}

#[derive(Args)]
pub struct Audit {
    /// Report only the objects of this namespace
    #[arg(short, long, value_name = "NS", value_parser = namespace)]
    pub namespace: Option<String>,
    /// Run every policy and rule that is not off in this mode: enforce, warn or audit
    #[arg(long, value_parser = mode)]
    pub mode: Option<Mode>,
    /// Print only how many objects are denied and warned of
    #[arg(long, value_enum)]
    pub by: Option<tally::By>,
    #[command(flatten)]
    pub judging: Judging,
}

#[derive(Args)]
pub struct Test {
    /// Files of cases, or folders of them
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub config: ConfigFile,
    #[command(flatten)]
    pub server_namespace: ServerNamespace,
    /// The format of the report
    #[arg(short, long, env = "ADMITD_OUTPUT", value_enum, default_value_t)]
    pub output: cases::Format,
}

fn mode(text: &str) -> Result<Mode, &'static str> {
    let modes = [Mode::Enforce, Mode::Warn, Mode::Audit];
    modes
        .into_iter()
        .find(|mode| mode.as_str() == text)
        .ok_or("use enforce, warn or audit")
}
