//! A real etcd and kube-apiserver on loopback, and admitd behind them: for the tests, the
//! benchmarks and the demo. What goes wrong here panics, with advice where there is some.

mod api;
mod audit;
mod browser;
mod control_plane;
mod controllers;
pub mod crds;
mod etcd;
pub mod exporter;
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
mod showcase;
mod snapshot;
pub mod tls;
mod wait;

pub use self::api::{Api, Reply, agent, path_of};
pub use self::audit::AuditEvent;
pub use self::browser::Browser;
pub use self::control_plane::ControlPlane;
pub use self::controllers::{Controllers, STOPPING_MILLISECONDS};
pub use self::launch::Launch;
pub use self::mock::{Call, Mock};
pub use self::node::NodeCluster;
pub use self::pair::Pair;
pub use self::parallel::in_parallel;
pub use self::pod_watch::PodWatch;
pub use self::process::{Output, Process, free_port, run};
pub use self::programs::program;
pub use self::prometheus::Prometheus;
pub use self::proxy::Proxy;
pub use self::server::Admitd;
pub use self::showcase::{Showcase, Ui};
pub use self::wait::{PATIENCE, wait_for, wait_until, wait_within};
