//! The cluster under test: one that is started here, or the one that `KUBECONFIG` names.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use admitd_testkit::objects::{With, named, namespace, pod};
use admitd_testkit::{Api, NodeCluster, Output, crds, program, run, wait_within};
use serde_json::{Value, json};

pub const BUSYBOX: &str = "localhost/busybox:test";
pub const CHART: &str = "manifests/chart";
/// An emulated node is slow.
const PATIENCE: Duration = Duration::from_secs(600);

/// It dereferences to an admin's client.
pub struct Cluster {
    admin: Api,
    kubeconfig: PathBuf,
    own: Option<NodeCluster>,
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.admin
    }
}

pub fn from_environment(name: &str) -> PathBuf {
    let value = std::env::var_os(name);
    value
        .unwrap_or_else(|| panic!("{name} is not set; run `make test-node`"))
        .into()
}

#[track_caller]
pub fn eventually<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    wait_within(PATIENCE, what, check)
}

pub fn is_ready(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

/// The chart's values for the image with `tag`.
pub fn values(tag: &str) -> Value {
    json!({
        "image": {"repository": "localhost/admitd", "tag": tag, "pullPolicy": "Never"},
        "multitenancy": {"enabled": true},
        "config": {"policies": {"ray-tls": {"image": BUSYBOX}}},
    })
}

/// Those of the install that most scenarios work with.
pub fn usual_values() -> Value {
    let config = json!({"reconcilers": {"gpu-usage": {"flushSeconds": 5}}});
    values("test").with(json!({"config": config, "webhookPort": 10250}))
}

impl Cluster {
    pub fn start() -> Self {
        let own = std::env::var_os("ADMITD_TEST_GUEST").map(|guest| {
            let images: Vec<_> = std::env::split_paths(&from_environment("ADMITD_TEST_IMAGES")).collect();
            NodeCluster::start(Path::new(&guest), &images)
        });
        let mut cluster = Self {
            admin: Api::new("", ""),
            kubeconfig: match &own {
                Some(own) => own.plane.kubeconfig("admin"),
                None => from_environment("KUBECONFIG"),
            },
            own,
        };
        cluster.kubectl("create serviceaccount -n default tests");
        cluster.kubectl("create clusterrolebinding tests --clusterrole=cluster-admin --serviceaccount=default:tests");
        let url = cluster.kubectl("config view --minify -o jsonpath={.clusters[0].cluster.server}");
        cluster.admin = Api::new(
            &url,
            cluster.kubectl("create token -n default tests --duration=4h").trim(),
        );

        let restricted = namespace("admitd-system").labelled("pod-security.kubernetes.io/enforce", "restricted");
        eventually("the tests' role", || cluster.create(&restricted).is_ok().then_some(()));
        for crd in crds::all() {
            cluster.create(&crd).ok();
        }
        let node = eventually("the node", || {
            cluster.list(&named("v1", "Node", "", "")).into_iter().find(is_ready)
        });
        // The kubelet runs a Pod that asks for these, although there is no device.
        let capacity = json!({"status": {"capacity": {"nvidia.com/gpu": "16"}}});
        let node = named("v1", "Node", "", node["metadata"]["name"].as_str().unwrap());
        cluster.patch_at(&node, "status", capacity).ok();
        cluster
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", &self.kubeconfig).env("NO_PROXY", "*");
        command.env_remove("KUBERNETES_SERVICE_HOST");
        command
    }

    /// Its arguments have no spaces in them.
    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        run(self.command(&program("kubectl")).args(line.split(' ')), "").ok()
    }

    pub fn helm(&self, line: &str, values: &Value) -> Output {
        let mut helm = self.command(&program("helm"));
        run(
            helm.args(line.split(' ')).arg("--namespace=admitd-system"),
            values.to_string(),
        )
    }

    pub fn admitd(&self, line: &str) -> Output {
        run(
            self.command(&from_environment("ADMITD_TEST_PROGRAM"))
                .args(line.split(' ')),
            "",
        )
    }

    /// Installs or upgrades, and waits until only the new replicas are left.
    pub fn deploy(&self, chart: &str, values: &Value) {
        let line = format!("upgrade --install admitd {chart} --values=- --wait --timeout=10m");
        self.helm(&line, values).ok();
        self.until_rolled_out();
    }

    pub fn replicas(&self) -> Vec<Value> {
        self.list(&pod("admitd-system", ""))
    }

    pub fn until_rolled_out(&self) {
        self.kubectl("rollout status -n admitd-system deployment/admitd --timeout=10m");
        eventually("two ready replicas, and no other", || {
            let replicas = self.replicas();
            let stays = |pod: &Value| is_ready(pod) && pod["metadata"]["deletionTimestamp"].is_null();
            (replicas.len() == 2 && replicas.iter().all(stays)).then_some(())
        });
    }

    pub fn secret_value(&self, namespace: &str, name: &str, key: &str) -> String {
        let template = format!(r#"--output=go-template={{{{index .data "{key}" | base64decode}}}}"#);
        let mut kubectl = self.command(&program("kubectl"));
        run(kubectl.args(["get", "secret", "-n", namespace, name, &template]), "").ok()
    }

    /// Whether this host has a route to the Pods. It has none into a kind cluster.
    pub fn can_dial_pods(&self) -> bool {
        self.own.is_some()
    }

    /// Creates a namespace, and waits until Pods can be made in it.
    pub fn prepare(&self, namespace: &Value) {
        self.create(namespace);
        let name = namespace["metadata"]["name"].as_str().unwrap();
        self.until_there(&named("v1", "ServiceAccount", name, "default"));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        for line in [
            "get pods -A -o wide",
            "get events -A --field-selector=type=Warning",
            "logs -n admitd-system -l app.kubernetes.io/name=admitd --prefix --tail=30",
        ] {
            let shown = run(self.command(&program("kubectl")).args(line.split(' ')), "");
            eprintln!("$ kubectl {line}\n{}{}", shown.stdout, shown.stderr);
        }
        let log = self.own.as_ref().map(|own| own.guest.log()).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        eprintln!("{}", lines[lines.len().saturating_sub(20)..].join("\n"));
    }
}
