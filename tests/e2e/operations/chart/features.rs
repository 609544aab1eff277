//! Has every feature do its work once, so that a missing permission shows.

use admitd_testkit::objects::*;
use admitd_testkit::{Api, ControlPlane, Mock, crds, free_port};
use serde_json::{Value, json};

use crate::reconcilers::gateways::gateway;
use crate::reconcilers::{discovery, model_registry, nim};

pub fn try_the_defaults(plane: &ControlPlane, suffix: &str) {
    plane.create(&isvc("team", "7b")).denied("[isvc-name]");
    plane
        .create(&isvc("kube-system", "chat"))
        .denied("[protected-namespaces]");
    plane
        .create(&discovered_cluster("team", "lab", "OCP"))
        .denied("[cluster-import]");
    let pod = plane.create(&ray_pod("team", &format!("ray-{suffix}"))).ok();
    assert_eq!(pod["spec"]["initContainers"][0]["image"], "busybox:1.37");
    plane
        .patch_at(&pod, "status", json!({"status": {"podIP": format!("10.0.0.{suffix}")}}))
        .ok();
    plane.until(&named("v1", "Secret", "team", "ray-tls"), |secret| {
        secret["data"][format!("10.0.0.{suffix}")].is_string()
    });
    plane
        .create(&secret("team", suffix, json!({})).annotated("opendatahub.io/connection-type-protocol", "s3"))
        .ok();
    plane
        .create(&isvc("team", &format!("s{suffix}")).annotated("opendatahub.io/connections", suffix))
        .ok();
    plane.until_there(&named("v1", "ServiceAccount", "team", &format!("{suffix}-sa")));
    let bound = json!({"dual-pods.llm-d.ai/requester": "r", "dual-pods.llm-d.ai/server-port": "9", "dual-pods.llm-d.ai/vllm-config": r#"{"annotations":{"isc-name":"q"}}"#});
    let labels = json!({"dual-pods.llm-d.ai/launcher-config-name": "l", "dual-pods.llm-d.ai/sleeping": "false"});
    let launcher = plane
        .create(
            &admitd_testkit::objects::pod("team", suffix)
                .with(json!({"metadata": {"labels": labels, "annotations": bound}})),
        )
        .ok();
    plane.until(&launcher, |pod| {
        pod["metadata"]["labels"]["inference-server-config"] == "q"
    });
}

/// Has each reconciler of KServe and W&B write.
pub fn try_the_derived_resources(plane: &ControlPlane) {
    let metric = json!({"external": {"metric": {"backend": "prometheus"}}});
    let chat = isvc("team", "chat")
        .labelled("networking.kserve.io/visibility", "exposed")
        .annotated("security.opendatahub.io/enable-auth", "true");
    let install = named("apps.wandb.com/v2", "WeightsAndBiases", "team", "wb");
    let ports = json!({"ports": [{"port": 80}]});
    let [install, ..] = plane.create_all([
        &install.with_spec(json!({"wandb": {"hostname": "a.example.com"}, "networking": {"mode": "ingress", "ingress": {"ingressClassName": "c"}}})),
        &config_map("team", "openshift-service-ca.crt", json!({"service-ca.crt": "A"})),
        &secret("team", "c", json!({})).labelled("opendatahub.io/managed", "true").labelled("opendatahub.io/dashboard", "true"),
        &runtime("team", "r").with_spec(json!({"annotations": {"prometheus.io/port": "80"}})),
        &chat.with_spec(json!({"predictor": {"model": {"runtime": "r"}, "autoScaling": {"metrics": [metric]}}})),
        &named("v1", "Service", "team", "chat-predictor").labelled("serving.kserve.io/inferenceservice", "chat").with_spec(ports.clone()),
    ]);
    let owner = json!({"apiVersion": install["apiVersion"], "kind": install["kind"], "name": "wb", "uid": install["metadata"]["uid"]});
    plane
        .create(
            &named("apps.wandb.com/v2", "Application", "team", "api")
                .with(json!({"metadata": {"ownerReferences": [owner]}, "spec": {"serviceTemplate": ports}})),
        )
        .ok();
    let rbac = "rbac.authorization.k8s.io/v1";
    plane.until_there(&named("v1", "ConfigMap", "team", "odh-kserve-custom-ca-bundle"));
    plane.until_there(&named("v1", "Secret", "team", "storage-config"));
    plane.until_there(&named("route.openshift.io/v1", "Route", "team", "chat"));
    plane.until_there(&named(
        "monitoring.coreos.com/v1",
        "ServiceMonitor",
        "team",
        "chat-metrics",
    ));
    plane.until_there(&named("v1", "ServiceAccount", "team", "puller"));
    plane.until_there(&named(rbac, "RoleBinding", "team", "prometheus-ns-access"));
    plane.until_there(&named(rbac, "ClusterRoleBinding", "", "team-default-auth-delegator"));
    plane.until_there(&named(rbac, "RoleBinding", "team", "inference-prometheus-auth"));
    plane.until_there(&named(
        "keda.sh/v1alpha1",
        "TriggerAuthentication",
        "team",
        "inference-prometheus-auth",
    ));
    plane.until_there(&named("networking.k8s.io/v1", "Ingress", "team", "wb"));
    plane.until_there(&named("v1", "Service", "team", "api"));
    plane.delete(&chat).ok();
    plane.until_gone(&chat);
}

/// What the rest of the platform talks to.
pub struct Surroundings {
    ocm: Mock<discovery::Ocm>,
    ngc: Mock<Option<u16>>,
    registry: Mock<model_registry::Registry>,
    serving_api: String,
}

impl Surroundings {
    pub fn start() -> Self {
        let ocm = Mock::start(discovery::Ocm::default(), discovery::ocm);
        ocm.with(|state| state.items = vec![discovery::subscription(0, "ROSA")]);
        Self {
            ocm,
            ngc: Mock::start(None, nim::ngc),
            registry: Mock::start(Default::default(), model_registry::registry),
            serving_api: format!("127.0.0.1:{}", free_port()),
        }
    }

    /// The chart's values that point at them.
    pub fn values(&self) -> Value {
        json!({"config": {
            "policies": {"discovery-config": {"allowedBaseUrls": [format!("{}/base", self.ocm.url)]}},
            "reconcilers": {"nim": nim::settings(&self.ngc), "model-registry": {"allowedOrigins": [self.registry.url]}},
            "servingApi": {"listen": self.serving_api},
        }})
    }

    pub fn try_the_cluster_import(&self, plane: &ControlPlane) {
        let addons = ["cluster-proxy", "managed-serviceaccount", "work-manager"].map(|name| {
            named(
                "addon.open-cluster-management.io/v1alpha1",
                "ClusterManagementAddOn",
                "",
                name,
            )
        });
        plane.create_all(addons.each_ref());
        let hosted = discovered_cluster("team", "hosted", "MultiClusterEngineHCP");
        plane.create_all([&discovery::login(), &discovery::config(&self.ocm), &hosted]);
        let found = plane.until(&discovered_cluster("team", "id-0", "ROSA"), |found| {
            found["status"].is_object()
        });
        plane
            .patch(&found, json!({"spec": {"importAsManagedCluster": true}}))
            .ok();
        plane.until_there(&named("v1", "Secret", "c0-example-com", "auto-import-secret"));
        plane.until_there(&named(
            "cluster.open-cluster-management.io/v1",
            "ManagedCluster",
            "",
            "hosted",
        ));
        self.ocm.with(|state| state.items.clear());
        let poke = json!({}).annotated("poke", "1");
        plane.patch(&discovery::config(&self.ocm), poke).ok();
        plane.until_gone(&found);
    }

    pub fn try_the_platform(&self, plane: &ControlPlane) {
        plane.install_crd(&crds::crd("template.openshift.io/v1", "Template", false));
        let key = secret("team", "key", json!({"api_key": "nvapi-hunter2"}))
            .annotated("runtimes.opendatahub.io/nim-force-validation", "true");
        let recorded = model_registry::registered("team", "recorded")
            .annotated("modelregistry.opendatahub.io/url", &self.registry.url);
        let usual = gateway("openshift-ingress", "openshift-ai-inference", json!({"from": "All"}));
        plane.create_all([
            &key,
            &nim::account(),
            &recorded,
            &namespace("openshift-ingress"),
            &usual,
        ]);
        plane.until_there(&named("template.openshift.io/v1", "Template", "team", "nim-template"));
        plane.until_there(&named("v1", "Secret", "team", "nim-pull"));
        plane.until_there(&named(
            "kuadrant.io/v1",
            "AuthPolicy",
            "openshift-ingress",
            "openshift-ai-inference-authn",
        ));
        plane.until_there(&named(
            "networking.istio.io/v1alpha3",
            "EnvoyFilter",
            "openshift-ingress",
            "openshift-ai-inference-authn-ssl",
        ));
        plane.until_there(&named(
            "monitoring.coreos.com/v1",
            "PodMonitor",
            "openshift-ingress",
            "openshift-ai-inference-metrics",
        ));
        plane.until(&key, |key| key["metadata"]["annotations"].is_null());
        plane.until(&recorded, |recorded| {
            recorded["metadata"]["labels"][model_registry::RECORD_ID].is_string()
        });
        for held in [nim::account(), recorded] {
            plane.delete(&held).ok();
            plane.until_gone(&held);
        }
        let api = Api::new(&format!("https://{}", self.serving_api), "admin");
        assert_eq!(
            api.read("/api/v1/gateways?namespace=team").ok()["gateways"][0]["name"],
            usual["metadata"]["name"]
        );
    }
}
