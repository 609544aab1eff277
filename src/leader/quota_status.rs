//! The task `gpu-quota-status`, whose work is in `quota/status`.

use std::sync::Arc;

use anyhow::Result;

use super::task::{LeaderTask, OnByDefault, Term};
use crate::controller::runtime::Environment;
use crate::kube::permission::Permission;
use crate::quota::status::{self, QuotaStatus};

impl LeaderTask for QuotaStatus {
    const ID: &str = status::ID;
    const ON_BY_DEFAULT: OnByDefault = OnByDefault::WhenQuotasAreOn;
    const NEEDS_USAGE: bool = true;

    type Memory = ();

    fn permissions(&self) -> Vec<Permission> {
        status::permissions()
    }

    async fn run(self: Arc<Self>, term: &Term, (): &mut ()) -> Result<()> {
        let Environment { cluster, metrics, .. } = &term.environment;
        self.keep(cluster, &term.live, metrics, &term.month_to_date).await;
        Ok(())
    }
}
