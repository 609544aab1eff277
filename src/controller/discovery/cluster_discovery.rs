//! The `cluster-discovery` reconciler.

mod ocm;
mod subscription;

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::time::Duration;

use admitd_core::k8s::core::SECRETS;
use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::Resource;
use admitd_webhooks::config::Config;
use admitd_webhooks::policy::builtin::discovery::discovery_config::{CONFIGS, DiscoveryConfig, Filters, NAME, Spec};
use admitd_webhooks::settings::ConfigError;
use anyhow::anyhow;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use self::ocm::{Failure, Ocm};
use self::subscription::Cluster;
use super::cluster_import::ClusterImport;
use super::clusters::{Credential, DISCOVERED, Discovered, IS_MANAGED, ManagedCluster};
use crate::controller::runtime::{
    Builtin, Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Stop, Unit, Watched,
};
use crate::kube::permission::{Permission, READ};

const API_URL: &str = "ocmBaseURL";
const AUTH_URL: &str = "authBaseURL";
const FORBIDDEN: &str = "the credential may not list the subscriptions";
/// After so many polls in a row that were forbidden, that counts as the service's answer.
const FORBIDDEN_POLLS: u32 = 3;

/// Keeps a DiscoveredCluster for each cluster that the OpenShift Cluster Manager lists for a DiscoveryConfig.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterDiscovery {
    /// The time between polls. Default: 1200.
    interval_seconds: Option<NonZeroU32>,
    #[serde(skip)]
    policy: DiscoveryConfig,
    #[serde(skip)]
    import_runs: bool,
}

impl Builtin for ClusterDiscovery {
    const ID: &str = "cluster-discovery";

    fn prepare(&mut self, config: &Config) -> Result<(), ConfigError> {
        let (_mode, policy) = config.builtin::<DiscoveryConfig>();
        self.policy = policy;
        let import = config.reconcilers.get(ClusterImport::ID);
        self.import_runs = import.is_some_and(|settings| settings["enabled"] == true);
        Ok(())
    }
}

impl Watched for Spec {
    const RESOURCE: Resource = CONFIGS;
    const ANNOTATIONS: &[&str] = &[API_URL, AUTH_URL];
}

/// A unit goes by its config's uid, so that it prunes only what that one owns.
fn unit_of(cluster: &Meta) -> Option<Unit> {
    let mut owners = cluster.owner_references.iter();
    let config = owners.find(|owner| owner.kind == CONFIGS.kind)?;
    Some(Unit::object(&cluster.namespace, &config.uid))
}

impl Reconciler for ClusterDiscovery {
    fn declare(&self) -> Declaration {
        let configs =
            Input::mapped_to(|config: &Item<Spec>| Some(Unit::object(&config.meta.namespace, &config.meta.uid)));
        Declaration::default()
            .reads(configs.counted_in(|metrics| &metrics.discovery_configs))
            .reads(Input::of::<Discovered>())
            .reads(Input::of::<ManagedCluster>())
            .needs(Permission::new(&SECRETS, READ))
            .makes(Output::new(&DISCOVERED, unit_of).unmarked(""))
            .owned_by(CONFIGS)
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let config = cx.live::<Spec>(&unit.namespace, NAME)?;
        let Some(config) = config.filter(|config| config.meta.uid == unit.name) else {
            plan.keep_the_rest();
            return Ok(());
        };
        let api_url = config.meta.annotation(API_URL);
        let auth_url = config.meta.annotation(AUTH_URL);
        // Whatever the policy's mode, the credential goes only where an admin has allowed.
        if !self.allows(api_url) || !self.allows(auth_url) {
            keep_clusters(
                config,
                "a base URL is not in allowedBaseUrls, so nothing is asked",
                plan,
            );
            return Ok(());
        }

        let secret = match cx.watched_secret(&unit.namespace, &config.credential, plan)? {
            Ok(Some(secret)) => secret,
            Ok(None) => {
                return remove_clusters(config, "the Secret does not exist", cx, plan);
            }
            Err(error) => {
                // This counts as a failed poll, and so backs off like one.
                let failure: anyhow::Result<()> = Err(anyhow!("cannot read the Secret"));
                cx.poll("clusters", config.meta.version(), self.interval(), |_| {
                    std::future::ready(failure)
                })?;
                let message = format!("cannot read the Secret: {error}; nothing is changed");
                keep_clusters(config, &message, plan);
                return Ok(());
            }
        };
        let credential = match Credential::read(secret) {
            Ok(credential) => credential,
            Err(fault) => {
                return remove_clusters(config, &format!("the Secret {fault}"), cx, plan);
            }
        };

        let versions = (config.meta.version(), secret.meta.version());
        let listed = cx.poll("clusters", versions, self.interval(), |environment| {
            let ocm = Ocm::new(environment.outside, api_url, auth_url, credential);
            list_clusters(ocm, config.filters.clone(), cx.now)
        })?;
        match &listed.result {
            Ok(Some(clusters)) => self.plan_clusters(config, &secret.meta, clusters, cx, plan)?,
            Ok(None) => remove_clusters(config, "the credential is refused", cx, plan)?,
            Err(cause) if cause == FORBIDDEN && listed.same_failures >= FORBIDDEN_POLLS => {
                remove_clusters(config, FORBIDDEN, cx, plan)?;
            }
            Err(cause) => keep_clusters(config, &format!("{cause}; nothing is changed"), plan),
        }
        Ok(())
    }
}

