//! The `cluster-import` reconciler. It only ever creates: an import is undone on the hub, not here.

use std::time::Duration;

use admitd_webhooks::k8s::core::SECRETS;
use admitd_webhooks::k8s::json::{push, slot};
use admitd_webhooks::k8s::object::Meta;
use admitd_webhooks::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::discovery::cluster_import::{DETACHED, is_detached};
use admitd_webhooks::view::{Namespace, Projection};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::clusters::{Credential, DISCOVERED, Discovered, IS_MANAGED, ManagedCluster};
use crate::controller::Builtin;
use crate::controller::runtime::conditions::Conditions;
use crate::controller::runtime::{
    Context, Declaration, Derived, Input, Item, Plan, Reconciler, Reference, Stop, Unit, Watched,
};
use crate::kube::permission::Permission;
use crate::kube::{CRDS, Change};

const CLUSTER: &str = "cluster.open-cluster-management.io";
const ADDON: &str = "addon.open-cluster-management.io";
const MANAGED: Resource = ManagedCluster::RESOURCE;
const SET_BINDINGS: Resource = Resource::custom(
    CLUSTER,
    "managedclustersetbindings",
    "ManagedClusterSetBinding",
    &["v1beta2"],
);
const PLACEMENTS: Resource = Resource::custom(CLUSTER, "placements", "Placement", &["v1beta1"]);
const ADDON_CONFIGS: Resource =
    Resource::custom(ADDON, "addondeploymentconfigs", "AddOnDeploymentConfig", &["v1alpha1"]);
const ADDONS: Resource = Resource::custom(
    ADDON,
    "clustermanagementaddons",
    "ClusterManagementAddOn",
    &["v1alpha1"],
)
.cluster_scoped();
const KLUSTERLET_CONFIGS: Resource = Resource::custom(
    "agent.open-cluster-management.io",
    "klusterletaddonconfigs",
    "KlusterletAddonConfig",
    &["v1"],
);
const KLUSTERLET_CRD: &str = "klusterletaddonconfigs.agent.open-cluster-management.io";

const HCP: &str = "MultiClusterEngineHCP";
const HCP_LABEL: &str = "hypershift.open-cluster-management.io/discovery-type";
const CREATED_VIA: &str = "open-cluster-management/created-via";
/// On what an import makes: the DiscoveredCluster that it was made for.
const MADE_FOR: &str = "admitd.dev/discovered-cluster";
/// On a flagged DiscoveredCluster: its ManagedCluster, so that we notice when that has gone, even
/// if it never joined or we were down at the time.
const IMPORTED_AS: &str = "admitd.dev/managed-cluster";
const IMPORT_SECRET: &str = "auto-import-secret";
/// What an import waits for is not all watched.
const RECHECK: Duration = Duration::from_secs(15);

/// Imports flagged DiscoveredClusters into the hub, and notes when they are managed or detached.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterImport {
    /// Where the Placement for hosted control planes goes. Default: admitd's namespace.
    hub_namespace: String,
}

impl Builtin for ClusterImport {
    const ID: &str = "cluster-import";
}

#[derive(Default, Deserialize)]
struct KlusterletCrd;

impl Watched for KlusterletCrd {
    const RESOURCE: Resource = CRDS;
    const METADATA_ONLY: bool = true;
}

