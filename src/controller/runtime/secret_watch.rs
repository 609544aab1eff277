//! Watching one Secret by its name, where no informer covers it.

use std::time::Duration;

use admitd_core::k8s::core::SECRETS;
use admitd_core::k8s::object::Object;
use admitd_core::k8s::resource::Key;
use tokio_util::task::AbortOnDropHandle;

use crate::kube::{Cluster, Collection};

const RETRY: Duration = Duration::from_secs(5);

/// A Secret as a plan read it.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct SecretVersion {
    pub key: Key,
    /// `None` if it did not exist.
    pub version: Option<u64>,
}

/// Waits for a Secret to leave the version that a plan was made from.
pub(super) struct SecretWatch {
    secret: SecretVersion,
    task: AbortOnDropHandle<()>,
}

impl SecretWatch {
    pub fn start(cluster: Cluster, secret: SecretVersion, on_change: impl FnOnce() + Send + 'static) -> Self {
        let watched = secret.clone();
        let task = tokio::spawn(async move {
            wait_for_change(&cluster, &watched).await;
            on_change();
        });
        Self {
            secret,
            task: AbortOnDropHandle::new(task),
        }
    }

    pub fn has_changed(&self) -> bool {
        self.task.is_finished()
    }

    pub fn is_waiting_on(&self, secret: &SecretVersion) -> bool {
        self.secret == *secret && !self.has_changed()
    }
}

async fn wait_for_change(cluster: &Cluster, secret: &SecretVersion) {
    let secrets = Collection::of(&SECRETS).within(&secret.key.namespace).metadata();
    loop {
        let Ok((current, list_version)) = cluster.observe(&secrets, &secret.key.name).await else {
            tokio::time::sleep(RETRY).await;
            continue;
        };
        if current.as_deref().and_then(version_of) != secret.version {
            return;
        }
        cluster.changed(&secrets, &secret.key.name, list_version).await;
    }
}

fn version_of(json: &str) -> Option<u64> {
    let object = Object::parse(json).ok()?;
    Some(object.meta.version())
}
