//! The objects that import one cluster.

use admitd_core::k8s::core::SECRETS;
use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::Resource;
use admitd_core::store::{Namespace, Projection};
use serde::Deserialize;
use serde_json::{Value, json};

use super::hosted::{HCP, HCP_LABEL, prepare_hub};
use super::resources::{KLUSTERLET_CONFIGS, KLUSTERLET_CRD, KlusterletCrd, MANAGED_CLUSTERS};
use crate::controller::discovery::clusters::{Credential, DISCOVERED, Discovered, IMPORTED_AS};
use crate::controller::runtime::conditions::Conditions;
use crate::controller::runtime::{Context, Derived, Item, Plan, Stop};

/// On what an import makes: the DiscoveredCluster that it was made for.
const MADE_FOR: &str = "admitd.dev/discovered-cluster";
/// On a namespace that the hub has made: its ManagedCluster.
const CLUSTER_LABEL: &str = "cluster.open-cluster-management.io/managedCluster";
const CREATED_VIA: &str = "open-cluster-management/created-via";
const DEPLOY_MODE: &str = "import.open-cluster-management.io/klusterlet-deploy-mode";
const HOSTING_CLUSTER: &str = "import.open-cluster-management.io/hosting-cluster-name";
const IMPORT_SECRET: &str = "auto-import-secret";

pub struct Import<'a> {
    cluster: &'a Item<Discovered>,
    /// That of the ManagedCluster and of its namespace.
    name: &'a str,
    /// The value of [`MADE_FOR`].
    made_for: String,
    hub_namespace: &'a str,
}

impl<'a> Import<'a> {
    pub fn new(cluster: &'a Item<Discovered>, hub_namespace: &'a str) -> Self {
        Self {
            cluster,
            name: &cluster.spec.display_name,
            made_for: cluster.meta.key().to_string(),
            hub_namespace,
        }
    }

    /// Plans the steps in order, as far as they can go.
    pub fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        // On an outdated cluster we might bring back a ManagedCluster that was just deleted.
        if !self.is_up_to_date(cx)? {
            return Ok(());
        }
        let name = self.name;
        let is_hosted = self.cluster.spec.r#type == HCP;
        let namespace = cx.object(Namespace::RESOURCE, "", name)?;
        // Read before the ManagedCluster: if the hub has deleted the Secret, that then shows why.
        let lacks_secret = !is_hosted && cx.object(SECRETS, name, IMPORT_SECRET)?.is_none();
        let managed = cx.object(MANAGED_CLUSTERS, "", name)?;
        if managed.is_some_and(|managed| !self.made(&managed.meta)) {
            self.block(format!("ManagedCluster {name} exists, and is not this cluster's"), plan);
            return Ok(());
        }
        if namespace.is_some_and(|namespace| !self.may_use(&namespace.meta)) {
            self.block(format!("namespace {name} exists, and is not this cluster's"), plan);
            return Ok(());
        }

