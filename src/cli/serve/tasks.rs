//! The tasks that must run for as long as the server does.

use anyhow::{Error, Result, anyhow};
use tokio::task::JoinSet;

#[derive(Default)]
pub struct Tasks {
    running: JoinSet<Error>,
}

impl Tasks {
    pub fn spawn(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_fallible(name, async move {
            task.await;
            Ok(())
        });
    }

    pub fn spawn_fallible(&mut self, name: &'static str, task: impl Future<Output = Result<()>> + Send + 'static) {
        self.running.spawn(async move {
            let error = match task.await {
                Ok(()) => anyhow!("it ended"),
                Err(error) => error,
            };
            error.context(format!("the {name} task failed"))
        });
    }

    /// A server that is missing a part would give wrong answers, so it exits and gets restarted.
    pub async fn first_failure(&mut self) -> Error {
        match self.running.join_next().await {
            Some(Ok(error)) => error,
            Some(Err(panic)) => panic.into(),
            None => std::future::pending().await,
        }
    }
}
