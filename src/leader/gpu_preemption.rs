//! The task `gpu-preemption`, whose work is in `quota/preemption`.

use std::sync::Arc;

use admitd_webhooks::config::Config;
use admitd_webhooks::settings::ConfigError;
use anyhow::Result;

use super::task::{LeaderTask, OnByDefault, Term};
use crate::controller::runtime::Environment;
use crate::kube::permission::Permission;
use crate::quota::preemption::{self, Preemption};

impl LeaderTask for Preemption {
    const ID: &str = preemption::ID;
    const ON_BY_DEFAULT: OnByDefault = OnByDefault::WhenPodsAreCounted;

    type Memory = ();

    fn prepare(&mut self, _config: &Config, _is_on: bool) -> Result<(), ConfigError> {
        self.check()
    }

    fn permissions(&self) -> Vec<Permission> {
        self.permissions()
    }

    async fn run(self: Arc<Self>, term: &Term, (): &mut ()) -> Result<()> {
        let Environment { cluster, metrics, .. } = &term.environment;
        self.keep(cluster, &term.live, metrics).await;
        Ok(())
    }
}