        if is_hosted {
            // The hub makes the namespace.
            self.plan_hosted(namespace.is_some(), cx, plan)
        } else {
            let is_imported = managed.is_some_and(|managed| is_imported(&managed.status));
            self.plan_rosa(lacks_secret && !is_imported, cx, plan)
        }
    }

    fn plan_hosted(&self, has_namespace: bool, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        if !prepare_hub(self.hub_namespace, cx, plan)? {
            return Ok(());
        }
        let annotations = [
            (CREATED_VIA, "hypershift"),
            (DEPLOY_MODE, "Hosted"),
            (HOSTING_CLUSTER, &self.cluster.meta.namespace),
        ];
        let managed = self.managed_cluster().labels([(HCP_LABEL, HCP)]);
        plan.create(managed.annotations(annotations));
        self.note_managed_cluster(plan);
        if has_klusterlet_crd(cx)? && has_namespace {
            plan.create(self.klusterlet_config());
        }
        Ok(())
    }

    fn plan_rosa(&self, needs_secret: bool, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Some(credential) = self.credential(cx, plan)? else {
            return Ok(());
        };
        let namespace = self.object(Namespace::RESOURCE, "", self.name, json!({}));
        plan.create(namespace.labels([("openshift.io/cluster-monitoring", "true")]));
        plan.create(self.managed_cluster().annotations([(CREATED_VIA, "discovery")]));
        self.note_managed_cluster(plan);
        if has_klusterlet_crd(cx)? {
            plan.create(self.klusterlet_config());
        }
        if needs_secret {
            plan.create(self.import_secret(&credential));
        }
        Ok(())
    }

    fn is_up_to_date(&self, cx: &Context) -> Result<bool, Stop> {
        let watched = &self.cluster.meta;
        let stored = cx.object(DISCOVERED, &watched.namespace, &watched.name)?;
        Ok(stored.is_some_and(|stored| stored.meta.version() == watched.version()))
    }

    /// Without a usable one, the import is blocked.
    fn credential(&self, cx: &Context, plan: &mut Plan) -> Result<Option<Credential>, Stop> {
        let name = &self.cluster.spec.credential.name;
        let Some(secret) = cx.content(SECRETS, &self.cluster.meta.namespace, name)? else {
            self.block("the Secret in spec.credential does not exist".into(), plan);
            return Ok(None);
        };
        match Credential::read(secret) {
            Ok(credential) => Ok(Some(credential)),
            Err(fault) => {
                self.block(format!("the Secret in spec.credential {fault}"), plan);
                Ok(None)
            }
        }
    }

    fn made(&self, object: &Meta) -> bool {
        object.annotation(MADE_FOR) == Some(&self.made_for)
    }

    fn may_use(&self, namespace: &Meta) -> bool {
        self.made(namespace) || namespace.label(CLUSTER_LABEL) == Some(self.name)
    }

    fn block(&self, obstacle: String, plan: &mut Plan) {
        plan.warn(self.cluster.reference(), "ImportBlocked", obstacle);
    }

    fn note_managed_cluster(&self, plan: &mut Plan) {
        if self.cluster.meta.annotation(IMPORTED_AS).is_none() {
            let patch = json!({"metadata": {"annotations": {IMPORTED_AS: self.name}}});
            plan.patch(self.cluster.reference(), patch);
        }
    }

    fn object(&self, resource: Resource, namespace: &str, name: &str, content: Value) -> Derived {
        Derived::new(resource, namespace, name, content).annotations([(MADE_FOR, &self.made_for)])
    }

    fn cluster_labels(&self) -> Value {
        json!({"name": self.name, "cloud": "auto-detect", "vendor": "auto-detect"})
    }

    fn managed_cluster(&self) -> Derived {
        let content = json!({
            "metadata": {"labels": self.cluster_labels()},
            "spec": {"hubAcceptsClient": true, "leaseDurationSeconds": 60},
        });
        self.object(MANAGED_CLUSTERS, "", self.name, content)
    }

    fn klusterlet_config(&self) -> Derived {
        let spec = json!({
            "clusterName": self.name,
            "clusterNamespace": self.name,
            "clusterLabels": self.cluster_labels(),
            "applicationManager": {"enabled": true},
            "certPolicyController": {"enabled": true},
            "policyController": {"enabled": true},
            "searchCollector": {"enabled": true},
        });
        self.object(KLUSTERLET_CONFIGS, self.name, self.name, json!({"spec": spec}))
    }

    fn import_secret(&self, credential: &Credential) -> Derived {
        let mut data = match credential {
            Credential::OfflineToken(token) => vec![("auth_method", "offline-token"), ("api_token", token)],
            Credential::ServiceAccount { id, secret } => vec![
                ("auth_method", "service-account"),
                ("client_id", id),
                ("client_secret", secret),
            ],
        };
        data.push(("cluster_id", &self.cluster.rhocm_cluster_id));
        let secret = self.object(SECRETS, self.name, IMPORT_SECRET, json!({"type": "auto-import/rosa"}));
        secret.data(data)
    }
}

fn has_klusterlet_crd(cx: &Context) -> Result<bool, Stop> {
    Ok(cx.get::<KlusterletCrd>("", KLUSTERLET_CRD)?.is_some())
}

/// Whether a ManagedCluster's status says that the hub is done with the import Secret. The hub then
/// deletes it, which can be before it sets `clusterID`.
fn is_imported(status: &Value) -> bool {
    let conditions = Conditions::deserialize(status).unwrap_or_default();
    let holds = |name| conditions.status(name) == Some("True");
    holds("ManagedClusterImportSucceeded") || holds("ManagedClusterJoined")
}
