//! Whether the API server calls admitd, and whether admitd may do its work.

use admitd_core::admission::hook::Phase;
use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::Resource;
use admitd_core::store::Projection;
use admitd_quota::api::cluster_gpu_quota::ClusterGpuQuota;
use admitd_webhooks::policy::Mode;
use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use serde::Deserialize;
use serde_json::json;

use super::finding::{Finding, first_of};
use crate::config::Settings;
use crate::kube::access::Action;
use crate::kube::{Cluster, Collection, permission};
use crate::rbac;
use crate::server::registration::{self, NAME, PAUSED, Target};

const SERVICE_ACCOUNTS: Resource = Resource::built_in("", "serviceaccounts", "ServiceAccount");
const PARALLEL_REVIEWS: usize = 16;

/// A webhook configuration of either phase.
#[derive(Deserialize)]
struct Configuration {
    #[serde(default)]
    metadata: Meta,
    #[serde(default)]
    webhooks: Vec<Webhook>,
}

#[derive(PartialEq, Deserialize)]
struct Webhook {
    name: String,
}

pub(super) async fn registration(cluster: &Cluster, settings: &Settings, namespace: &str) -> Result<Finding> {
    const CHECK: &str = "registration";
    let look_at_server = format!("see why no replica is ready: kubectl -n {namespace} logs deployment/admitd");
    let engine = settings.engine(namespace);
    for phase in [Phase::Mutate, Phase::Validate] {
        let resource = registration::resource(phase);
        let stored = cluster.get_as::<Configuration>(&Collection::of(&resource), NAME).await;
        let Some(stored) = stored.with_context(|| format!("cannot read {resource}"))? else {
            return Ok(Finding::problem(
                CHECK,
                format!("there is no {} {NAME}", resource.kind),
                "install the chart",
            ));
        };
        if stored.metadata.annotation(PAUSED) == Some("true") {
            let cure = format!("run kubectl annotate {} {NAME} {PAUSED}-", resource.plural);
            return Ok(Finding::problem(
                CHECK,
                format!("the {} is paused", resource.kind),
                cure,
            ));
        }
        let wanted =
            Configuration::deserialize(Target::usual(namespace).configuration(engine.entries(), phase, "", None))?;
        let missing = wanted
            .webhooks
            .iter()
            .filter(|webhook| !stored.webhooks.contains(webhook));
        if let Some(names) = first_of(missing.map(|webhook| &webhook.name)) {
            return Ok(Finding::problem(
                CHECK,
                format!("the {} lacks {names}", resource.kind),
                look_at_server,
            ));
        }
    }
    if !settings
        .config
        .policies
        .iter()
        .any(|policy| &*policy.id == "gpu-quota-spec" && policy.mode == Mode::Enforce)
    {
        return Ok(Finding::ok(CHECK, "the webhooks are registered"));
    }

    // Only admitd refuses a quota that is its own parent.
    let (resource, name) = (ClusterGpuQuota::RESOURCE, "admitd-doctor");
    let probe = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": {"name": name}, "spec": {"parent": name}});
    Ok(match cluster.dry_run(&Collection::of(&resource), &probe).await {
        Err(error) if error.is_denial() => Finding::ok(CHECK, "the API server calls admitd, and gets its answer"),
        Err(error) if error.is_forbidden() => Finding::warning(
            CHECK,
            "the webhooks are registered, but were not tried",
            "run this as someone who may create ClusterGPUQuotas",
        ),
        Err(error) if error.is_not_found() => {
            Finding::problem(CHECK, "the CRDs are missing", "apply `admitd print crds`")
        }
        // The API server's message would show the entry's token.
        Err(_) => Finding::problem(CHECK, "the API server gets no answer from admitd", look_at_server),
        Ok(()) => Finding::problem(CHECK, "a dry run that admitd must deny was admitted", look_at_server),
    })
}

pub(super) async fn rights(cluster: &Cluster, settings: &Settings, namespace: &str) -> Result<Finding> {
    const CHECK: &str = "rights";
    let accounts = Collection::of(&SERVICE_ACCOUNTS).within(namespace);
    if cluster
        .get(&accounts, NAME)
        .await
        .context("cannot read admitd's ServiceAccount")?
        .is_none()
    {
        let message = format!("they were not checked, since there is no ServiceAccount {namespace}/{NAME}");
        return Ok(Finding::warning(
            CHECK,
            message,
            "compare your own RBAC with `admitd print rbac`",
        ));
    }
    let user = UserInfo {
        username: Some(format!("system:serviceaccount:{namespace}:{NAME}")),
        groups: Some(vec![
            "system:authenticated".into(),
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{namespace}"),
        ]),
        ..UserInfo::default()
    };
    // A server that may not keep its own certificate never registers, which the first check shows.
    let needed = permission::attributes(&rbac::needed(settings, true), namespace);
    let unless_allowed = async |action: &ResourceAttributes| {
        let is_allowed = cluster.allows(user.clone(), Action::Described(action)).await?;
        let parts = [&action.resource, &action.subresource]
            .into_iter()
            .flatten()
            .map(String::as_str);
        let described = format!(
            "{} {}",
            action.verb.as_deref().unwrap_or_default(),
            parts.collect::<Vec<_>>().join("/")
        );
        anyhow::Ok((!is_allowed).then_some(described))
    };
    let outcomes = stream::iter(&needed).map(unless_allowed).buffered(PARALLEL_REVIEWS);
    let outcomes: Vec<_> = outcomes
        .try_collect()
        .await
        .context("cannot create SubjectAccessReviews")?;
    Ok(match first_of(outcomes.into_iter().flatten()) {
        Some(lacking) => Finding::problem(
            CHECK,
            format!("admitd may not {lacking}"),
            "upgrade the chart, or apply `admitd print rbac`",
        ),
        None => Finding::ok(CHECK, "admitd may do all that its config needs"),
    })
}
