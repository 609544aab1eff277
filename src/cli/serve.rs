//! `admitd serve`: starts every part, and stops them in order.

mod certificate;
mod leader;
mod reconcilers;
mod recording;
mod reload;
mod replica;
mod rule_resources;
mod tasks;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use admitd_core::store::Health;
use admitd_webhooks::view::View;
use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::certificate::start_certificate;
use self::leader::LeaderTasks;
use self::replica::Replica;
use self::tasks::Tasks;
use super::flags::{Serve, Style};
use crate::live::LiveView;
use crate::quota::ledger::{LedgerClient, LedgerWriter};
use crate::server::address::ListenAddress;
use crate::server::admission::{Admission, Observers};
use crate::server::events::DenialEvents;
use crate::server::tls::{self, Profile};
use crate::server::{Shutdown, health, serving_api};
use crate::telemetry::traces::Tracer;

/// After this long we serve with the tables that there are, and the others fail their own decisions.
const FIRST_SYNC: Duration = Duration::from_secs(30);

pub async fn run(options: Serve) -> Result<()> {
    start_logging(options.log_format);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let (replica, reloader) = Replica::new(options).await?;
    let listeners = Listeners::bind(&replica).await?;

    let mut tasks = Tasks::default();
    tasks.spawn("watch", until_a_watch_dies(replica.shared.live.clone()));
    tasks.spawn("clock", replica.shared.live.clone().keep_time());
    let profile = tls_profile(&replica).await;
    start_health(&replica, listeners.health, &profile, &mut tasks)?;
    let leader = LeaderTasks::new(&replica).await;
    start_certificate(&replica, &mut tasks)?;
    let admission = start_admission(&replica, listeners.admission, &profile, &mut tasks)?;
    start_serving_api(&replica, &profile, &mut tasks)?;
    if let Some(cluster) = replica.cluster.clone() {
        let check = rule_resources::run(cluster, replica.config.engine.clone(), replica.shared.metrics.clone());
        tasks.spawn("rule resources", check);
    }
    tasks.spawn("reload", reloader.run(replica.shared.clone()));

    let drain_seconds = tokio::select! {
        failed = run_until_failure(&replica, leader.as_ref(), &mut tasks) => return failed,
        _ = terminate.recv() => drain_seconds(&replica),
        _ = interrupt.recv() => 0,
    };
    stop(&replica, admission, leader.as_ref(), drain_seconds).await
}

fn start_logging(style: Style) {
    // Only ours: the Kubernetes client logs the bodies of answers, Secrets among them.
    let only_ours = Targets::new().with_target("admitd", tracing::Level::INFO);
    let registry = tracing_subscriber::registry().with(only_ours);
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match style {
        Style::Text => registry.with(layer).init(),
        Style::Json => registry.with(layer.json().flatten_event(true)).init(),
    }
}

struct Listeners {
    admission: TcpListener,
    health: TcpListener,
}

impl Listeners {
    async fn bind(replica: &Replica) -> Result<Self> {
        let address = |given: Option<ListenAddress>, port| {
            let address = given.unwrap_or(ListenAddress::any(port));
            match replica.cluster {
                Some(_) => address,
                None => address.or_loopback(),
            }
        };
        let admission = bind("--listen", address(replica.options.listen, 8443)).await?;
        let health = bind("--metrics-listen", address(replica.options.metrics_listen, 8080)).await?;
        info!(https = %admission.local_addr()?, metrics = %health.local_addr()?, "listening");
        Ok(Self { admission, health })
    }
}

async fn bind(flag: &str, address: ListenAddress) -> Result<TcpListener> {
    address
        .bind()
        .await
        .with_context(|| format!("cannot listen on {address} ({flag})"))
}

async fn until_a_watch_dies(live: Arc<LiveView>) {
    while !live.reflectors(|_, reflector| reflector.has_died()).contains(&true) {
        sleep(Duration::from_secs(1)).await;
    }
}

async fn tls_profile(replica: &Replica) -> Profile {
    match &replica.cluster {
        Some(cluster) => Profile::of(cluster).await,
        None => Profile::default(),
    }
}

fn start_health(replica: &Replica, listener: TcpListener, profile: &Profile, tasks: &mut Tasks) -> Result<()> {
    let shared = replica.shared.clone();
    let tls = tls::acceptor(shared.certificate.clone(), profile, None, tls::HTTP1)?;
    tasks.spawn("health", health::serve(listener, tls, shared, replica.cluster.clone()));
    Ok(())
}

/// The admission listener, while it runs.
struct AdmissionServer {
    shutdown: Shutdown,
    task: JoinHandle<()>,
    ledger: Option<LedgerClient>,
}

