//! Every reconciler is a task of the leader, which runs on the controller runtime.

use std::sync::Arc;

use admitd_webhooks::config::Config;
use admitd_webhooks::settings::ConfigError;
use anyhow::Result;

use super::task::{LeaderTask, OnByDefault, Term};
use crate::controller::runtime::{self, Builtin, Declaration};
use crate::kube::permission::Permission;

impl<R: Builtin> LeaderTask for R {
    const ID: &str = <R as Builtin>::ID;
    const ON_BY_DEFAULT: OnByDefault = match R::FOLLOWS {
        Some(policy) => OnByDefault::WhenEnforced(policy),
        None => OnByDefault::Never,
    };

    type Memory = ();

    fn prepare(&mut self, config: &Config, _is_on: bool) -> Result<(), ConfigError> {
        Builtin::prepare(self, config)
    }

    fn permissions(&self) -> Vec<Permission> {
        self.declare().permissions()
    }

    fn declaration(&self) -> Option<Declaration> {
        Some(self.declare())
    }

    async fn run(self: Arc<Self>, term: &Term, (): &mut ()) -> Result<()> {
        runtime::run(<R as Builtin>::ID, self, term.environment.clone()).await
    }
}
