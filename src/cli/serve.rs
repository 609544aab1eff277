//! `admitd serve`: starts every part, and stops them in order.

mod leader;
mod reload;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use admitd_certs::Rotation;
use admitd_webhooks::view::{Health, View};
use anyhow::{Context, Result, anyhow, ensure};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::leader::LeaderTasks;
use self::reload::Reloader;
use super::flags::{Serve, Style};
use crate::kube::Cluster;
use crate::kube::live_view::LiveView;
use crate::outside::HttpClient;
use crate::quota::ledger::LedgerWriter;
use crate::quota::status::Denials;
use crate::server::registration::Target;
use crate::server::tls::{self, CaBundle, Profile, Supplied};
use crate::server::{Admission, Shared, Shutdown, serve_admission, serve_health, serving_api};
use crate::telemetry::metrics::Metrics;
use crate::telemetry::traces::Tracer;

/// After this long we serve with the tables that there are, and the others fail their own decisions.
const FIRST_SYNC: Duration = Duration::from_secs(30);

/// Tasks that must run for as long as the server does.
#[derive(Default)]
struct Tasks(JoinSet<anyhow::Error>);

impl Tasks {
    fn spawn(&mut self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_fallible(name, futures::FutureExt::map(task, Ok));
    }

    fn spawn_fallible(&mut self, name: &'static str, task: impl Future<Output = Result<()>> + Send + 'static) {
        self.0.spawn(async move {
            task.await
                .err()
                .unwrap_or_else(|| anyhow!("it ended"))
                .context(format!("the {name} task failed"))
        });
    }

    /// A server that is missing a part would give wrong answers, so it exits and gets restarted.
    async fn failure(&mut self) -> anyhow::Error {
        match self.0.join_next().await {
            Some(ended) => ended.unwrap_or_else(Into::into),
            None => std::future::pending().await,
        }
    }
}

pub async fn run(options: Serve) -> Result<()> {
    start_logging(options.log_format);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (namespace, is_offline) = (options.namespace.resolve(), !options.state.state.is_empty());
    let target = options.address.target(&namespace);
    ensure!(
        !is_offline || target.is_none(),
        "--state uses no cluster, so there is nothing to register in"
    );
    ensure!(
        !options.state.state.iter().any(|path| path == Path::new("-")),
        "--state cannot be standard input here"
    );

    let outside = HttpClient::default()
        .trusting(options.tls.outside_ca.as_deref())
        .context("--outside-ca")?;
    let (mut reloader, settings) = Reloader::new(&options, &namespace)?;
    let cluster = if is_offline {
        None
    } else {
        Some(Cluster::connect(&options.connection).await?)
    };
    let current = reloader.subscribe();
    let live = Arc::new(LiveView::new(
        current.engine.borrow().clone(),
        View::default(),
        cluster.clone(),
    ));
    let (metrics, ready) = (Arc::new(Metrics::new()), AtomicBool::new(false));
    let shared = Arc::new(Shared {
        live,
        metrics,
        certificate: Arc::default(),
        ready,
    });
    reloader.adopt(settings, &shared)?;

    let host = if is_offline {
        Ipv4Addr::LOCALHOST
    } else {
        Ipv4Addr::UNSPECIFIED
    };
    let listener = bind("--listen", options.listen.unwrap_or((host, 8443).into())).await?;
    let health = bind(
        "--metrics-listen",
        options.metrics_listen.unwrap_or((host, 8080).into()),
    )
    .await?;
    info!(https = %listener.local_addr()?, metrics = %health.local_addr()?, "listening");
    let mut tasks = Tasks::default();
    tasks.spawn("health", serve_health(health, shared.clone()));
    tasks.spawn("watch", until_a_watch_dies(shared.live.clone()));

    let (denials, trust) = (Arc::new(Denials::default()), Arc::new(CaBundle::default()));
    let (mut ledger_client, mut leader_tasks, mut profile) = (None, None, Profile::default());
    if let Some(cluster) = &cluster {
        let (writer, client) =
            LedgerWriter::new(cluster.clone(), &namespace, shared.live.clone(), shared.metrics.clone());
        tasks.spawn("ledger", writer.run());
        let own_tasks = LeaderTasks::new(&options, cluster, &namespace, &shared, &denials, &outside).await;
        (ledger_client, leader_tasks, profile) = (Some(client), Some(own_tasks), Profile::of(cluster).await);
    }
    let host_name = target.clone().unwrap_or_else(|| Target::usual(&namespace)).host();
    start_certificate(
        &options,
        cluster.clone().map(|cluster| (cluster, namespace)),
        host_name,
        &shared,
        &trust,
        &mut tasks,
    )?;
    let tls = tls::server_config(shared.certificate.clone(), &profile, options.tls.client_ca.as_deref())?;
    let tracer = options.otlp_endpoint.as_ref().map(|endpoint| {
        let (tracer, export) = Tracer::new(endpoint, outside, shared.metrics.clone());
        tasks.spawn("trace", export);
        tracer
    });
    let (admission, shutdown) = (
        Arc::new(Admission::new(shared.clone(), ledger_client, denials, tracer)),
        Shutdown::default(),
    );
    let server = tokio::spawn(serve_admission(
        listener,
        Arc::new(tls).into(),
        admission,
        shutdown.clone(),
    ));
    if let Some(cluster) = cluster {
        // Its callers show tokens, not certificates.
        let tls = Arc::new(tls::server_config(shared.certificate.clone(), &profile, None)?);
        tasks.spawn(
            "serving API",
            serving_api::run(current.serving_api.clone(), cluster, tls.into()),
        );
    }
    tasks.spawn("reload", reloader.run(shared.clone()));

    let life = async {
        await_view_and_certificate(&shared.live, trust.bundle.subscribe()).await;
        if let Some(leader_tasks) = &mut leader_tasks {
            leader_tasks.start(target, trust, current, &mut tasks).await?;
        }
        shared.ready.store(true, Ordering::Relaxed);
        info!("ready");
        Err(tasks.failure().await)
    };
    let drain = tokio::select! {
        failed = life => return failed,
        _ = terminate.recv() => options.drain_seconds.unwrap_or(if is_offline { 0 } else { 5 }),
        _ = interrupt.recv() => 0,
    };

    info!(seconds = drain, "draining");
    shared.ready.store(false, Ordering::Relaxed);
    shutdown.draining.cancel();
    tokio::join!(sleep(Duration::from_secs(drain.into())), async {
        if let Some(leader_tasks) = &leader_tasks {
            leader_tasks.resign().await;
        }
    });
    shutdown.closing.cancel();
    server.await?;
    if let Some(leader_tasks) = &leader_tasks {
        leader_tasks.finish().await;
    }
    Ok(())
}

