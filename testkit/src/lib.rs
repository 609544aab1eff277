//! A real etcd and kube-apiserver on loopback, and admitd behind them: for the tests, the
//! benchmarks and the demo. What goes wrong here panics, with advice where there is some.

mod api;
mod audit;
mod control_plane;
mod controllers;
pub mod crds;
mod etcd;
mod launch;
pub mod measure;
mod mock;
mod node;
pub mod objects;
mod pair;
mod parallel;
mod pod_watch;
mod pool;
mod process;
mod programs;
mod prometheus;
mod proxy;
mod server;
mod servers;
mod snapshot;
pub mod tls;
mod wait;

pub use api::{Api, Reply, agent, path_of};
pub use audit::AuditEvent;
pub use control_plane::ControlPlane;
pub use controllers::Controllers;
pub use launch::Launch;
pub use mock::{Call, Mock};
pub use node::NodeCluster;
pub use pair::Pair;
pub use parallel::in_parallel;
pub use pod_watch::PodWatch;
pub use process::{Output, Process, free_port, run};
pub use programs::program;
pub use prometheus::Prometheus;
pub use proxy::Proxy;
pub use server::Admitd;
pub use wait::{PATIENCE, wait_for, wait_until, wait_within};
