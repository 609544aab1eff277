//! Finding out what became of overdue writes.
//!
//! No request waits for this. An entry whose GET is slow or fails goes on counting, against its own
//! quotas only, and each namespace has a task of its own, so that it holds up no other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::Key;
use admitd_core::store::Source;
use admitd_quota::admit::change::Write;
use admitd_quota::ledger::round::Probes;
use admitd_quota::ledger::{Ledger, Probe};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use crate::kube::{ApiResult, Cluster, decode, found};
use crate::live::LiveView;
use crate::live::lookups::Lookups;

const CONCURRENT_PER_NAMESPACE: usize = 4;
const AFTER_FAILURE: Duration = Duration::from_secs(5);

/// A resource and an object of it. One GET settles all overdue writes to the object.
type ObjectId = (String, Key);

fn id(write: &Write) -> ObjectId {
    (write.resource.clone(), write.object.clone())
}

pub(super) struct Prober {
    shared: Arc<Shared>,
    tasks_by_namespace: HashMap<String, AbortOnDropHandle<()>>,
}

struct Shared {
    cluster: Cluster,
    live: Arc<LiveView>,
    /// The prober's own GETs, apart from those of reviews, which a backlog would delay.
    lookups: Lookups,
    /// Kept until a swap has stored their effect.
    probes: Mutex<HashMap<ObjectId, Probe>>,
}

impl Prober {
    pub fn new(cluster: Cluster, live: Arc<LiveView>) -> Self {
        let shared = Shared {
            cluster: cluster.clone(),
            live,
            lookups: Lookups::new(cluster),
            probes: Mutex::default(),
        };
        Self {
            shared: Arc::new(shared),
            tasks_by_namespace: HashMap::new(),
        }
    }
}

impl Probes for Prober {
    fn expire(&mut self, ledger: &mut Ledger) {
        let mut probes = self.shared.probes.lock();
        if probes.is_empty() {
            return;
        }
        let of_allowances = ledger.allowances.iter().map(|allowance| id(&allowance.any_write()));
        let ids = ledger.entries.iter().map(|entry| id(&entry.write)).chain(of_allowances);
        *probes = ids.filter_map(|id| probes.remove_entry(&id)).collect();
        ledger.expire_probed(|write| probes.get(&id(write)).copied());
    }

    /// Starts on the `overdue` writes of the namespaces that it is not busy with.
    fn start(&mut self, overdue: Vec<(Source, Write)>) {
        self.tasks_by_namespace.retain(|_, task| !task.is_finished());
        let mut by_namespace: HashMap<String, HashMap<ObjectId, Source>> = HashMap::new();
        for (source, write) in overdue {
            if !self.tasks_by_namespace.contains_key(&write.object.namespace) {
                by_namespace
                    .entry(write.object.namespace.clone())
                    .or_default()
                    .insert(id(&write), source);
            }
        }
        for (namespace, objects) in by_namespace {
            let task = tokio::spawn(self.shared.clone().probe_all(namespace.clone(), objects));
            self.tasks_by_namespace.insert(namespace, AbortOnDropHandle::new(task));
        }
    }
}

impl Shared {
    async fn probe_all(self: Arc<Self>, namespace: String, objects: HashMap<ObjectId, Source>) {
        let probes = stream::iter(objects).map(|(id, source)| self.probe(source, id));
        let outcomes: Vec<_> = probes.buffer_unordered(CONCURRENT_PER_NAMESPACE).collect().await;
        if let Some(error) = outcomes.into_iter().find_map(Result::err) {
            warn!(
                namespace,
                error = error.message,
                "cannot look up an overdue write; its GPUs stay reserved"
            );
            tokio::time::sleep(AFTER_FAILURE).await;
        }
    }

    async fn probe(&self, source: Source, id: ObjectId) -> ApiResult<()> {
        let started = Timestamp::now();
        let version = match &id.1 {
            Key { namespace, name } if name.is_empty() => self.newest_version(&source, namespace).await?,
            key => self.stored_version(&source, key).await?,
        };
        // The watermark will rise to this version, and no round should have to wait for it.
        self.live.reach(&source, version.unwrap_or(0)).await;
        self.probes.lock().insert(id, Probe { started, version });
        Ok(())
    }

    /// The version of the newest object in `namespace`. Nobody knows which objects a lost allowance has admitted.
    async fn newest_version(&self, source: &Source, namespace: &str) -> ApiResult<Option<u64>> {
        for collection in self.live.collections(source) {
            let mut versions = Vec::new();
            let note = |text: &str| versions.push(decode::<Stored>(text).map(|stored| stored.metadata.version()));
            if found(self.cluster.list(&collection.within(namespace).metadata(), note).await)?.is_some() {
                return versions
                    .into_iter()
                    .try_fold(None, |newest, version| Ok(newest.max(Some(version?))));
            }
        }
        Ok(None)
    }

    async fn stored_version(&self, source: &Source, key: &Key) -> ApiResult<Option<u64>> {
        for collection in self.live.collections(source) {
            if let Some(text) = self
                .lookups
                .get(collection.within(&key.namespace).metadata(), &key.name)
                .await?
            {
                return Ok(Some(decode::<Stored>(&text)?.metadata.version()));
            }
        }
        Ok(None)
    }
}

#[derive(Deserialize)]
struct Stored {
    metadata: Meta,
}
