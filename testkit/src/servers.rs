//! The processes of a control plane: etcd and kube-apiserver.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::etcd::Etcd;
use crate::measure::is_benchmark;
use crate::{Api, Process, audit, free_port, program};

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
pub(crate) const CERTIFICATE: &str = "apiserver.crt";
pub(crate) const KEY: &str = "apiserver.key";

pub(crate) const AUDIT_LOG: &str = "audit.log";

/// Who can reach the API server.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Network {
    Loopback,
    /// The Pods of a node, inside a network namespace.
    Node,
}

/// They stop when this is dropped.
pub(crate) struct Servers {
    pub admin: Api,
    pub port: u16,
    network: Network,
    api_server: Option<Process>,
    pub etcd: Etcd,
    pub folder: TempDir,
}

impl Servers {
    /// With nothing stored but what Kubernetes itself makes.
    pub fn start(network: Network) -> Self {
        let mut servers = Self::without_api_server(network);
        servers.start_api_server(&[]);
        servers
    }

    pub fn without_api_server(network: Network) -> Self {
        let folder = tempfile::Builder::new().prefix("admitd-").tempdir().unwrap();
        let write = |name: &str, text: String| fs::write(folder.path().join(name), text).unwrap();
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        write("sa.key", key.serialize_pem());
        write("sa.pub", key.public_key_pem());
        let tokens = USERS.map(|(user, group)| format!("{user},{user},{user},{group}\n"));
        write("tokens", tokens.concat());
        write("audit.json", audit::policy().to_string());

        let port = match network {
            Network::Loopback => free_port(),
            Network::Node => 443,
        };
        Self {
            admin: Api::new(&url(network, port), "admin"),
            port,
            network,
            api_server: None,
            etcd: Etcd::start(folder.path()),
            folder,
        }
    }

    /// Starts the API server, with `flags` beside the usual ones. One that is running is killed first.
    pub fn start_api_server(&mut self, flags: &[&str]) {
        self.api_server = None;
        let mut command = Command::new(program("kube-apiserver"));
        command.current_dir(&self.folder).args([
            format!("--etcd-servers={}", self.etcd.url),
            format!("--secure-port={}", self.port),
        ]);
        match self.network {
            Network::Loopback => command.args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                // The API server dials a webhook at its Service's address, which this keeps on loopback.
                "--service-cluster-ip-range=127.1.0.0/16",
                "--disable-admission-plugins=ServiceAccount",
            ]),
            Network::Node => command.args([
                &format!("--advertise-address={API_ADDRESS}"),
                &format!("--service-cluster-ip-range={SERVICE_RANGE}"),
                "--enable-aggregator-routing",
                "--kubelet-preferred-address-types=InternalIP",
            ]),
        };
        command.args([
            "--endpoint-reconciler-type=none",
            "--cert-dir=.",
            "--service-account-key-file=sa.pub",
            "--service-account-signing-key-file=sa.key",
            "--service-account-issuer=https://localhost",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        ]);
        if !is_benchmark() && self.network == Network::Loopback {
            // In megabytes. A rotation would take events away from a test.
            command.args(["--audit-policy-file=audit.json", "--audit-log-maxsize=100000"]);
            command.arg(format!("--audit-log-path={AUDIT_LOG}"));
            // Collecting seldom trades memory for time.
            command.env("GOGC", "off").env("GOMEMLIMIT", "700MiB");
        }
        let mut process = Process::spawn(command.args(flags), &self.path("kube-apiserver.log"));
        process.wait_until("the API server", || self.admin.read("/readyz").is_ok());
        self.api_server = Some(process);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The API server's URL, if it is reached through `port`.
    pub fn url(&self, port: u16) -> String {
        url(self.network, port)
    }

    pub fn process_ids(&self) -> Vec<u32> {
        let processes = self.api_server.iter().chain([&self.etcd.process]);
        processes.map(Process::id).collect()
    }
}

fn url(network: Network, port: u16) -> String {
    match network {
        Network::Loopback => format!("https://127.0.0.1:{port}"),
        Network::Node => format!("https://{API_ADDRESS}:{port}"),
    }
}
