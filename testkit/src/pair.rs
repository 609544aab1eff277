//! Two replicas behind a Service.

use std::net::SocketAddr;
use std::path::Path;

use serde_json::json;

use crate::objects::{With, named, namespace};
use crate::{Admitd, ControlPlane, Launch, Proxy, free_port, wait_for};

/// Over a Service the API server speaks HTTP/1.1, so parallel requests reach both replicas.
pub struct Pair {
    pub replicas: [Admitd; 2],
    pub proxy: Proxy,
    launch: Launch,
}

impl Pair {
    /// Makes what an install would, and starts both replicas at once. The second runs the
    /// binary `ADMITD_TEST_PEER` if that is set, as in the middle of an upgrade.
    pub fn start(plane: &ControlPlane, launch: Launch) -> Self {
        Self::start_with(plane, launch, &plane.kubeconfig("admitd"))
    }

    /// The same, with another way to the API server.
    pub fn start_with(plane: &ControlPlane, launch: Launch, kubeconfig: &Path) -> Self {
        let port = free_port();
        plane.create(&namespace("admitd-system"));
        let service = named("v1", "Service", "admitd-system", "admitd").with_spec(json!({"ports": [{"port": port}]}));
        let service = plane.create(&service).ok();
        for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
            let configuration = named("admissionregistration.k8s.io/v1", kind, "", "admitd");
            plane.create(&configuration).ok();
        }
        let launch = launch
            .kubeconfig(kubeconfig)
            .args(["--service=admitd".into(), format!("--service-port={port}")]);
        let second = match std::env::var_os("ADMITD_TEST_PEER") {
            Some(binary) => launch.clone().binary(binary),
            None => launch.clone(),
        };
        let mut replicas = [launch.spawn(), second.spawn()];
        let cluster_ip = service["spec"]["clusterIP"].as_str().unwrap();
        let address = SocketAddr::new(cluster_ip.parse().unwrap(), port);
        let proxy = Proxy::start(address, &ports_of(&replicas));
        for replica in &mut replicas {
            replica.await_ready();
        }
        Admitd::await_calls(&replicas.each_ref(), plane);
        Self {
            replicas,
            proxy,
            launch,
        }
    }

    /// The index of the replica that holds the Lease.
    pub fn leader(&self) -> usize {
        wait_for("a leader", || {
            self.replicas
                .iter()
                .position(|replica| replica.metric("admitd_leader", &[]) == 1.0)
        })
    }

    /// Starts a new replica in the place of one, and returns the old one, which gets no new connections.
    pub fn replace(&mut self, index: usize) -> Admitd {
        let old = std::mem::replace(&mut self.replicas[index], self.launch.start());
        self.proxy.set_backends(&ports_of(&self.replicas));
        old
    }

    /// The sum of a metric over both replicas.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.replicas.iter().map(|replica| replica.metric(name, labels)).sum()
    }
}

fn ports_of(replicas: &[Admitd]) -> Vec<u16> {
    replicas.iter().map(|replica| replica.port).collect()
}