impl Reconciler for ClusterImport {
    fn declare(&self) -> Declaration {
        let made = [
            Namespace::RESOURCE,
            SECRETS,
            MANAGED,
            SET_BINDINGS,
            PLACEMENTS,
            ADDON_CONFIGS,
            KLUSTERLET_CONFIGS,
        ];
        let sets = Resource::built_in(CLUSTER, "managedclustersets", "ManagedClusterSet");
        let registrations = Resource::built_in(
            "register.open-cluster-management.io",
            "managedclusters",
            "ManagedCluster",
        );
        (made
            .iter()
            .map(|resource| Permission::new(resource, &["get", "create"]))
            .fold(Declaration::default(), Declaration::needs))
        .reads(Input::each::<Discovered>())
        .reads(Input::of::<ManagedCluster>())
        .reads(Input::of::<KlusterletCrd>().named(KLUSTERLET_CRD))
        .needs(Permission::new(&DISCOVERED, &["patch"]))
        .needs(Permission::new(&ADDONS, &["get", "patch"]))
        // The hub's own webhooks ask for these.
        .needs(Permission::new(&registrations, &["update"]).on_subresource("accept"))
        .needs(Permission::new(&sets, &["create"]).on_subresource("bind"))
        .needs(Permission::new(&sets, &["create"]).on_subresource("join"))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Some(cluster) = cx.get::<Discovered>(&unit.namespace, &unit.name)? else {
            return Ok(());
        };
        let (meta, spec) = (&cluster.meta, &cluster.spec);
        let mut related = cx.indexed::<ManagedCluster>(&spec.name, None)?;
        let is_managed = !related.is_empty();
        related.extend(
            cx.get("", &spec.display_name)?
                .into_iter()
                .chain(cx.get("", &meta.name)?),
        );

        let noted = meta.annotation(IMPORTED_AS);
        let has_vanished = match noted {
            // The watch may not show one that we have just made.
            Some(name) if cx.get::<ManagedCluster>("", name)?.is_none() => cx.object(MANAGED, "", name)?.is_none(),
            _ => false,
        };
        let is_lost =
            has_vanished || related.iter().any(|own| !own.is_live()) || (cluster.is_managed_cluster && !is_managed);
        let detaches = spec.import_as_managed_cluster && is_lost;
        let is_flagged = spec.import_as_managed_cluster && !detaches;
        let to_note = noted
            .or(related.first().map(|own| own.meta.name.as_str()))
            .filter(|_| is_flagged);

        let label = is_managed.then_some("true");
        if detaches || (cluster.is_managed_cluster, meta.label(IS_MANAGED), noted) != (is_managed, label, to_note) {
            let mut patch = json!({"metadata": {"labels": {IS_MANAGED: label}, "annotations": {IMPORTED_AS: to_note}}, "spec": {IS_MANAGED: is_managed}});
            if detaches {
                patch["metadata"]["annotations"][DETACHED] = "true".into();
                patch["spec"]["importAsManagedCluster"] = false.into();
            }
            plan.edit(cluster, "", Change::Merge, patch);
        } else if is_flagged
            && !is_managed
            && !is_detached(meta)
            && cluster.is_live()
            && spec.faults(&meta.namespace).next().is_none()
        {
            plan.again_after(RECHECK);
            if let Err(obstacle) = self.import(cluster, cx, plan)? {
                plan.warn(cluster.reference(), "ImportBlocked", obstacle);
            }
        }
        Ok(())
    }
}

/// Whether a ManagedCluster's status says that the hub is done with the import Secret. The hub then
/// deletes it, which can be before it sets `clusterID`.
fn is_imported(status: &Value) -> bool {
    let conditions = Conditions::deserialize(status).unwrap_or_default();
    ["ManagedClusterImportSucceeded", "ManagedClusterJoined"]
        .iter()
        .any(|name| conditions.status(name) == Some("True"))
}

