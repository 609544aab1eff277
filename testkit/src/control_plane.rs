//! etcd and kube-apiserver. Without [`Controllers`](crate::Controllers), no Pod is made and no garbage is collected.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::audit::{self, AuditEvent};
use crate::etcd::{Etcd, KeyValue};
use crate::measure::is_benchmark;
use crate::{Api, Output, Process, crds, free_port, objects, program, run, wait_until};

/// Each user's token is their name. admitd is an admin too, under a name that the audit log shows.
const USERS: [(&str, &str); 5] = [
    ("admin", "system:masters"),
    ("admitd", "system:masters"),
    ("system:kube-controller-manager", "system:masters"),
    ("alice", "tenants"),
    ("bob", "tenants"),
];

/// With a node, in a network namespace.
pub(crate) const API_ADDRESS: &str = "10.90.0.1";
const SERVICE_RANGE: &str = "10.90.0.0/24";

/// The API server makes these if they are missing.
pub(crate) const CERTIFICATE: &str = "certs/apiserver.crt";
const KEY: &str = "certs/apiserver.key";

/// What a fresh control plane has made by the time that it serves all CRDs. Making it is half the work of a start.
struct Snapshot {
    etcd: Vec<KeyValue>,
    certificate: Vec<u8>,
    key: Vec<u8>,
}

static SNAPSHOT: LazyLock<Snapshot> = LazyLock::new(|| {
    let plane = ControlPlane::fresh();
    Snapshot {
        etcd: plane.etcd.dump(),
        certificate: fs::read(plane.path(CERTIFICATE)).unwrap(),
        key: fs::read(plane.path(KEY)).unwrap(),
    }
});

