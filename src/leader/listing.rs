//! A [`LeaderTask`] as a value: reading its settings, and running it as the config changes.

use std::any::Any;
use std::future::pending;
use std::sync::Arc;

use admitd_webhooks::config::Config;
use admitd_webhooks::settings::{ConfigError, decode, schema_with, take};
use anyhow::Result;
use futures::future::LocalBoxFuture;
use schemars::SchemaGenerator;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::task::{LeaderTask, OnByDefault, Term};
use crate::controller::runtime::Declaration;
use crate::kube::permission::Permission;

/// A task with its settings, whatever its type.
pub trait Configured: Any + Send + Sync {
    fn needs_usage(&self) -> bool;
    fn permissions(&self) -> Vec<Permission>;
    fn declaration(&self) -> Option<Declaration>;
}

impl<T: LeaderTask> Configured for T {
    fn needs_usage(&self) -> bool {
        T::NEEDS_USAGE
    }

    fn permissions(&self) -> Vec<Permission> {
        LeaderTask::permissions(self)
    }

    fn declaration(&self) -> Option<Declaration> {
        LeaderTask::declaration(self)
    }
}

/// The tasks that are on.
#[derive(Clone, Default)]
pub struct Enabled {
    pub tasks: Vec<Arc<dyn Configured>>,
}

impl Enabled {
    /// Whether the view must keep GPU usage for one of them.
    pub fn need_usage(&self) -> bool {
        self.tasks.iter().any(|task| task.needs_usage())
    }

    /// The settings of the task `T`, if it is on.
    pub fn get<T: LeaderTask>(&self) -> Option<Arc<T>> {
        let as_t = |task: &Arc<dyn Configured>| (task.clone() as Arc<dyn Any + Send + Sync>).downcast().ok();
        self.tasks.iter().find_map(as_t)
    }
}

type Built = Result<Arc<dyn Configured>, ConfigError>;

pub struct Listing {
    pub id: &'static str,
    pub on_by_default: OnByDefault,
    build: fn(Value, &Config, bool) -> Built,
    schema: fn(&mut SchemaGenerator, &str, Value) -> Value,
    run: for<'a> fn(&'a Term, watch::Receiver<Enabled>) -> LocalBoxFuture<'a, Result<()>>,
}

impl Listing {
    pub(super) const fn of<T: LeaderTask>() -> Self {
        Self {
            id: T::ID,
            on_by_default: T::ON_BY_DEFAULT,
            build: build::<T>,
            schema: schema_with::<T>,
            run: |term, config| Box::pin(follow::<T>(term, config)),
        }
    }

    /// The task with `settings`, as it would be if it were on.
    pub fn build(&self, settings: Value, config: &Config) -> Built {
        (self.build)(settings, config, true)
    }

    pub(super) fn if_enabled(&self, config: &Config) -> Result<Option<Arc<dyn Configured>>, ConfigError> {
        let mut settings = config.reconcilers.get(self.id).cloned().unwrap_or_default();
        let is_on = take(&mut settings, "enabled")?.unwrap_or_else(|| self.on_by_default.is_met_by(config));
        let task = (self.build)(settings, config, is_on)?;
        Ok(is_on.then_some(task))
    }

    pub(super) fn schema(&self, generator: &mut SchemaGenerator) -> Value {
        let description = format!("Whether it runs. Default: {}.", self.on_by_default.describe());
        (self.schema)(
            generator,
            "enabled",
            json!({"type": "boolean", "description": description}),
        )
    }

    /// Runs the task whenever `config` has it on. Returns once the leader resigns and the task has handed over.
    pub async fn run(&self, term: &Term, config: watch::Receiver<Enabled>) -> Result<()> {
        (self.run)(term, config).await
    }
}

fn build<T: LeaderTask>(settings: Value, config: &Config, is_on: bool) -> Built {
    let mut task: T = decode(settings, &["enabled"])?;
    task.prepare(config, is_on)?;
    Ok(Arc::new(task))
}

async fn follow<T: LeaderTask>(term: &Term, mut config: watch::Receiver<Enabled>) -> Result<()> {
    let mut memory = T::Memory::default();
    loop {
        let settings = config.borrow().get::<T>();
        let work = async {
            match &settings {
                Some(settings) => settings.clone().run(term, &mut memory).await,
                None => {
                    memory = T::Memory::default();
                    pending().await
                }
            }
        };
        tokio::select! {
            ended = work => return ended,
            changed = config.wait_for(|enabled| enabled.get::<T>() != settings) => drop(changed?),
            () = term.resigning.cancelled() => break,
        }
    }
    T::hand_over(&mut memory).await;
    Ok(())
}
