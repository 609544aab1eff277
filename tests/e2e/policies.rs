//! Each further policy through the API server: one object admitted, and one denied or patched.

use admitd_testkit::objects::*;
use admitd_testkit::{Admitd, ControlPlane, wait_until};
use serde_json::{Value, json};

use crate::{admitd, admitd_on, assert_has, guarded, write};

const ACTIVE_PORTS: &str = "inference.networking.k8s.io/active-ports";

#[test]
fn kserve_and_nim() {
    let (plane, _admitd) = guarded(json!({}));
    let canaries = |count| {
        (0..count)
            .map(|i| json!({"trafficPercent": 5, "predictor": {"name": format!("c{i}")}}))
            .collect::<Vec<_>>()
    };
    plane
        .create(&isvc("team", "three").with_spec(json!({"canary": canaries(3)})))
        .ok();
    plane
        .create(&isvc("team", "four").with_spec(json!({"canary": canaries(4)})))
        .denied("[isvc-canary] spec.canary");

    let graph = |url| {
        let nodes = json!({"root": {"routerType": "Sequence", "steps": [{"serviceUrl": url}]}});
        named("serving.kserve.io/v1alpha1", "InferenceGraph", "team", "graph").with_spec(json!({"nodes": nodes}))
    };
    plane
        .create(&graph("http://a.other.svc"))
        .denied("[inference-graph] spec.nodes[root].steps[0].serviceUrl");
    plane.create(&graph("http://a.team.svc")).ok();

    let account = |name| {
        named("nim.opendatahub.io/v1", "Account", "team", name).with_spec(json!({"apiKeySecret": {"name": "key"}}))
    };
    plane.create(&account("first")).ok();
    plane.until_denied(&account("second"), "[nim-account] metadata.namespace");

    let connected = isvc("team", "connected").annotated("opendatahub.io/connections", "bucket");
    plane
        .create(&connected)
        .denied(r#"[connections] metadata.annotations[opendatahub.io/connections]: Secret "bucket""#);
    plane
        .create(&secret("team", "bucket", json!({})).annotated("opendatahub.io/connection-type-protocol", "s3"))
        .ok();
    assert_eq!(
        plane.create(&connected).ok()["spec"]["predictor"]["model"]["storage"],
        json!({"key": "bucket"})
    );
    let disconnected = plane.patch(&connected, json!({"metadata": {"annotations": null}})).ok();
    assert_eq!(disconnected["spec"], isvc("team", "connected")["spec"]);

    let profiled = llm_isvc("team", "profiled").annotated("opendatahub.io/hardware-profile-name", "gpu");
    plane.create(&profiled).denied(
        r#"[hardware-profile] metadata.annotations[opendatahub.io/hardware-profile-name]: HardwareProfile "gpu""#,
    );
    let identifiers = json!([{"identifier": "nvidia.com/gpu", "displayName": "GPU", "defaultCount": 2, "minCount": 1}]);
    plane
        .create(
            &named("infrastructure.opendatahub.io/v1", "HardwareProfile", "team", "gpu")
                .with_spec(json!({"identifiers": identifiers})),
        )
        .ok();
    assert_eq!(
        plane.create(&profiled).ok()["spec"]["template"]["containers"][0]["resources"]["limits"],
        json!({"nvidia.com/gpu": "2"})
    );
}

/// A Ray Pod in `team` whose container has these further fields.
fn ray_pod_with(name: &str, fields: Value) -> Value {
    let pod = ray_pod("team", name);
    let container = pod["spec"]["containers"][0].with(fields);
    pod.with_spec(json!({"containers": [container]}))
}

fn guarded_with_ray() -> (ControlPlane, Admitd) {
    guarded(json!({"policies": {"ray-tls": {"image": "sh"}}}))
}

/// Waits until the API server's own admission refuses a Pod without settings, saying `words`.
#[track_caller]
fn until_plain_pod_is_forbidden(plane: &ControlPlane, words: &str) {
    wait_until(words, || {
        let reply = plane.dry_run(&pod("team", "plain"));
        reply.code == 403 && reply.message().contains(words)
    });
}

/// The init container with which the API server stores `pod`.
#[track_caller]
fn ray_init_container(plane: &ControlPlane, pod: &Value) -> Value {
    let stored = plane.create(pod).ok();
    let container = &stored["spec"]["initContainers"][0];
    assert_eq!(container["name"], "ray-tls-generator");
    container.clone()
}

#[test]
fn ray_init_container_passes_restricted_pod_security() {
    let (plane, _admitd) = guarded_with_ray();
    let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    plane.patch(&namespace("team"), restricted).ok();
    until_plain_pod_is_forbidden(&plane, "violates PodSecurity");

    let unprivileged = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let non_root = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let hardened = unprivileged.with(non_root.clone());
    let nobody = json!({"runAsUser": 65534});
    let user = json!({"runAsUser": 1000, "runAsGroup": 2000});
    // The Pod's context, the Ray container's, and the one expected of the init container.
    let cases = [
        (
            "on-container",
            json!({}),
            hardened.clone(),
            hardened.with(nobody.clone()),
        ),
        (
            "on-pod",
            non_root.clone(),
            unprivileged.clone(),
            unprivileged.with(nobody),
        ),
        (
            "user-on-container",
            json!({}),
            hardened.with(user.clone()),
            hardened.with(user.clone()),
        ),
        ("user-on-pod", user, hardened.clone(), hardened),
    ];
    for (name, of_pod, of_container, expected) in cases {
        let pod = ray_pod_with(name, json!({"securityContext": of_container}));
        let pod = pod.with_spec(json!({"securityContext": of_pod}));
        assert_eq!(ray_init_container(&plane, &pod)["securityContext"], expected, "{name}");
    }
}

#[test]
fn ray_init_container_passes_a_limit_range() {
    let (plane, _admitd) = guarded_with_ray();
    // A ratio brings no defaults, so each container must give its own request and limit.
    let limits = json!([{"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}}]);
    plane
        .create(&named("v1", "LimitRange", "team", "ratio").with_spec(json!({"limits": limits})))
        .ok();
    until_plain_pod_is_forbidden(&plane, "limit to request ratio");

    let resources = json!({"requests": {"cpu": "1"}, "limits": {"cpu": "2"}});
    let pod = ray_pod("team", "head");
    let proxy = json!({"name": "proxy", "image": "proxy", "resources": {"limits": {"cpu": "100m"}}});
    let ray = pod["spec"]["containers"][0].with(json!({"resources": resources}));
    let pod = pod.with_spec(json!({"containers": [proxy, ray]}));
    assert_eq!(ray_init_container(&plane, &pod)["resources"], resources);
}

#[test]
fn ray_init_container_passes_a_resource_quota_that_the_pod_fills() {
    let (plane, _admitd) = guarded_with_ray();
    let hard = json!({"requests.cpu": "2", "limits.memory": "8Gi"});
    let quota = named("v1", "ResourceQuota", "team", "compute").with_spec(json!({"hard": hard}));
    plane.create(&quota).ok();
    // No controller runs here, and a quota holds only once it has a status.
    let unused = json!({"requests.cpu": "0", "limits.memory": "0"});
    plane
        .patch_at(&quota, "status", json!({"status": {"hard": hard, "used": unused}}))
        .ok();
    until_plain_pod_is_forbidden(&plane, "must specify");

    let compute = json!({"cpu": "2", "memory": "8Gi", "ephemeral-storage": "1Gi"});
    let with_gpu = compute.with(json!({"nvidia.com/gpu": "1"}));
    let pod = ray_pod_with("head", json!({"resources": {"limits": with_gpu}}));
    assert_eq!(
        ray_init_container(&plane, &pod)["resources"],
        json!({"requests": compute, "limits": compute})
    );
    plane.until(&quota, |quota| quota["status"]["used"] == hard);
}

#[test]
fn llmkube_discovery_and_wandb() {
    let (plane, _admitd) = guarded(json!({}));
    let parallel = |size| service("team", "chat", 1).with_spec(json!({"vllmConfig": {"tensorParallelSize": size}}));
    plane
        .create(&parallel(2))
        .denied("[gpu-sharing] spec.vllmConfig.tensorParallelSize");
    plane.create(&parallel(1)).ok();

    plane.kubectl_line("create clusterrolebinding alice --clusterrole=cluster-admin --user=alice");
    plane.client("alice").until_denied(
        &quota("team", 1).with_spec(json!({"namespaceRef": "other"})),
        "[gpu-quota-spec] spec.namespaceRef",
    );
    plane.client("alice").create(&quota("team", 1)).ok();

    plane.create(&discovered_cluster("team", "prod", "ROSA")).ok();
    plane.until_denied(
        &discovered_cluster("default", "prod", "ROSA"),
        "[cluster-import] spec.displayName: DiscoveredCluster team/prod",
    );
    let config = named(
        "discovery.open-cluster-management.io/v1",
        "DiscoveryConfig",
        "team",
        "discovery",
    )
    .with_spec(json!({"credential": "token"}));
    plane
        .create(&config.annotated("ocmBaseURL", "https://127.0.0.1:1"))
        .denied("[discovery-config] metadata.annotations.ocmBaseURL");
    let admitted = plane.create(&config);
    assert!(
        admitted.is_ok() && admitted.warnings[0].contains("does not exist yet"),
        "{admitted:?}"
    );

    let install = named("apps.wandb.com/v2", "WeightsAndBiases", "team", "wb")
        .with_spec(json!({"retentionPolicy": {"onDelete": "detach"}, "networking": {"mode": "ingress"}}));
    plane
        .create(&install)
        .denied("[wandb-networking] spec.networking.ingress.ingressClassName");
    let admitted = plane.create(&install.with_spec(json!({"networking": {"ingress": {"ingressClassName": "nginx"}}})));
    assert_has(&admitted.warnings[0], &["IngressClass", "nginx"]);
    assert_eq!(admitted.ok()["spec"]["networking"]["ingress"]["managed"], true);
}

#[test]
fn llm_d_and_ordinary_pods_stay_away() {
    let (plane, admitd) = guarded(json!({}));
    let pod_reviews = || admitd.metric("admitd_admission_requests_total", &[("resource", "pods")]);
    let before = pod_reviews();
    let ordinary = pod("team", "ordinary").labelled("app", "web").annotated("note", "x");
    assert!(before > 0.0, "the probes at the start are Pods");
    plane.create_all([&ordinary, &pod("team", "bare")]);
    plane
        .patch(&ordinary, json!({"metadata": {"labels": {"app": "api"}}}))
        .ok();
    plane
        .patch_at(&ordinary, "status", json!({"status": {"phase": "Running"}}))
        .ok();
    plane.delete(&ordinary).ok();
    assert_eq!(pod_reviews(), before);

    let server = |port| {
        let spec = json!({"launcherConfigName": "l", "modelServerConfig": {"port": port}});
        named("fma.llm-d.ai/v1alpha1", "InferenceServerConfig", "team", "qwen").with_spec(spec)
    };
    plane
        .create(&server(8001))
        .denied("[inference-server-config] spec.modelServerConfig.port");
    plane.create(&server(8007)).ok();

    plane
        .create(&pod("team", "ports").annotated(ACTIVE_PORTS, "80-90"))
        .denied("[port-discovery]");
    assert_eq!(
        plane
            .create(&pod("team", "ports").annotated(ACTIVE_PORTS, "9, 08"))
            .ok()["metadata"]["annotations"][ACTIVE_PORTS],
        "8,9"
    );

    let launcher = pod("team", "launcher").labelled("dual-pods.llm-d.ai/sleeping", "true");
    let wake = json!({"metadata": {"labels": {"dual-pods.llm-d.ai/sleeping": "false"}}});
    plane.create(&launcher).ok();
    plane
        .patch(&launcher, wake.clone())
        .denied("[fma-managed-fields] metadata.labels[dual-pods.llm-d.ai/sleeping]");
    plane
        .patch_at(&launcher, "status", wake.clone())
        .denied("[fma-managed-fields]");
    let controller = "--as=system:serviceaccount:team:x-fma-controllers --as-group=system:masters";
    plane.kubectl_line(&format!("patch pod -n team launcher -p {wake} {controller}"));
}

#[test]
fn endpoints_are_the_same_from_a_cluster_and_from_files() {
    let plane = ControlPlane::start();
    let ports = [8009, 8007, 8008].map(|number| json!({"number": number}));
    let spec = json!({"selector": {"matchLabels": {"app": "llm"}}, "targetPorts": ports, "endpointPickerRef": {"name": "epp", "port": {"number": 1}}});
    plane
        .create(&named("inference.networking.k8s.io/v1", "InferencePool", "team", "pool").with_spec(spec))
        .ok();
    for (name, app, ready, ip, ports) in [
        ("a", "llm", "True", "10.0.0.1", None),
        ("b", "llm", "True", "fd00::2", Some("8007, +8009,9000")),
        ("c", "llm", "True", "10.0.0.3", Some("8007-8009,x")),
        ("d", "llm", "True", "10.0.0.4", Some("")),
        ("e", "llm", "False", "10.0.0.5", None),
        ("f", "web", "True", "10.0.0.6", None),
    ] {
        let pod = plane
            .create(
                &pod("team", name)
                    .labelled("app", app)
                    .with(json!({"metadata": {"annotations": {ACTIVE_PORTS: ports}}})),
            )
            .ok();
        plane
            .patch_at(
                &pod,
                "status",
                json!({"status": {"podIP": ip, "conditions": [{"type": "Ready", "status": ready}]}}),
            )
            .ok();
    }
    let expected = "10.0.0.1:8009\n10.0.0.1:8007\n10.0.0.1:8008\n[fd00::2]:8009\n[fd00::2]:8007\n10.0.0.3:8007\n";
    assert_eq!(admitd_on(&plane, &["endpoints", "team/pool"]).ok(), expected);
    let folder = tempfile::tempdir().unwrap();
    let dump = write(
        &folder,
        "dump.yaml",
        plane.kubectl_line("get pods,inferencepools -A -o yaml"),
    );
    assert_eq!(admitd(&["endpoints", "team/pool", "--state", &dump], "").ok(), expected);
    let unknown = admitd_on(&plane, &["endpoints", "pool"]);
    assert_eq!(unknown.code, Some(2));
    assert_eq!(
        unknown.stderr.as_str(),
        "error: there is no InferencePool default/pool\n"
    );
}