fn start_admission(
    replica: &Replica,
    listener: TcpListener,
    profile: &Profile,
    tasks: &mut Tasks,
) -> Result<AdmissionServer> {
    let client_ca = replica.options.tls.client_ca.as_deref();
    let tls = tls::acceptor(replica.shared.certificate.clone(), profile, client_ca, tls::HTTP1_AND_2)?;
    let ledger = start_ledger(replica, tasks);
    let options = &replica.options;
    let record = |folder| recording::start(folder, options.record_mib, replica.config.document.clone());
    let observers = Observers {
        denials: replica.denials.clone(),
        events: start_events(replica, tasks),
        recorder: options.record.as_deref().map(record).transpose()?,
        tracer: start_tracer(replica)?,
    };
    // With a client CA, the handshake has authenticated the caller. With `--state`, there is no cluster to protect.
    let needs_tokens = !options.allow_unauthenticated && client_ca.is_none() && replica.cluster.is_some();
    if needs_tokens && replica.target.is_none() {
        warn!("no call can be authenticated; give --service, --register-url, --client-ca or --allow-unauthenticated");
    }
    let admission = Admission::new(replica.shared.clone(), ledger.clone(), observers, needs_tokens)?;
    let shutdown = Shutdown::default();
    let task = tokio::spawn(admission.serve(listener, tls, shutdown.clone()));
    Ok(AdmissionServer { shutdown, task, ledger })
}

fn start_ledger(replica: &Replica, tasks: &mut Tasks) -> Option<LedgerClient> {
    let cluster = replica.cluster.clone()?;
    let shared = &replica.shared;
    let (writer, client) = LedgerWriter::new(cluster, &replica.namespace, shared.live.clone(), shared.metrics.clone());
    tasks.spawn("ledger", writer.run());
    Some(client)
}

fn start_events(replica: &Replica, tasks: &mut Tasks) -> Option<DenialEvents> {
    let (events, write) = DenialEvents::new(replica.cluster.clone()?, replica.config.events.clone());
    tasks.spawn("Events", write);
    Some(events)
}

fn start_tracer(replica: &Replica) -> Result<Option<Tracer>> {
    let Some(endpoint) = &replica.options.otlp_endpoint else {
        return Ok(None);
    };
    let tracer = Tracer::new(endpoint, replica.outside.clone(), replica.shared.metrics.clone());
    Ok(Some(tracer.context("--otlp-endpoint")?))
}

fn start_serving_api(replica: &Replica, profile: &Profile, tasks: &mut Tasks) -> Result<()> {
    let Some(cluster) = replica.cluster.clone() else {
        return Ok(());
    };
    // Its callers show tokens, not certificates.
    let tls = tls::acceptor(replica.shared.certificate.clone(), profile, None, tls::HTTP1_AND_2)?;
    let settings = replica.config.serving_api.clone();
    tasks.spawn("serving API", serving_api::run(settings, cluster, tls));
    Ok(())
}

/// Becomes ready, and returns only with an error.
async fn run_until_failure(replica: &Replica, leader: Option<&LeaderTasks>, tasks: &mut Tasks) -> Result<()> {
    let listed = replica.shared.live.until(is_listed);
    if timeout(FIRST_SYNC, listed).await.is_err() {
        warn!("some resources are still not listed; decisions that need them fail closed");
    }
    let mut ca_bundle = replica.ca_bundle.subscribe();
    ca_bundle.wait_for(|pem| !pem.is_empty()).await?;
    if let Some(leader) = leader {
        leader.start(tasks).await?;
    }
    replica.shared.ready.store(true, Ordering::Relaxed);
    info!("ready");
    Err(tasks.first_failure().await)
}

fn is_listed(view: &View) -> bool {
    let tables = view.store().tables();
    tables.iter().all(|table| *table.health() != Health::Pending)
}

fn drain_seconds(replica: &Replica) -> u16 {
    let default = if replica.cluster.is_some() { 5 } else { 0 };
    replica.options.drain_seconds.unwrap_or(default)
}

async fn stop(
    replica: &Replica,
    admission: AdmissionServer,
    leader: Option<&LeaderTasks>,
    drain_seconds: u16,
) -> Result<()> {
    info!(seconds = drain_seconds, "draining");
    let drained = Instant::now() + Duration::from_secs(drain_seconds.into());
    replica.shared.ready.store(false, Ordering::Relaxed);
    admission.shutdown.draining.cancel();
    if let Some(leader) = leader {
        leader.resign().await;
    }
    sleep_until(drained).await;

    admission.shutdown.closing.cancel();
    admission.task.await?;
    if let Some(ledger) = &admission.ledger {
        ledger.give_back_allowances().await;
    }
    if let Some(leader) = leader {
        leader.finish().await;
    }
    Ok(())
}
