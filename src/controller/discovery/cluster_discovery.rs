//! The `cluster-discovery` reconciler.

mod ocm;
mod subscription;

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;
use std::time::Duration;

use admitd_webhooks::config::Config;
use admitd_webhooks::k8s::core::SECRETS;
use admitd_webhooks::k8s::object::Meta;
use admitd_webhooks::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::discovery::discovery_config::{CONFIGS, DiscoveryConfig, NAME, Spec};
use admitd_webhooks::policy::settings::ConfigError;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use self::ocm::{Failure, Ocm};
use self::subscription::Cluster;
use super::cluster_import::ClusterImport;
use super::clusters::{Credential, DISCOVERED, Discovered, IS_MANAGED, ManagedCluster};
use crate::controller::Builtin;
use crate::controller::runtime::{
    Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Stop, Unit, Watched,
};
use crate::kube::permission::{Permission, READ};

/// Keeps a DiscoveredCluster for each cluster that the OpenShift Cluster Manager lists for a DiscoveryConfig.
#[derive(Debug, Default, Deserialize, JsonSchema)]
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
        self.policy = config.builtin().1;
        self.import_runs = config
            .reconcilers
            .get(ClusterImport::ID)
            .is_some_and(|settings| settings["enabled"] == true);
        Ok(())
    }
}

impl Watched for Spec {
    const RESOURCE: Resource = CONFIGS;
}

impl Reconciler for ClusterDiscovery {
    /// A unit goes by its config's uid, so that it prunes only what that one owns.
    fn declare(&self) -> Declaration {
        let unit_of = |cluster: &Meta| {
            let owner = cluster
                .owner_references
                .iter()
                .find(|owner| owner.kind == CONFIGS.kind)?;
            Some(Unit::object(&cluster.namespace, &owner.uid))
        };
        let configs =
            Input::raising(|config: &Item<Spec>| Some(Unit::object(&config.meta.namespace, &config.meta.uid)));
        Declaration::default()
            .reads(configs.counted_in(|metrics| &metrics.discovery_configs))
            .reads(Input::of::<Discovered>())
            .reads(Input::of::<ManagedCluster>())
            .needs(Permission::new(&SECRETS, READ))
            .makes(Output::new(&DISCOVERED, unit_of).unmarked(""))
            .owned_by(CONFIGS)
    }

    fn plan(
        &self,
        Unit {
            namespace, name: uid, ..
        }: &Unit,
        cx: &Context,
        plan: &mut Plan,
    ) -> Result<(), Stop> {
        let Some(config) = cx
            .live::<Spec>(namespace, NAME)?
            .filter(|config| config.meta.uid == *uid)
        else {
            plan.keep_the_rest();
            return Ok(());
        };
        let [api, auth] = ["ocmBaseURL", "authBaseURL"].map(|key| config.meta.annotation(key));
        // Whatever the policy's mode, the credential goes only where an admin has allowed.
        if !api.into_iter().chain(auth).all(|base| self.policy.allows(base)) {
            plan.warn(
                config.reference(),
                "DiscoveryFailed",
                "a base URL is not in allowedBaseUrls, so nothing is asked",
            );
            plan.keep_the_rest();
            return Ok(());
        }
        let interval = Duration::from_secs(self.interval_seconds.map_or(1200, NonZeroU32::get).into());
        let secret = match cx.followed_secret(namespace, &config.credential, plan)? {
            Ok(secret) => secret,
            Err(error) => {
                // This counts as a failed poll, and so backs off like one.
                let failure = Err::<(), _>(anyhow::anyhow!("cannot read the Secret"));
                cx.poll("clusters", config.meta.version(), interval, |_| {
                    std::future::ready(failure)
                })?;
                let message = format!("cannot read the Secret: {error}; nothing is changed");
                plan.warn(config.reference(), "DiscoveryFailed", message);
                plan.keep_the_rest();
                return Ok(());
            }
        };
        let (credential, secret) = match (Credential::read(secret), secret) {
            (Ok(credential), Some(secret)) => (credential, &secret.meta),
            (unusable, _) => {
                let fault = unusable.err().unwrap_or_default();
                plan.warn(
                    config.reference(),
                    "CredentialUnusable",
                    format!("the Secret {fault}, so the discovered clusters are removed"),
                );
                return Ok(());
            }
        };

        let listed = cx.poll(
            "clusters",
            (config.meta.version(), secret.version()),
            interval,
            |environment| {
                let (ocm, filters, now) = (
                    Ocm::new(environment.outside, api, auth, credential),
                    config.filters.clone(),
                    cx.now,
                );
                async move {
                    match ocm.clusters(&filters, now).await {
                        Ok(clusters) => Ok(Some(clusters)),
                        Err(Failure::Refused) => Ok(None),
                        Err(Failure::Unavailable(cause)) => Err(anyhow::anyhow!(cause)),
                    }
                }
            },
        )?;
        match &listed.result {
            Ok(Some(clusters)) => return self.plan_clusters(config, secret, clusters, cx, plan),
            Ok(None) => {
                plan.warn(
                    config.reference(),
                    "CredentialUnusable",
                    "the credential is refused, so the discovered clusters are removed",
                );
            }
            Err(cause) => {
                plan.warn(
                    config.reference(),
                    "DiscoveryFailed",
                    format!("{cause}; nothing is changed"),
                );
                plan.keep_the_rest();
            }
        }
        Ok(())
    }
}

impl ClusterDiscovery {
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
        let stored: HashMap<_, _> = discovered
            .readable
            .into_iter()
            .map(|stored| (&stored.meta.name, stored))
            .collect();
        let managed: HashSet<&str> = cx
            .list::<ManagedCluster>("")?
            .into_iter()
            .flat_map(ManagedCluster::terms)
            .collect();
        let credential = json!({"apiVersion": "v1", "kind": "Secret", "namespace": namespace, "name": secret.name, "uid": secret.uid});
        for Cluster { id, spec } in clusters {
            // Its flag is unknown, so an apply might rename an imported cluster, or detach it.
            if let Some(unreadable) = discovered.unreadable.iter().find(|cluster| cluster.key.name == *id) {
                plan.warn_unreadable(unreadable.clone(), "it is not updated");
                plan.keep(DISCOVERED, namespace, id);
                continue;
            }
            let (mut spec, stored) = (spec.clone(), stored.get(id));
            // `cluster-import` must be the one to see this turn false, since that is a detach.
            let is_managed = stored
                .filter(|_| self.import_runs)
                .map_or(managed.contains(id.as_str()), |stored| stored.is_managed_cluster);
            (spec["credential"], spec[IS_MANAGED]) = (credential.clone(), is_managed.into());
            if let Some(flagged) = stored.filter(|stored| stored.spec.import_as_managed_cluster) {
                spec["displayName"] = flagged.spec.display_name.as_str().into();
            }
            let cluster = Derived::new(DISCOVERED, namespace, id, json!({"spec": spec}))
                .labels(is_managed.then_some((IS_MANAGED, "true")));
            plan.want(cluster.owned_by(config.reference()));
        }
        Ok(())
    }
}
