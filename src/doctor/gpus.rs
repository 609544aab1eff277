//! Whether every GPU is under a quota, has a price, and has an exporter.

use std::collections::{BTreeMap, BTreeSet};

use admitd_core::k8s::text::counted;
use admitd_core::store::Reader;
use admitd_quota::api::budget::Prices;
use admitd_quota::api::cluster_gpu_quota::QuotaMode;
use admitd_quota::usage::UsageView;
use admitd_quota::workload::owner_reference::POD_KIND;
use admitd_quota::workload::registry::CountedKinds;
use admitd_webhooks::policy::Mode;

use super::finding::{Finding, first_of};
use crate::report::nodes::Node;

pub(super) fn quotas(view: UsageView, mode: Mode) -> Finding {
    const CHECK: &str = "quotas";
    let all = view.summaries();
    let broken = all
        .iter()
        .filter_map(|quota| Some(format!("{} {}", quota.id, quota.problem.as_ref()?.1)));
    let only_warning = all
        .iter()
        .filter(|quota| quota.mode == QuotaMode::Warn)
        .map(|quota| &quota.id);
    if mode != Mode::Enforce {
        Finding::problem(
            CHECK,
            format!("the policy gpu-quota is in {} mode", mode.as_str()),
            "set policies.gpu-quota.mode to enforce",
        )
    } else if all.is_empty() {
        Finding::problem(CHECK, "there is no quota", "start from `admitd print quotas --cluster`")
    } else if let Some(causes) = first_of(broken) {
        Finding::problem(CHECK, causes, "correct the quota, or the config")
    } else if let Some(names) = first_of(only_warning) {
        Finding::problem(
            CHECK,
            format!("these deny nothing: {names}"),
            "set their spec.mode to enforce",
        )
    } else {
        Finding::ok(
            CHECK,
            format!("{}, ready and enforced", counted(all.len() as u64, "quota")),
        )
    }
}

/// `view` counts every kind, and `in_force` are those that the server counts.
pub(super) fn kinds(view: UsageView, in_force: &CountedKinds) -> Finding {
    const CHECK: &str = "kinds";
    if in_force.kind(POD_KIND).is_none() {
        let message = "Pods are not counted, so a Pod that is created directly passes every quota";
        return Finding::problem(CHECK, message, "remove policies.gpu-quota.workloads from the config");
    }
    match first_of(view.other_resources().iter().map(|other| &other.resource)) {
        Some(names) => Finding::warning(
            CHECK,
            format!("Pods use devices that do not count: {names}"),
            "add those that are GPUs to policies.gpu-quota.gpuResourceNames",
        ),
        None => Finding::ok(CHECK, "Pods are counted, whatever makes them"),
    }
}

pub(super) fn coverage(view: UsageView) -> Finding {
    const CHECK: &str = "coverage";
    let mut uncovered: BTreeMap<String, u64> = BTreeMap::new();
    for (holder, _) in view
        .pods_and_claims()
        .into_iter()
        .filter(|(holder, _)| !view.usage.is_covered(&holder.namespace))
    {
        let gpus = uncovered.entry(holder.namespace).or_default();
        *gpus = gpus.saturating_add(holder.charge.gpus);
    }
    match first_of(
        uncovered
            .iter()
            .map(|(namespace, gpus)| format!("{namespace} ({})", counted(*gpus, "GPU"))),
    ) {
        Some(names) => Finding::problem(
            CHECK,
            format!("no quota covers {names}"),
            "list each in a quota's namespaces, or add a default quota",
        ),
        None if view.usage.tree().quotas().any(|quota| quota.spec.is_default) => {
            let mut others: Vec<&str> = view
                .usage
                .namespaces()
                .filter(|name| !view.usage.is_covered(name))
                .collect();
            others.sort_unstable();
            let left_out = first_of(others).map(|names| format!("; there is no limit in {names}"));
            Finding::ok(
                CHECK,
                format!("every GPU Pod is under a quota{}", left_out.unwrap_or_default()),
            )
        }
        None => Finding::warning(
            CHECK,
            "every GPU Pod is under a quota, but a namespace that no quota names has no limit",
            "add a ClusterGPUQuota with `default: true`",
        ),
    }
}

fn gpu_nodes<'a>(view: UsageView<'a>) -> impl Iterator<Item = (&'a str, &'a Node)> {
    let nodes = Reader::as_is(view.store).list::<Node>("").unwrap_or_default();
    nodes
        .into_iter()
        .filter(move |(_, node)| node.gpus(view.usage.hardware().settings).next().is_some())
}

pub(super) fn prices(view: UsageView, prices: &Prices) -> Finding {
    const CHECK: &str = "prices";
    let hardware = view.usage.hardware();
    let (mut without_model, mut unpriced) = (BTreeSet::new(), BTreeSet::new());
    for (name, node) in gpu_nodes(view) {
        for (resource, _) in node.gpus(hardware.settings) {
            let charge = hardware
                .on_node(name)
                .map(|placed| placed.charge_for(resource, 1))
                .unwrap_or_default();
            let models = || charge.models().map(|(model, _)| model.clone());
            without_model.extend(models().next().is_none().then_some(name));
            if !models().any(|model| prices.contains_key(&*model)) {
                unpriced.extend(models());
            }
        }
    }
    if let Some(nodes) = first_of(without_model) {
        let cure = "put the output of `admitd print models --cluster` into the config, with an hourlyCost for each";
        Finding::warning(CHECK, format!("the config has no model for the GPUs of {nodes}"), cure)
    } else if let Some(models) = first_of(unpriced) {
        Finding::warning(
            CHECK,
            format!("there is no price for {models}"),
            "give each an hourlyCost in policies.gpu-quota.models",
        )
    } else {
        Finding::ok(CHECK, "every GPU of the Nodes has a price")
    }
}

pub(super) fn exporters(view: UsageView) -> Finding {
    const CHECK: &str = "exporters";
    let exporters = view.exporters();
    let ignored: BTreeSet<&String> = exporters
        .iter()
        .filter(|(.., is_believed)| !is_believed)
        .map(|(namespace, ..)| namespace)
        .collect();
    if let Some(names) = first_of(ignored) {
        let message = format!("the exporters in {names} are not read, since a namespace with a quota may be a team's");
        return Finding::warning(CHECK, message, "name them in reconcilers.gpu-activity.exporters");
    }
    let served: BTreeSet<&str> = exporters.iter().map(|(_, exporter, _)| &*exporter.node).collect();
    match first_of(
        gpu_nodes(view)
            .map(|(name, _)| name)
            .filter(|name| !served.contains(name)),
    ) {
        Some(nodes) => Finding::warning(
            CHECK,
            format!("idle GPUs go unnoticed on {nodes}"),
            "run the vendor's exporter there, or name yours in reconcilers.gpu-activity.exporters",
        ),
        None => Finding::ok(CHECK, "every Node with GPUs has an exporter"),
    }
}
