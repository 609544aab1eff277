//! What a control plane stores before a test begins, and bringing one back to that.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use crate::etcd::Dump;
use crate::objects::{With, config_map, named};
use crate::servers::{CERTIFICATE, KEY, Network, Servers};
use crate::{Api, crds, free_port, wait_until};

/// The API server goes on enforcing these for a while after it has seen them go.
const LINGERING: [&str; 3] = [
    "/registry/limitranges/",
    "/registry/resourcequotas/",
    "/registry/validatingadmissionpolicies/",
];

/// With more, a start is quicker than a restore.
const MOST_KEYS: usize = 1500;

pub(crate) struct Snapshot {
    etcd: Dump,
    api_groups: BTreeSet<String>,
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Snapshot {
    pub fn of(servers: &Servers) -> Self {
        let admin = &servers.admin;
        let stored = crds::stored(admin);
        wait_until("discovery", || {
            let groups = api_groups(admin);
            stored.iter().all(|crd| groups.contains(crds::group(crd)))
        });
        Self {
            etcd: servers.etcd.dump(),
            api_groups: api_groups(admin),
            certificate: fs::read(servers.path(CERTIFICATE)).unwrap(),
            key: fs::read(servers.path(KEY)).unwrap(),
        }
    }

    /// Starts new servers. They need not make their first objects, which is half the work of a start.
    pub fn start(&self) -> Servers {
        let mut servers = Servers::without_api_server(Network::Loopback);
        fs::write(servers.path(CERTIFICATE), &self.certificate).unwrap();
        fs::write(servers.path(KEY), &self.key).unwrap();
        servers.etcd.await_health();
        servers.etcd.restore(&self.etcd);
        servers.start_api_server(&[]);
        crds::await_stored(&servers.admin);
        servers
    }

    /// Whether [`Self::restore`] would leave no trace of what `servers` store, and be quicker than a start.
    pub fn can_restore(servers: &Servers) -> bool {
        let keys = servers.etcd.keys();
        let lingers = |key: &String| LINGERING.iter().any(|prefix| key.starts_with(prefix));
        keys.len() <= MOST_KEYS && !keys.iter().any(lingers)
    }

    /// Undoes every write. It goes through etcd, so that no finalizer or webhook stands in the way.
    pub fn restore(&self, servers: &Servers) {
        let admin = &servers.admin;
        let crds_before = crds::stored(admin);
        // A write of the last test may still be on its way.
        wait_until("etcd to be as it was", || servers.etcd.restore(&self.etcd) == 0);
        await_webhooks_forgotten(admin);

        let served: BTreeSet<String> = crds::await_stored(admin).iter().map(crds::collection).collect();
        for collection in crds_before.iter().map(crds::collection) {
            if !served.contains(&collection) {
                wait_until(&format!("{collection} to go"), || admin.read(&collection).code == 404);
            }
        }
        wait_until("discovery", || api_groups(admin) == self.api_groups);
    }
}

fn api_groups(admin: &Api) -> BTreeSet<String> {
    let list = admin.read("/apis").ok();
    let groups = list["groups"].as_array().unwrap().iter();
    groups.map(|group| group["name"].as_str().unwrap().into()).collect()
}

/// The API server learns of configurations in order. Once a new one has come and gone, so have all before it.
fn await_webhooks_forgotten(admin: &Api) {
    const NAME: &str = "marker.example.com";
    let webhook = json!({
        "name": NAME,
        "clientConfig": {"url": format!("https://127.0.0.1:{}", free_port())},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let probe = config_map("default", "probe", json!({}));
    for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
        let marker = named("admissionregistration.k8s.io/v1", kind, "", NAME);
        admin.create(&marker.with(json!({"webhooks": [webhook]}))).ok();
        wait_until("the marker to be called", || {
            admin.dry_run(&probe).message().contains(NAME)
        });
        admin.delete(&marker).ok();
        wait_until("the marker to be forgotten", || {
            !admin.dry_run(&probe).message().contains(NAME)
        });
    }
}
