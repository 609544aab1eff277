//! The task `gpu-quota-gates`, whose work is in `quota/gates`.

use std::sync::Arc;

use admitd_webhooks::config::Config;
use admitd_webhooks::policy::Mode;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use admitd_webhooks::settings::ConfigError;
use anyhow::Result;

use super::task::{LeaderTask, OnByDefault, Term};
use crate::controller::runtime::Environment;
use crate::kube::permission::Permission;
use crate::quota::gates::{self, Gates};

impl LeaderTask for Gates {
    const ID: &str = gates::ID;
    /// Turning `gpu-quota` off must not leave Pods waiting for ever.
    const ON_BY_DEFAULT: OnByDefault = OnByDefault::Always;

    type Memory = ();

    fn prepare(&mut self, config: &Config, is_on: bool) -> Result<(), ConfigError> {
        let (mode, policy) = config.builtin::<GpuQuotaPolicy>();
        self.are_in_use = mode == Mode::Enforce && policy.counted_kinds().counts_pods();
        if self.are_in_use && !is_on {
            return Err(ConfigError::new(
                "enabled",
                "without it, Pods that wait for room would never start; it can be off only while gpu-quota is not enforced",
            ));
        }
        Ok(())
    }

    fn permissions(&self) -> Vec<Permission> {
        gates::removal::permissions()
    }

    async fn run(self: Arc<Self>, term: &Term, (): &mut ()) -> Result<()> {
        let Environment { cluster, metrics, .. } = &term.environment;
        self.keep(cluster, &term.live, metrics).await;
        Ok(())
    }
}
