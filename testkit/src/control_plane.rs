//! A cluster for one test. Without [`Controllers`](crate::Controllers), no Pod is made and no garbage is collected.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::audit::AuditEvent;
use crate::crds::{self, Crds};
use crate::measure::is_benchmark;
use crate::servers::{AUDIT_LOG, CERTIFICATE, Network, Servers};
use crate::snapshot::Snapshot;
use crate::{Api, Output, Proxy, objects, pool, program, run};

/// The others build on this one, so that all pooled control planes have the same certificate.
static WITHOUT_CRDS: LazyLock<Snapshot> = LazyLock::new(|| ControlPlane::started(Crds::None).snapshot(Crds::None));
static WITH_OUR_CRDS: LazyLock<Snapshot> =
    LazyLock::new(|| ControlPlane::bare().adding(Crds::Ours).snapshot(Crds::Ours));
static WITH_ALL_CRDS: LazyLock<Snapshot> = LazyLock::new(|| ControlPlane::bare().adding(Crds::All).snapshot(Crds::All));

/// It dereferences to an admin's client. Once it is dropped its servers may go to another test,
/// so whatever talks to it must be dropped first.
pub struct ControlPlane {
    pub port: u16,

    /// Only `drop` takes them away.
    servers: Option<Servers>,
    /// The CRDs that it began with, if its servers are to go to the pool.
    pooled_as: Option<Crds>,
    /// A watch of an earlier test may end, and so be logged, after this.
    began_at: Timestamp,
    folder: TempDir,
}

impl Deref for ControlPlane {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.servers().admin
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        if let Some((crds, servers)) = self.pooled_as.zip(self.servers.take())
            && !std::thread::panicking()
        {
            pool::give_back(crds, servers);
        }
    }
}

impl ControlPlane {
    /// With all CRDs, and the namespace `team`. The CRDs are our stand-ins, or the JSON or YAML
    /// files in the folder `ADMITD_TEST_CRDS`, to try the operators' own.
    pub fn start() -> Self {
        Self::pooled(Crds::All)
    }

    /// With the namespace `team`, and only the CRDs that admitd ships.
    pub fn without_operators() -> Self {
        Self::pooled(Crds::Ours)
    }

    /// With the namespace `team`, and no CRDs.
    pub fn bare() -> Self {
        Self::pooled(Crds::None)
    }

    /// The same as `start` gives, on servers of its own. It is quicker for a program that needs only one.
    pub fn fresh() -> Self {
        Self::started(Crds::All)
    }

    pub(crate) fn for_node() -> Self {
        Self::on(Servers::start(Network::Node))
    }

    fn pooled(crds: Crds) -> Self {
        if is_benchmark() {
            return Self::started(crds);
        }
        let snapshot = match crds {
            Crds::None => &WITHOUT_CRDS,
            Crds::Ours => &WITH_OUR_CRDS,
            Crds::All => &WITH_ALL_CRDS,
        };
        let mut plane = Self::on(pool::take(crds, snapshot));
        plane.pooled_as = Some(crds);
        plane
    }

    fn started(crds: Crds) -> Self {
        let plane = Self::on(Servers::start(Network::Loopback));
        plane.create(&objects::namespace("team")).ok();
        plane.adding(crds)
    }

    fn on(servers: Servers) -> Self {
        fs::write(servers.path(AUDIT_LOG), "").unwrap();
        Self {
            port: servers.port,

            began_at: Timestamp::now(),
            servers: Some(servers),
            pooled_as: None,
            folder: tempfile::Builder::new().prefix("admitd-").tempdir().unwrap(),
        }
    }

    fn adding(self, crds: Crds) -> Self {
        match (crds, std::env::var("ADMITD_TEST_CRDS")) {
            (Crds::None, _) => {}
            (Crds::Ours, _) => self.create_our_crds(),
            (Crds::All, Ok(folder)) => {
                self.kubectl(&["create", "-f", &folder], "").ok();
                self.create_from_chart("files/crds.yaml");
            }
            (Crds::All, Err(_)) => {
                for crd in crds::all() {
                    self.create(&crd).ok();
                }
                self.create_our_crds();
            }
        }
        crds::await_stored(&self);
        self
    }

    fn create_our_crds(&self) {
        self.create_from_chart("files/gpuquota-crd.yaml");
        self.create_from_chart("files/crds.yaml");
    }

    fn create_from_chart(&self, path: &str) {
        let path = format!("{}/../manifests/chart/{path}", env!("CARGO_MANIFEST_DIR"));
        self.kubectl(&["create", "--validate=false", "-f", &path], "").ok();
    }

    /// Its servers then go to the pool.
    fn snapshot(mut self, crds: Crds) -> Snapshot {
        self.pooled_as = Some(crds);
        Snapshot::of(self.servers())
    }

    fn servers(&self) -> &Servers {
        self.servers.as_ref().unwrap()
    }

    /// Restarts the API server with etcd a `round_trip` away, as on a managed cluster. Keep the proxy while it runs.
    pub fn move_etcd_away(&mut self, round_trip: Duration) -> Proxy {
        let port = self.servers().etcd.url.rsplit_once(':').unwrap().1.parse().unwrap();
        let proxy = Proxy::start(([127, 0, 0, 1], 0).into(), &[port]);
        self.start_api_server(&[&format!(
            "--etcd-servers-overrides=/pods#http://{0},/configmaps#http://{0},/resourcequotas#http://{0}",
            proxy.address
        )]);
        proxy.set_delay(round_trip / 2);
        proxy
    }

    /// Kills the API server and starts another, with `flags` beside the usual ones. Flags keep it out of the pool.
    pub fn start_api_server(&mut self, flags: &[&str]) {
        if !flags.is_empty() {
            self.pooled_as = None;
        }
        self.servers.as_mut().unwrap().start_api_server(flags);
    }

    /// Waits until a CRD is served.
    pub fn await_crd(&self, crd: &Value) {
        crds::await_served(self, crd);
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

    /// The file of the API server's certificate.
    pub(crate) fn certificate(&self) -> PathBuf {
        self.servers().path(CERTIFICATE)
    }

    /// The key that signs the tokens of ServiceAccounts.
    pub(crate) fn signing_key(&self) -> PathBuf {
        self.servers().path("sa.key")
    }

    pub fn client(&self, token: &str) -> Api {
        Api::new(&self.servers().url(self.port), token)
    }

    pub fn kubeconfig(&self, token: &str) -> PathBuf {
        self.kubeconfig_via(token, self.port)
    }

    /// A kubeconfig that reaches the API server through another port, such as a proxy's.
    pub fn kubeconfig_via(&self, token: &str, port: u16) -> PathBuf {
        let cluster = json!({"server": self.servers().url(port), "certificate-authority": self.certificate()});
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
        let log = fs::read_to_string(self.servers().path(AUDIT_LOG)).unwrap_or_default();
        let parse = |line| AuditEvent::parse(line, self.began_at);
        log.lines().filter_map(parse).collect()
    }

    /// Those of them that tried to write, the Lease and the start-up aside.
    pub fn writes(&self) -> Vec<AuditEvent> {
        let mut events = self.audit_log();
        events.retain(|event| !event.is_read() && !event.is_upkeep());
        events
    }
}
