//! The task `gpu-usage`, whose work is in `quota/meter`.

use std::sync::Arc;

use admitd_webhooks::config::Config;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use admitd_webhooks::settings::ConfigError;
use anyhow::Result;

use super::task::{LeaderTask, OnByDefault, Term};
use crate::controller::runtime::Environment;
use crate::kube::permission::Permission;
use crate::quota::meter::{self, MeterSettings, Metering};

impl LeaderTask for MeterSettings {
    const ID: &str = meter::ID;
    const ON_BY_DEFAULT: OnByDefault = OnByDefault::WhenPodsAreCounted;
    const NEEDS_USAGE: bool = true;

    /// The meter holds time that is not written yet, which a new price must not lose.
    type Memory = Option<Metering>;

    fn prepare(&mut self, config: &Config, is_on: bool) -> Result<(), ConfigError> {
        let (_, policy) = config.builtin::<GpuQuotaPolicy>();
        if is_on && !policy.counted_kinds().counts_pods() {
            let cause = r#"it meters Pods, which are not counted; set policies.gpu-quota.workloads to ["*"]"#;
            return Err(ConfigError::new("enabled", cause));
        }
        self.prices = policy.prices();
        self.check()
    }

    fn permissions(&self) -> Vec<Permission> {
        meter::permissions()
    }

    async fn run(self: Arc<Self>, term: &Term, metering: &mut Option<Metering>) -> Result<()> {
        let Environment { cluster, metrics, .. } = term.environment.clone();
        let start = || {
            Metering::new(
                cluster,
                term.live.clone(),
                metrics,
                term.month_to_date.clone(),
                term.observer.clone(),
            )
        };
        metering.get_or_insert_with(start).run(Self::clone(&self)).await;
        Ok(())
    }

    async fn hand_over(metering: &mut Option<Metering>) {
        if let Some(metering) = metering {
            metering.hand_over().await;
        }
    }
}
