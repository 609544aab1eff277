//! Putting a config into force, at the start and whenever its file changes.

use std::path::PathBuf;
use std::sync::Arc;

use admitd_webhooks::engine::Engine;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use admitd_webhooks::view::ViewSpec;
use anyhow::Result;
use serde_json::Value;
use tokio::sync::watch;
use tracing::{info, warn};

use crate::cli::flags::Serve;
use crate::config::Settings;
use crate::leader::Enabled;
use crate::live::State;
use crate::manifest::Kinds;
use crate::manifest::state::load_state;
use crate::server::Shared;
use crate::server::file_watch::FileWatch;
use crate::server::serving_api::ServingApi;

/// The config in force, for the parts that follow it.
pub struct CurrentConfig {
    pub engine: watch::Receiver<Arc<Engine>>,
    pub reconcilers: watch::Receiver<Enabled>,
    pub serving_api: watch::Receiver<Option<ServingApi>>,
    pub events: watch::Receiver<bool>,
    pub document: watch::Receiver<Arc<Value>>,
}

pub struct Reloader {
    path: Option<PathBuf>,
    file: FileWatch,
    namespace: String,
    state: Vec<PathBuf>,
    engine: watch::Sender<Arc<Engine>>,
    reconcilers: watch::Sender<Enabled>,
    serving_api: watch::Sender<Option<ServingApi>>,
    events: watch::Sender<bool>,
    document: watch::Sender<Arc<Value>>,
}

impl Reloader {
    /// Also returns the first config, whose faults stop the start.
    pub fn new(options: &Serve, namespace: &str) -> Result<(Self, Settings)> {
        let path = options.config.config.clone();
        let file = FileWatch::new(path.iter().cloned().collect());
        let settings = Settings::load(path.as_deref())?;
        let reloader = Self {
            path,
            file,
            namespace: namespace.into(),
            state: options.state.state.clone(),
            engine: watch::Sender::new(Arc::new(settings.engine(namespace))),
            reconcilers: watch::Sender::default(),
            serving_api: watch::Sender::default(),
            events: watch::Sender::default(),
            document: watch::Sender::default(),
        };
        Ok((reloader, settings))
    }

    pub fn subscribe(&self) -> CurrentConfig {
        CurrentConfig {
            engine: self.engine.subscribe(),
            reconcilers: self.reconcilers.subscribe(),
            serving_api: self.serving_api.subscribe(),
            events: self.events.subscribe(),
            document: self.document.subscribe(),
        }
    }

    /// Swaps the engine and what the view holds in one step.
    pub fn apply(&self, settings: Settings, shared: &Shared) -> Result<()> {
        let previous = self.engine.borrow().clone();
        let engine = Arc::new(settings.engine(&self.namespace).succeeding(&previous));
        let spec = view_spec(&engine, &settings);
        if self.state.is_empty() {
            shared.live.watch(engine.clone(), &spec, &shared.metrics);
        } else {
            let state = self.load_state_files(engine.clone(), &spec)?;
            *shared.live.write() = state;
        }
        self.engine.send_replace(engine);
        self.reconcilers.send_replace(settings.reconcilers);
        self.serving_api.send_replace(settings.serving_api);
        self.events.send_replace(settings.config.events);
        self.document.send_replace(settings.document);
        shared.metrics.config_valid.set(1);
        Ok(())
    }

    fn load_state_files(&self, engine: Arc<Engine>, spec: &ViewSpec) -> Result<State> {
        let (view, findings) = load_state(&self.state, spec, &mut Kinds::of(&engine), drop)?;
        for fault in findings.faults {
            warn!(fault = fault.to_string(), "cannot read a stored object");
        }
        Ok(State { engine, view })
    }

    pub async fn run(mut self, shared: Arc<Shared>) {
        let metrics = &shared.metrics;
        loop {
            self.file.changed().await;
            match tokio::task::block_in_place(|| self.reload(&shared)) {
                Ok(()) => {
                    info!("reloaded the config");
                    metrics.count_config_reload("ok");
                }
                Err(error) => {
                    warn!(error = format!("{error:#}"), "keeping the last good config");
                    metrics.config_valid.set(0);
                    metrics.count_config_reload("error");
                }
            }
        }
    }

    fn reload(&self, shared: &Shared) -> Result<()> {
        let settings = Settings::load(self.path.as_deref())?;
        self.apply(settings, shared)
    }
}

/// What the policies need in the view. The quotas' status needs usage even if `gpu-quota` is off.
fn view_spec(engine: &Engine, settings: &Settings) -> ViewSpec {
    let mut spec = engine.view_spec().clone();
    if settings.reconcilers.need_usage() {
        let (_, gpu_quota) = settings.config.builtin::<GpuQuotaPolicy>();
        spec.extend([], Some(gpu_quota.counted_kinds()));
    }
    spec
}
