//! What the tests of this layer share.

use std::path::PathBuf;

use admitd_testkit::PATIENCE;

use super::client::Cluster;
use super::connection::Connection;

pub async fn connect(kubeconfig: PathBuf) -> Cluster {
    let _ = admitd_certs::provider().install_default();
    let connection = Connection {
        kubeconfig: Some(kubeconfig),
        context: None,
    };
    Cluster::connect_without_retries(&connection).await.unwrap()
}

/// Fails the test if `condition` never comes about.
pub async fn eventually<T>(what: &str, condition: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, condition).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