/// `None` if the credential is refused. That is an answer, and is not retried like an outage.
async fn list_clusters(ocm: Ocm, filters: Filters, now: Timestamp) -> anyhow::Result<Option<Vec<Cluster>>> {
    match ocm.clusters(&filters, now).await {
        Ok(clusters) => Ok(Some(clusters)),
        Err(Failure::Refused) => Ok(None),
        Err(Failure::Forbidden) => Err(anyhow!(FORBIDDEN)),
        Err(Failure::Unavailable(cause)) => Err(anyhow!(cause)),
    }
}

fn keep_clusters(config: &Item<Spec>, message: &str, plan: &mut Plan) {
    plan.warn(config.reference(), "DiscoveryFailed", message);
    plan.keep_the_rest();
}

/// Has the clusters pruned, but for those with users' settings, which no later poll could bring back.
fn remove_clusters(config: &Item<Spec>, cause: &str, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
    let namespace = &config.meta.namespace;
    let discovered = cx.partition::<Discovered>(Some(namespace))?;
    for cluster in discovered.readable.iter().filter(|cluster| cluster.has_user_settings) {
        plan.keep(DISCOVERED, namespace, &cluster.meta.name);
    }
    for cluster in &discovered.unreadable {
        plan.keep(DISCOVERED, namespace, &cluster.key.name);
    }
    let message = format!("{cause}, so the discovered clusters are removed, but for those that someone has changed");
    plan.warn(config.reference(), "CredentialUnusable", message);
    Ok(())
}

impl ClusterDiscovery {
    fn interval(&self) -> Duration {
        let seconds = self.interval_seconds.map_or(1200, NonZeroU32::get);
        Duration::from_secs(seconds.into())
    }

    fn allows(&self, base_url: Option<&str>) -> bool {
        base_url.is_none_or(|url| self.policy.allows(url))
    }

    fn plan_clusters(
        &self,
        config: &Item<Spec>,
        secret: &Meta,
        clusters: &[Cluster],
        cx: &Context,
        plan: &mut Plan,
    ) -> Result<(), Stop> {
        let namespace = &config.meta.namespace;
        let discovered = cx.partition::<Discovered>(Some(namespace))?;
        let mut by_name = HashMap::new();
        for stored in discovered.readable {
            by_name.insert(&stored.meta.name, stored);
        }
        let managed_clusters = cx.list::<ManagedCluster>("")?;
        let managed_ids: HashSet<&str> = managed_clusters.into_iter().flat_map(ManagedCluster::terms).collect();
        let credential = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "namespace": namespace,
            "name": secret.name,
            "uid": secret.uid,
        });
        for Cluster {
            id,
            spec,
            lookup_failed,
        } in clusters
        {
            // Its flag is unknown, so an apply might rename an imported cluster, or detach it.
            if let Some(unreadable) = discovered.unreadable.iter().find(|cluster| cluster.key.name == *id) {
                plan.warn_unreadable(unreadable.clone(), "it is not updated");
                plan.keep(DISCOVERED, namespace, id);
                continue;
            }
            let stored = by_name.get(id);
            let is_managed = match stored {
                // `cluster-import` must be the one to see this turn false, since that is a detach.
                Some(stored) if self.import_runs => stored.is_managed_cluster,
                _ => managed_ids.contains(id.as_str()),
            };
            let mut spec = spec.clone();
            spec["credential"] = credential.clone();
            spec[IS_MANAGED] = is_managed.into();
            if let Some(stored) = stored
                && stored.spec.import_as_managed_cluster
            {
                spec["displayName"] = stored.spec.display_name.as_str().into();
            }
            if let Some(stored) = stored.filter(|stored| *lookup_failed && !stored.api_url.is_empty()) {
                spec["apiUrl"] = stored.api_url.as_str().into();
            }
            let mut cluster = Derived::new(DISCOVERED, namespace, id, json!({"spec": spec}));
            if is_managed {
                cluster = cluster.labels([(IS_MANAGED, "true")]);
            }
            plan.want(cluster.owned_by(config.reference()));
        }
        Ok(())
    }
}