impl ClusterImport {
    /// Plans the steps in order, as far as they can go. The inner error says why there are none.
    fn import(&self, cluster: &Item<Discovered>, cx: &Context, plan: &mut Plan) -> Result<Result<(), String>, Stop> {
        let (name, key) = (cluster.spec.display_name.as_str(), cluster.meta.key().to_string());
        let meta_of = |resource, namespace: &str, name: &str| {
            cx.object(resource, namespace, name).map(|found| Some(&found?.meta))
        };
        // On an outdated cluster we might bring back a ManagedCluster that was just deleted.
        if meta_of(DISCOVERED, &cluster.meta.namespace, &cluster.meta.name)?
            .is_none_or(|live| live.version() != cluster.meta.version())
        {
            return Ok(Ok(()));
        }
        let is_ours = |meta: &Meta| meta.annotation(MADE_FOR) == Some(&key);
        let is_the_hubs = |meta: &Meta| meta.label("cluster.open-cluster-management.io/managedCluster") == Some(name);
        let namespace = meta_of(Namespace::RESOURCE, "", name)?;
        let is_hosted = cluster.spec.r#type == HCP;
        // Read before the ManagedCluster: if the hub has deleted the Secret, that then shows why.
        let lacks_secret = !is_hosted && meta_of(SECRETS, name, IMPORT_SECRET)?.is_none();
        let stored_cluster = cx.object(MANAGED, "", name)?;
        let needs_secret = lacks_secret && !stored_cluster.is_some_and(|stored| is_imported(&stored.status));
        if stored_cluster.is_some_and(|stored| !is_ours(&stored.meta)) {
            return Ok(Err(format!("ManagedCluster {name} exists, and is not this cluster's")));
        }
        if namespace.is_some_and(|namespace| !is_ours(namespace) && !is_the_hubs(namespace)) {
            return Ok(Err(format!("namespace {name} exists, and is not this cluster's")));
        }

        let make = |resource, namespace, name, content| {
            Derived::new(resource, namespace, name, content).annotations([(MADE_FOR, &key)])
        };
        let labels = json!({"name": name, "cloud": "auto-detect", "vendor": "auto-detect"});
        let managed = make(
            MANAGED,
            "",
            name,
            json!({"metadata": {"labels": labels}, "spec": {"hubAcceptsClient": true, "leaseDurationSeconds": 60}}),
        );
        let mut import_secret = None;
        if is_hosted {
            if !self.prepare_hub(cx, plan)? {
                return Ok(Ok(()));
            }
            plan.create(managed.labels([(HCP_LABEL, HCP)]).annotations([
                (CREATED_VIA, "hypershift"),
                ("import.open-cluster-management.io/klusterlet-deploy-mode", "Hosted"),
                (
                    "import.open-cluster-management.io/hosting-cluster-name",
                    &cluster.meta.namespace,
                ),
            ]));
        } else {
            let stored = cx.content(SECRETS, &cluster.meta.namespace, &cluster.spec.credential.name)?;
            let login = match Credential::read(stored) {
                Ok(Credential::OfflineToken(token)) => {
                    vec![("auth_method", "offline-token".into()), ("api_token", token)]
                }
                Ok(Credential::ServiceAccount { id, secret }) => {
                    vec![
                        ("auth_method", "service-account".into()),
                        ("client_id", id),
                        ("client_secret", secret),
                    ]
                }
                Err(fault) => return Ok(Err(format!("the Secret in spec.credential {fault}"))),
            };
            let data = login
                .into_iter()
                .chain([("cluster_id", cluster.rhocm_cluster_id.clone())]);
            if needs_secret {
                import_secret =
                    Some(make(SECRETS, name, IMPORT_SECRET, json!({"type": "auto-import/rosa"})).data(data));
            }
            plan.create(
                make(Namespace::RESOURCE, "", name, json!({})).labels([("openshift.io/cluster-monitoring", "true")]),
            );
            plan.create(managed.annotations([(CREATED_VIA, "discovery")]));
        }
        if cluster.meta.annotation(IMPORTED_AS).is_none() {
            plan.patch(
                cluster.reference(),
                json!({"metadata": {"annotations": {IMPORTED_AS: name}}}),
            );
        }
        // For a hosted control plane, the hub makes the namespace.
        if cx.get::<KlusterletCrd>("", KLUSTERLET_CRD)?.is_some() && (namespace.is_some() || !is_hosted) {
            let mut spec = json!({"clusterName": name, "clusterNamespace": name, "clusterLabels": labels});
            for part in [
                "applicationManager",
                "certPolicyController",
                "policyController",
                "searchCollector",
            ] {
                spec[part] = json!({"enabled": true});
            }
            plan.create(make(KLUSTERLET_CONFIGS, name, name, json!({"spec": spec})));
        }
        import_secret.into_iter().for_each(|secret| plan.create(secret));
        Ok(Ok(()))
    }

    /// Places the hub's add-ons on hosted control planes. False while one of them is missing.
    fn prepare_hub(&self, cx: &Context, plan: &mut Plan) -> Result<bool, Stop> {
        let hub = if self.hub_namespace.is_empty() {
            cx.own_namespace()
        } else {
            &self.hub_namespace
        };
        let selector = json!({"matchExpressions": [{"key": HCP_LABEL, "operator": "In", "values": [HCP]}]});
        let placement = json!({
            "decisionStrategy": {"groupStrategy": {"clustersPerDecisionGroup": "100%"}},
            "predicates": [{"requiredClusterSelector": {"labelSelector": selector}}],
        });
        for (resource, name, spec) in [
            (SET_BINDINGS, "default", json!({"clusterSet": "default"})),
            (PLACEMENTS, "default", placement),
            (
                ADDON_CONFIGS,
                "addon-ns-config",
                json!({"agentInstallNamespace": "open-cluster-management-discovered-hcp"}),
            ),
        ] {
            plan.create(Derived::new(resource, hub, name, json!({"spec": spec})));
        }
        for name in ["cluster-proxy", "managed-serviceaccount", "work-manager"] {
            let Some(addon) = cx.object(ADDONS, "", name)? else {
                return Ok(false);
            };
            let mut strategy = addon.spec["installStrategy"].clone();
            *slot(&mut strategy, &["type"]) = "Placements".into();
            let is_ours = |listed: &Value| listed["name"] == "default" && listed["namespace"] == hub;
            if !strategy["placements"]
                .as_array()
                .is_some_and(|listed| listed.iter().any(is_ours))
            {
                let config = json!({"group": ADDON, "resource": ADDON_CONFIGS.plural, "name": "addon-ns-config", "namespace": hub});
                push(
                    &mut strategy,
                    &["placements"],
                    json!({"name": "default", "namespace": hub, "configs": [config]}),
                );
            }
            if strategy != addon.spec["installStrategy"] {
                let patch = json!({"metadata": {"resourceVersion": addon.meta.resource_version}, "spec": {"installStrategy": strategy}});
                plan.patch(Reference::to(ADDONS, &addon.meta), patch);
            }
        }
        Ok(true)
    }
}
