//! Putting a config into force, at the start and whenever its file changes.

use std::path::PathBuf;
use std::sync::Arc;

use admitd_webhooks::engine::Engine;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuota;
use anyhow::Result;
use tokio::sync::watch;
use tracing::{info, warn};

use crate::check::manifest::Kinds;
use crate::check::offline::load_state;
use crate::cli::flags::Serve;
use crate::config::Settings;
use crate::controller::Enabled;
use crate::kube::live_view::State;
use crate::server::Shared;
use crate::server::file_watch::FileWatch;
use crate::server::serving_api::ServingApi;

/// The config in force, for the parts that follow it.
#[derive(Clone)]
pub struct Current {
    pub engine: watch::Receiver<Arc<Engine>>,
    pub reconcilers: watch::Receiver<Enabled>,
    pub serving_api: watch::Receiver<Option<ServingApi>>,
}

pub struct Reloader {
    path: Option<PathBuf>,
    file: FileWatch,
    namespace: String,
    state: Vec<PathBuf>,
    engine: watch::Sender<Arc<Engine>>,
    reconcilers: watch::Sender<Enabled>,
    serving_api: watch::Sender<Option<ServingApi>>,
}

impl Reloader {
    /// Also returns the first config, whose faults stop the start.
    pub fn new(options: &Serve, namespace: &str) -> Result<(Self, Settings)> {
        let path = options.config.config.clone();
        let file = FileWatch::new(path.iter().cloned().collect());
        let settings = Settings::load(path.as_deref())?;
        let (engine, reconcilers) = (
            watch::Sender::new(Arc::new(settings.engine(namespace))),
            watch::Sender::default(),
        );
        Ok((
            Self {
                path,
                file,
                namespace: namespace.into(),
                state: options.state.state.clone(),
                engine,
                reconcilers,
                serving_api: watch::Sender::default(),
            },
            settings,
        ))
    }

    pub fn subscribe(&self) -> Current {
        Current {
            engine: self.engine.subscribe(),
            reconcilers: self.reconcilers.subscribe(),
            serving_api: self.serving_api.subscribe(),
        }
    }

    /// Swaps the engine and what the view holds in one step.
    pub fn adopt(&mut self, settings: Settings, shared: &Shared) -> Result<()> {
        let engine = Arc::new(settings.engine(&self.namespace).succeeding(&self.engine.borrow()));
        let mut spec = engine.view_spec().clone();
        spec.extend(
            [],
            settings
                .reconcilers
                .quota_status
                .map(|_| settings.config.builtin::<GpuQuota>().1.charge_settings()),
        );
        if self.state.is_empty() {
            shared.live.watch(engine.clone(), &spec, &shared.metrics);
        } else {
            let (view, unreadable) = load_state(&self.state, &spec, &mut Kinds::of(&engine), drop)?;
            unreadable
                .iter()
                .for_each(|fault| warn!(fault = fault.to_string(), "cannot read a stored object"));
            *shared.live.write() = State {
                engine: engine.clone(),
                view,
            };
        }
        self.engine.send_replace(engine);
        self.reconcilers.send_replace(settings.reconcilers);
        self.serving_api.send_replace(settings.serving_api);
        shared.metrics.config_valid.set(1);
        Ok(())
    }

    pub async fn run(mut self, shared: Arc<Shared>) {
        loop {
            self.file.changed().await;
            let adopted = tokio::task::block_in_place(|| self.adopt(Settings::load(self.path.as_deref())?, &shared));
            let result = match adopted {
                Ok(()) => {
                    info!("reloaded the config");
                    "ok"
                }
                Err(error) => {
                    warn!(error = format!("{error:#}"), "keeping the last good config");
                    shared.metrics.config_valid.set(0);
                    "error"
                }
            };
            shared.metrics.config_reloads.get_or_create(&[("result", result)]).inc();
        }
    }
}
