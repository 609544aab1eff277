//! Finding the cluster, as kubectl or a Pod does.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};

/// Which cluster.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: in-cluster, else as kubectl finds it]
    #[arg(long, env = "ADMITD_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, env = "ADMITD_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
}

impl Connection {
    pub(super) async fn client_config(&self) -> Result<kube::Config> {
        let mut config = self.load().await?;
        // `Pool` and its callers decide on retries.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        Ok(config)
    }

    async fn load(&self) -> Result<kube::Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        if let Some(path) = &self.kubeconfig {
            let file = Kubeconfig::read_from(path).with_context(|| format!("cannot read {}", path.display()))?;
            return Ok(kube::Config::from_custom_kubeconfig(file, &options).await?);
        }
        if self.context.is_none()
            && let Ok(config) = kube::Config::incluster()
        {
            return Ok(config);
        }
        let found = kube::Config::from_kubeconfig(&options).await;
        found.context("no cluster is configured; give --kubeconfig, or --state to work from files")
    }
}
