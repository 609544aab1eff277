//! Telling an idle workload's team, and turning the workload off. Nothing is ever deleted.

use admitd_core::k8s::json::slot;
use admitd_core::k8s::object::Meta;
use admitd_core::k8s::text::counted;
use admitd_quota::activity::rules::{Notices, Overdue, Step};
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::warn;

use crate::kube::permission::Permission;
use crate::kube::{ApiResult, Cluster, event};
use crate::live::LiveView;
use crate::quota::target::Target;
use crate::telemetry::metrics::Metrics;

/// The annotation that says when and why a workload was stopped, and how to start it again.
const STOPPED: &str = "admitd.dev/stopped";

pub(super) type Steps = Vec<(Overdue, Step)>;

pub fn permissions_to_stop() -> Vec<Permission> {
    let counted = GpuQuotaPolicy::default().counted_kinds();
    let with_switch = counted.kinds().iter().filter(|kind| kind.switch.is_some());
    with_switch
        .map(|kind| Permission::new(kind.source.resource, &["patch"]))
        .collect()
}

pub(super) async fn take(
    mut steps: Steps,
    notices: &mut Notices,
    cluster: &Cluster,
    live: &LiveView,
    metrics: &Metrics,
) {
    // A round may end before all are taken, and those that keep failing must not use it up each time.
    fastrand::shuffle(&mut steps);
    for (overdue, step) in steps {
        let target = live
            .read()
            .view
            .usage_view()
            .and_then(|view| Target::of(&overdue.namespace, &overdue.workload, view));
        let Some(target) = target else { continue };
        let outcome = match step {
            Step::Notify => tell(&target, "Idle", &notice(&overdue, &target), cluster).await,
            Step::Stop => stop(&overdue, &target, cluster).await,
        };
        let result = if outcome.is_ok() { "ok" } else { "error" };
        metrics
            .reconcile_passes
            .get_or_create(&[("reconciler", super::ID), ("result", result)])
            .inc();
        match outcome {
            Ok(()) if step == Step::Notify => notices.give(overdue, Timestamp::now()),
            Err(error) if !error.is_conflict() => {
                warn!(
                    kind = target.kind.name,
                    object = target.key.to_string(),
                    error = error.message,
                    "cannot act on an idle workload"
                );
            }
            _ => {}
        }
    }
}

async fn tell(target: &Target, reason: &str, message: &str, cluster: &Cluster) -> ApiResult<()> {
    event::create(
        cluster,
        &target.key.namespace,
        event::warning(target.reference(), "admitd", reason, message),
    )
    .await
}

fn idleness(overdue: &Overdue) -> String {
    format!(
        "has left {} idle since {:.0}",
        counted(overdue.gpus, "GPU"),
        overdue.idle_since
    )
}

fn notice(overdue: &Overdue, target: &Target) -> String {
    let what_follows = match overdue.notice {
        Some(length) => format!("stops it in {length:#} unless it gets busy"),
        None => "asks that it be stopped if it is no longer needed".into(),
    };
    let kind = target.kind.source.resource.kind;
    format!(
        "{kind} {} {}; the quota {} {what_follows}",
        target.key.name,
        idleness(overdue),
        overdue.quota
    )
}

async fn stop(overdue: &Overdue, target: &Target, cluster: &Cluster) -> ApiResult<()> {
    #[derive(Deserialize)]
    struct Stored {
        metadata: Meta,
        #[serde(default)]
        spec: Value,
    }

    let stored = cluster.get_as::<Stored>(&target.collection(), &target.key.name).await?;
    let (Some(Stored { metadata, spec }), Some(switch)) = (stored, target.kind.switch) else {
        return Ok(());
    };
    // Its Pods may take a round or two to go, or its owner may have been quicker.
    if is_off(&switch.off(), &metadata, &spec) {
        return Ok(());
    }

    let mut restart = switch.on(spec["replicas"].as_u64().unwrap_or(1));
    *slot(&mut restart, &["metadata", "annotations", STOPPED]) = Value::Null;
    let note = format!(
        "{:.0} by admitd for the quota {}: it {}. To start it again: kubectl patch {} {} -n {} --type=merge -p '{restart}'",
        Timestamp::now(),
        overdue.quota,
        idleness(overdue),
        target.kind.name,
        target.key.name,
        target.key.namespace
    );
    let mut patch = switch.off();
    json_patch::merge(&mut patch, &json!({"metadata": {"annotations": {STOPPED: note}}}));
    target.merge(patch, cluster).await?;
    tell(target, "StoppedIdle", &format!("Stopped at {note}"), cluster).await
}

/// Whether the patch `off` would change nothing.
fn is_off(off: &Value, metadata: &Meta, spec: &Value) -> bool {
    let stored = json!({"metadata": {"annotations": metadata.annotations}, "spec": spec});
    let mut patched = stored.clone();
    json_patch::merge(&mut patched, off);
    patched == stored
}
