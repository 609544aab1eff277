//! A delete whose grace period would let a Pod keep GPUs: uncounted, or after they are asked back.

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::core::NODES;
use admitd_core::k8s::resource::Key;
use admitd_core::store::Undecided;
use admitd_quota::meter::has_gpus;
use admitd_quota::usage::Usage;
use admitd_quota::workload::kind::WorkloadKind;
use admitd_quota::workload::kinds::pod::LivePod;
use admitd_quota::workload::kinds::pod::stopping::MAX_SECONDS_UNSEEN;
use serde::Deserialize;

use crate::policy::Context;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeleteOptions {
    grace_period_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Eviction {
    delete_options: DeleteOptions,
}

/// The denial of a DELETE of a Pod.
pub(super) fn of_delete(cx: &Context, pods: &WorkloadKind, usage: &Usage) -> Result<Option<Violation>, Undecided> {
    let options = cx
        .request
        .options
        .and_then(|options| serde_json::from_str(options.get()).ok());
    violation(
        cx,
        pods.source.project(cx.object)?.downcast_ref(),
        options.unwrap_or_default(),
        usage,
    )
}

/// The denial of an Eviction, which deletes its Pod without passing the webhooks on DELETE.
pub(super) fn of_eviction(cx: &Context, pods: &WorkloadKind, usage: &Usage) -> Result<Option<Violation>, Undecided> {
    let pod = cx.read.current_row(pods.source, &cx.key())?.and_then(|row| row.typed());
    violation(cx, pod, cx.object.decode::<Eviction>()?.delete_options, usage)
}

/// Any shorter grace period is denied, and not only 0: the API server would forget the first one, and a third delete
/// could then not be told from one after the usual 30 s.
fn violation(
    cx: &Context,
    pod: Option<&LivePod>,
    options: DeleteOptions,
    usage: &Usage,
) -> Result<Option<Violation>, Undecided> {
    let longest = usage
        .counted()
        .gpu_settings
        .max_grace_seconds
        .filter(|_| pod.is_some_and(|pod| pod.marks.is_preemptible));
    if let Some(longest) = longest.filter(|longest| options.grace_period_seconds > Some((*longest).into())) {
        let message =
            format!("the Pod is preemptible, so it must stop within {longest} s; give a shorter grace period");
        return Ok(Some(Violation::new("grace-period", "gracePeriodSeconds", message)));
    }
    let Some(
        pod @ LivePod {
            node: Some(node),
            stopping: Some(stopping),
            ..
        },
    ) = pod
    else {
        return Ok(None);
    };
    let (hardware, seconds_left) = (usage.hardware(), stopping.seconds_left(usage.now()));
    let is_shortened = options
        .grace_period_seconds
        .is_some_and(|seconds| seconds < stopping.grace_seconds);
    let is_running = pod.is_live(usage.now(), hardware.nodes) && pod.is_on_ready_node(hardware.nodes);
    if !is_shortened || !is_running || seconds_left <= MAX_SECONDS_UNSEEN {
        return Ok(None);
    }
    if !has_gpus(&cx.request.name, pod, usage.pod_charges(cx.namespace, cx.read)) || is_node_or_administrator(cx, node)?
    {
        return Ok(None);
    }
    let message = format!(
        "the kubelet keeps to the Pod's first grace period, so its containers could use their GPUs uncounted for {seconds_left} s more; \
         end their processes, wait, or ask an admin"
    );
    Ok(Some(Violation::new("forced-delete", "gracePeriodSeconds", message)))
}

/// An administrator is whoever may delete the Node, which would remove its Pods just the same.
fn is_node_or_administrator(cx: &Context, node: &str) -> Result<bool, Undecided> {
    let user = &cx.request.user_info;
    if user.username.strip_prefix("system:node:") == Some(node)
        || user.groups.iter().any(|group| group == "system:masters")
    {
        return Ok(true);
    }
    Ok(cx.read.user_may("delete", &NODES, &Key::new("", node))? == Some(true))
}
