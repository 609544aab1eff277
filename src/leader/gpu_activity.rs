//! The task `gpu-activity`, whose work is in `quota/activity`.

use std::sync::Arc;

use admitd_webhooks::config::Config;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use admitd_webhooks::settings::{ConfigError, decode};
use anyhow::Result;

use super::task::{LeaderTask, OnByDefault, Term};
use crate::controller::runtime::Environment;
use crate::kube::permission::Permission;
use crate::quota::activity::{self, Activity};
use crate::quota::meter::{self, MeterSettings};

impl LeaderTask for Activity {
    const ID: &str = activity::ID;
    const ON_BY_DEFAULT: OnByDefault = OnByDefault::WhenPodsAreCounted;

    type Memory = ();

    fn prepare(&mut self, config: &Config, _is_on: bool) -> Result<(), ConfigError> {
        // The meter reports what is wrong with its own settings.
        let of_meter = config.reconcilers.get(meter::ID).cloned().unwrap_or_default();
        let mut of_meter: MeterSettings = decode(of_meter, &["enabled"]).unwrap_or_default();
        of_meter.prices = config.builtin::<GpuQuotaPolicy>().1.prices();
        self.billing = of_meter.billing();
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
