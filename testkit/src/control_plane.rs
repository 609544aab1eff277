//! etcd and kube-apiserver. There is no kubelet and no controller manager, so no Pod runs and
//! no garbage is collected.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Api, Output, Process, crds, free_port, objects, program, run, wait_until};

/// Each user's token is their name. admitd is an admin too, under a name that the audit log shows.
const USERS: [(&str, &str); 4] = [
    ("admin", "system:masters"),
    ("admitd", "system:masters"),
    ("alice", "tenants"),
    ("bob", "tenants"),
];

/// One request that admitd, or a ServiceAccount, made.
#[derive(Debug, PartialEq)]
pub struct AuditEvent {
    pub verb: String,
    pub resource: String,
    pub uri: String,
    pub code: u64,
}

/// It dereferences to an admin's client.
pub struct ControlPlane {
    admin: Api,
    pub port: u16,
    api_server: Option<Process>,
    _etcd: Process,
    pub etcd_url: String,
    folder: TempDir,
}

impl Deref for ControlPlane {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.admin
    }
}

impl ControlPlane {
    /// With all CRDs, and the namespace `team`. The CRDs are our stand-ins, or the JSON or YAML
    /// files in the folder `ADMITD_TEST_CRDS`, to try the operators' own.
    pub fn start() -> Self {
        let plane = Self::bare();
        match std::env::var("ADMITD_TEST_CRDS") {
            Ok(folder) => drop(plane.kubectl(&["create", "-f", &folder], "").ok()),
            Err(_) => {
                crds::all().iter().for_each(|crd| drop(plane.create(crd).ok()));
                let ours = concat!(env!("CARGO_MANIFEST_DIR"), "/../manifests/chart/crds");
                plane.kubectl(&["create", "--validate=false", "-f", ours], "").ok();
            }
        }
        plane.list(&crds::all()[0]).iter().for_each(|crd| plane.await_crd(crd));
        plane
    }

    /// With the namespace `team`, and no CRDs.
    pub fn bare() -> Self {
        let folder = tempfile::Builder::new().prefix("admitd-").tempdir().unwrap();
        let write = |name: &str, text: String| fs::write(folder.path().join(name), text).unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        write("sa.key", key.serialize_pem());
        write("sa.pub", key.public_key_pem());
        write(
            "tokens",
            USERS
                .map(|(user, group)| format!("{user},{user},{user},{group}\n"))
                .concat(),
        );
        let rules = json!([{"level": "Metadata", "users": ["admitd"]}, {"level": "Metadata", "userGroups": ["system:serviceaccounts"]}]);
        write("audit.json", json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules}).to_string());

        let [etcd_url, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = Command::new(program("etcd"));
        etcd.current_dir(&folder).args(["--data-dir=etcd", "--log-level=error"]);
        // Tests need no durability, but a benchmark should pay for it as a cluster does.
        etcd.args(
            std::env::var_os("ADMITD_TEST_FSYNC")
                .is_none()
                .then_some("--unsafe-no-fsync"),
        );
        etcd.args(["listen-client-urls", "advertise-client-urls"].map(|flag| format!("--{flag}={etcd_url}")));
        etcd.args(
            [
                "listen-peer-urls=",
                "initial-advertise-peer-urls=",
                "initial-cluster=default=",
            ]
            .map(|flag| format!("--{flag}{peer}")),
        );
        let (_etcd, port) = (Process::spawn(&mut etcd, &folder.path().join("etcd.log")), free_port());
        let admin = Api::new(&format!("https://127.0.0.1:{port}"), "admin");
        let mut plane = Self {
            admin,
            port,
            api_server: None,
            _etcd,
            etcd_url,
            folder,
        };
        plane.start_api_server(&[]);
        plane.create(&objects::namespace("team")).ok();
        plane
    }

    /// Starts the API server, with `flags` beside the usual ones. One that is running is killed first.
    pub fn start_api_server(&mut self, flags: &[&str]) {
        self.api_server = None;
        let mut command = Command::new(program("kube-apiserver"));
        command.current_dir(&self.folder).args([
            format!("--etcd-servers={}", self.etcd_url),
            format!("--secure-port={}", self.port),
        ]);
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            // The API server dials a webhook at its Service's address, which this keeps on loopback.
            "--service-cluster-ip-range=127.1.0.0/16",
            "--cert-dir=certs",
            "--service-account-key-file=sa.pub",
            "--service-account-signing-key-file=sa.key",
            "--service-account-issuer=https://localhost",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--disable-admission-plugins=ServiceAccount",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--audit-policy-file=audit.json",
            "--audit-log-path=audit.log",
        ]);
        let mut process = Process::spawn(command.args(flags), &self.path("kube-apiserver.log"));
        process.wait_until("the API server", || self.admin.read("/readyz").is_ok());
        self.api_server = Some(process);
    }

    /// Waits until a CRD is served.
    pub fn await_crd(&self, crd: &Value) {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let stored = crd["spec"]["versions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|version| version["storage"] == true)
            .unwrap();
        let path = format!(
            "/apis/{}/{}/{}",
            text(&crd["spec"]["group"]),
            text(&stored["name"]),
            text(&crd["spec"]["names"]["plural"])
        );
        wait_until(&path, || self.read(&path).is_ok());
    }

    /// A file in its temporary folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn client(&self, token: &str) -> Api {
        Api::new(&format!("https://127.0.0.1:{}", self.port), token)
    }

    pub fn kubeconfig(&self, token: &str) -> PathBuf {
        self.kubeconfig_via(token, self.port)
    }

    /// A kubeconfig that reaches the API server through another port, such as a proxy's.
    pub fn kubeconfig_via(&self, token: &str, port: u16) -> PathBuf {
        let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": self.path("certs/apiserver.crt")});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        let (_, path) = tempfile::Builder::new()
            .prefix("kubeconfig-")
            .tempfile_in(&self.folder)
            .unwrap()
            .keep()
            .unwrap();
        fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// A program that talks to this cluster as an admin, and keeps its caches here.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command
            .env("KUBECONFIG", self.kubeconfig("admin"))
            .env("HOME", self.folder.path())
            .env("NO_PROXY", "*");
        // Inside a Pod, these would lead to the cluster around us.
        command
            .env_remove("KUBERNETES_SERVICE_HOST")
            .env_remove("KUBERNETES_SERVICE_PORT");
        command
    }

    pub fn kubectl(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Output {
        run(self.command(&program("kubectl")).args(arguments), input)
    }

    /// Every request by admitd or a ServiceAccount so far.
    pub fn audit_log(&self) -> Vec<AuditEvent> {
        let log = fs::read_to_string(self.path("audit.log")).unwrap_or_default();
        let events = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .map(|event| {
                let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
                let code = event["responseStatus"]["code"].as_u64().unwrap_or(0);
                AuditEvent {
                    verb: text(&event["verb"]),
                    resource: text(&event["objectRef"]["resource"]),
                    uri: text(&event["requestURI"]),
                    code,
                }
            });
        events.collect()
    }

    /// Those of them that tried to write, the Lease and the start-up aside.
    pub fn writes(&self) -> Vec<AuditEvent> {
        let is_upkeep =
            |resource: &str| matches!(resource, "leases" | "namespaces") || resource.ends_with("webhookconfigurations");
        let is_write = |event: &AuditEvent| {
            !matches!(event.verb.as_str(), "get" | "list" | "watch") && !is_upkeep(&event.resource)
        };
        self.audit_log().into_iter().filter(is_write).collect()
    }
}