fn start_logging(style: Style) {
    // Only ours: the Kubernetes client logs the bodies of answers, Secrets among them.
    let registry = tracing_subscriber::registry().with(Targets::new().with_target("admitd", tracing::Level::INFO));
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match style {
        Style::Text => registry.with(layer).init(),
        Style::Json => registry.with(layer.json().flatten_event(true)).init(),
    }
}

async fn bind(flag: &str, address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address} ({flag})"))
}

fn start_certificate(
    options: &Serve,
    home: Option<(Cluster, String)>,
    host_name: String,
    shared: &Arc<Shared>,
    trust: &Arc<CaBundle>,
    tasks: &mut Tasks,
) -> Result<()> {
    let overlap = Duration::from_secs(options.tls.tls_overlap_seconds.into());
    let mut rotation = Rotation {
        names: vec![host_name],
        overlap: overlap.try_into()?,
    };
    match (options.tls.tls_cert.as_ref().zip(options.tls.tls_key.as_ref()), home) {
        (Some((certificate, key)), _) => {
            let supplied = Supplied::new(certificate, key, options.tls.tls_ca.as_deref(), overlap);
            tasks.spawn("certificate", supplied.start(shared.clone(), trust.clone())?);
        }
        (None, Some((cluster, namespace))) => {
            tasks.spawn(
                "certificate",
                tls::keep_secret(cluster, namespace, rotation, shared.clone(), trust.clone()),
            );
        }
        (None, None) => {
            rotation
                .names
                .extend(["localhost", "127.0.0.1", "::1"].map(String::from));
            let material = rotation.start(jiff::Timestamp::now())?;
            shared.certificate.install(&material.leaf)?;
            trust.bundle.send_replace(material.authorities.certificate);
        }
    }
    Ok(())
}

async fn await_view_and_certificate(live: &LiveView, mut bundle: watch::Receiver<String>) {
    let listed = live.until(|view| {
        view.store()
            .tables()
            .iter()
            .all(|table| *table.health() != Health::Pending)
    });
    if timeout(FIRST_SYNC, listed).await.is_err() {
        warn!("some resources are still not listed; decisions that need them fail closed");
    }
    let _ = bundle.wait_for(|bundle| !bundle.is_empty()).await;
}

async fn until_a_watch_dies(live: Arc<LiveView>) {
    while !live.reflectors(|_, reflector| reflector.has_died()).contains(&true) {
        sleep(Duration::from_secs(1)).await;
    }
}
