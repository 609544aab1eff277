//! What the tasks of a replica are made from.

use std::path::Path;
use std::sync::Arc;

use admitd_webhooks::view::View;
use anyhow::{Context, Result, ensure};

use super::reload::{CurrentConfig, Reloader};
use crate::cli::flags::Serve;
use crate::kube::Cluster;
use crate::live::LiveView;
use crate::outside::HttpClient;
use crate::quota::status::counts::Counts;
use crate::server::Shared;
use crate::server::registration::Target;
use crate::server::tls::CaBundle;

pub struct Replica {
    pub options: Serve,
    pub namespace: String,
    /// `None` if the webhook configurations are left to someone else.
    pub target: Option<Target>,
    /// `None` with `--state`.
    pub cluster: Option<Cluster>,
    pub outside: HttpClient,
    pub config: CurrentConfig,
    pub shared: Arc<Shared>,
    pub denials: Arc<Counts>,
    pub ca_bundle: Arc<CaBundle>,
}

impl Replica {
    /// Checks the flags, connects to the cluster, and puts the first config into force.
    pub async fn new(options: Serve) -> Result<(Arc<Self>, Reloader)> {
        let namespace = options.namespace.resolve();
        let target = options.address.target(&namespace);
        let state = &options.state.state;
        ensure!(
            state.is_empty() || target.is_none(),
            "--state uses no cluster, so there is nothing to register in"
        );
        ensure!(
            !state.iter().any(|path| path == Path::new("-")),
            "--state cannot be standard input here"
        );

        let outside_ca = options.tls.outside_ca.as_deref();
        let outside = HttpClient::default().trusting(outside_ca).context("--outside-ca")?;
        let (reloader, settings) = Reloader::new(&options, &namespace)?;
        let cluster = if state.is_empty() {
            Some(Cluster::connect_without_retries(&options.connection).await?)
        } else {
            None
        };

        let config = reloader.subscribe();
        let engine = config.engine.borrow().clone();
        let live = LiveView::new(engine, View::default(), cluster.clone());
        let shared = Arc::new(Shared::new(live));
        reloader.apply(settings, &shared)?;

        let replica = Self {
            options,
            namespace,
            target,
            cluster,
            outside,
            config,
            shared,
            denials: Arc::default(),
            ca_bundle: Arc::default(),
        };
        Ok((Arc::new(replica), reloader))
    }
}