/// It dereferences to an admin's client.
pub struct ControlPlane {
    admin: Api,
    pub port: u16,
    /// Then it is in a network namespace of its own, and Pods call it.
    has_node: bool,
    api_server: Option<Process>,
    etcd: Etcd,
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
        if is_benchmark() {
            return Self::fresh();
        }
        let snapshot = &*SNAPSHOT;
        let mut plane = Self::without_api_server();
        plane.etcd.restore(&snapshot.etcd);
        fs::create_dir(plane.path("certs")).unwrap();
        fs::write(plane.path(CERTIFICATE), &snapshot.certificate).unwrap();
        fs::write(plane.path(KEY), &snapshot.key).unwrap();
        plane.start_api_server(&[]);
        plane.await_all_crds();
        plane
    }

    /// The same as `start` gives, but not copied from a snapshot. It is quicker for a program that needs only one.
    pub fn fresh() -> Self {
        let plane = Self::bare();
        if let Ok(folder) = std::env::var("ADMITD_TEST_CRDS") {
            plane.kubectl(&["create", "-f", &folder], "").ok();
            plane.create_from_chart("files/crds.yaml");
        } else {
            for crd in crds::all() {
                plane.create(&crd).ok();
            }
            plane.create_our_crds();
        }
        plane.await_all_crds();
        plane
    }

    /// With the namespace `team`, and only the CRDs that admitd ships.
    pub fn without_operators() -> Self {
        let plane = Self::bare();
        plane.create_our_crds();
        plane.await_all_crds();
        plane
    }

    fn create_our_crds(&self) {
        self.create_from_chart("files/gpuquota-crd.yaml");
        self.create_from_chart("files/crds.yaml");
    }

    fn create_from_chart(&self, path: &str) {
        let path = format!("{}/../manifests/chart/{path}", env!("CARGO_MANIFEST_DIR"));
        self.kubectl(&["create", "--validate=false", "-f", &path], "").ok();
    }

    /// With the namespace `team`, and no CRDs.
    pub fn bare() -> Self {
        let mut plane = Self::without_api_server();
        plane.start_api_server(&[]);
        plane.create(&objects::namespace("team")).ok();
        plane
    }

    pub(crate) fn for_node() -> Self {
        let mut plane = Self::without_api_server();
        plane.has_node = true;
        plane.port = 443;
        plane.admin = plane.client("admin");
        plane.start_api_server(&[]);
        plane
    }

    fn without_api_server() -> Self {
        let folder = tempfile::Builder::new().prefix("admitd-").tempdir().unwrap();
        let write = |name: &str, text: String| fs::write(folder.path().join(name), text).unwrap();
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        write("sa.key", key.serialize_pem());
        write("sa.pub", key.public_key_pem());
        let tokens = USERS.map(|(user, group)| format!("{user},{user},{user},{group}\n"));
        write("tokens", tokens.concat());
        write("audit.json", audit::policy().to_string());

        let etcd = Etcd::start(folder.path());
        let port = free_port();
        Self {
            admin: Api::new(&format!("https://127.0.0.1:{port}"), "admin"),
            port,
            has_node: false,
            api_server: None,
            etcd_url: etcd.url.clone(),
            etcd,
            folder,
        }
    }

    /// Starts the API server, with `flags` beside the usual ones. One that is running is killed first.
    pub fn start_api_server(&mut self, flags: &[&str]) {
        self.api_server = None;
        let mut command = Command::new(program("kube-apiserver"));
        command.current_dir(&self.folder).args([
            format!("--etcd-servers={}", self.etcd_url),
            format!("--secure-port={}", self.port),
        ]);
        if self.has_node {
            command.arg(format!("--advertise-address={}", API_ADDRESS));
            command.arg(format!("--service-cluster-ip-range={}", SERVICE_RANGE));
            command.args([
                "--enable-aggregator-routing",
                "--kubelet-preferred-address-types=InternalIP",
            ]);
        } else {
            command.args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                // The API server dials a webhook at its Service's address, which this keeps on loopback.
                "--service-cluster-ip-range=127.1.0.0/16",
                "--disable-admission-plugins=ServiceAccount",
            ]);
        }
        command.args([
            "--endpoint-reconciler-type=none",
            "--cert-dir=certs",
            "--service-account-key-file=sa.pub",
            "--service-account-signing-key-file=sa.key",
            "--service-account-issuer=https://localhost",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        ]);
        if !is_benchmark() && !self.has_node {
            command.args(["--audit-policy-file=audit.json", "--audit-log-path=audit.log"]);
            // Most tests end before the heap gets this large, and so never pay for a collection.
            command.env("GOGC", "off").env("GOMEMLIMIT", "700MiB");
        }
        let mut process = Process::spawn(command.args(flags), &self.path("kube-apiserver.log"));
        process.wait_until("the API server", || self.admin.read("/readyz").is_ok());
        self.api_server = Some(process);
    }

    /// Waits until a CRD is served.
    pub fn await_crd(&self, crd: &Value) {
        let spec = &crd["spec"];
        let versions = spec["versions"].as_array().unwrap();
        let stored = versions.iter().find(|version| version["storage"] == true).unwrap();
        let group = spec["group"].as_str().unwrap();
        let version = stored["name"].as_str().unwrap();
        let plural = spec["names"]["plural"].as_str().unwrap();
        let path = format!("/apis/{group}/{version}/{plural}");
        wait_until(&path, || self.read(&path).is_ok());
    }

    fn await_all_crds(&self) {
        let any_crd = objects::named("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "");
        for crd in self.list(&any_crd) {
            self.await_crd(&crd);
        }
    }

    /// Creates a CRD, and waits until it is served.
    #[track_caller]
    pub fn install_crd(&self, crd: &Value) {
        self.await_crd(&self.create(crd).ok());
    }

    /// A file in its temporary folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn client(&self, token: &str) -> Api {
        Api::new(&self.url(self.port), token)
    }

    fn url(&self, port: u16) -> String {
        let address = if self.has_node { API_ADDRESS } else { "127.0.0.1" };
        format!("https://{address}:{port}")
    }

    pub fn kubeconfig(&self, token: &str) -> PathBuf {
        self.kubeconfig_via(token, self.port)
    }

    /// A kubeconfig that reaches the API server through another port, such as a proxy's.
    pub fn kubeconfig_via(&self, token: &str, port: u16) -> PathBuf {
        let cluster = json!({"server": self.url(port), "certificate-authority": self.path(CERTIFICATE)});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        let file = NamedTempFile::with_prefix_in("kubeconfig-", &self.folder).unwrap();
        let path = file.into_temp_path().keep().unwrap();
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

    /// Runs a kubectl command that must succeed, and whose arguments have no spaces in them.
    #[track_caller]
    pub fn kubectl_line(&self, line: &str) -> String {
        let arguments: Vec<&str> = line.split(' ').collect();
        self.kubectl(&arguments, "").ok()
    }

    /// Every request by admitd or a ServiceAccount so far.
    pub fn audit_log(&self) -> Vec<AuditEvent> {
        let log = fs::read_to_string(self.path("audit.log")).unwrap_or_default();
        log.lines().filter_map(AuditEvent::parse).collect()
    }

    /// Those of them that tried to write, the Lease and the start-up aside.
    pub fn writes(&self) -> Vec<AuditEvent> {
        let mut events = self.audit_log();
        events.retain(|event| !event.is_read() && !event.is_upkeep());
        events
    }
}
