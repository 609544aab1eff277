//! The status of one cluster's quotas: kept up to date by watches, or worked out once from files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::{Key, Resource};
use admitd_core::store::{Projection, Row, Source, Update};
use admitd_quota::api::applied_gpu_quota::{APPLIED_QUOTAS, AppliedStatus};
use admitd_quota::api::cluster_gpu_quota::{ClusterGpuQuota, ClusterGpuQuotaStatus};
use admitd_webhooks::view::ViewSpec;
use anyhow::{Context, Result};
use jiff::Timestamp;
use parking_lot::{RwLock, RwLockReadGuard};
use serde::Deserialize;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::kube::{Cluster, Collection, Reflector, found};
use crate::manifest::state::view_of_files;
use crate::report::applied::{self, Applied};
use crate::report::clusters::{Access, Origin};
use crate::telemetry::metrics::Metrics;

/// A quiet watch cannot tell a quiet cluster from a lost one, so the API server is asked this often.
const PING_PERIOD: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(4);

/// A ClusterGPUQuota.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct TreeQuota {
    pub parent: Option<String>,
    pub default: bool,
    #[serde(skip)]
    pub status: ClusterGpuQuotaStatus,
}

impl Projection for TreeQuota {
    const RESOURCE: Resource = ClusterGpuQuota::RESOURCE;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        let status = object.status().unwrap_or_default();
        Ok(Self {
            status,
            ..object.spec().unwrap_or_default()
        })
    }
}

#[derive(Default)]
pub struct Statuses {
    /// Empty for a tenant.
    pub quotas: BTreeMap<Key, TreeQuota>,
    pub applied: BTreeMap<Key, AppliedStatus>,
    /// The time at which the API server last answered, if it no longer does.
    pub lost_since: Option<Timestamp>,
    /// The reason why each watch that fails does, by its resource.
    pub failures: BTreeMap<&'static str, String>,
    pub is_loading: bool,
}

pub struct Followed {
    pub origin: Origin,
    statuses: Arc<RwLock<Statuses>>,
    _watches: Vec<Reflector>,
    _ping: Option<AbortOnDropHandle<()>>,
}

impl Followed {
    /// `spec` says how workloads in files are counted.
    pub async fn start(origin: Origin, namespace: Option<&str>, spec: &ViewSpec) -> Result<Self> {
        let statuses = Arc::new(RwLock::new(Statuses::default()));
        let (mut watches, mut ping) = (Vec::new(), None);
        match &origin.access {
            Access::Files(paths) => {
                *statuses.write() =
                    Statuses::of_files(paths, applied::read(&origin.access, namespace).await?, namespace, spec)?
            }
            Access::Live(cluster) => {
                let applied = Collection::of(&APPLIED_QUOTAS).within(namespace.unwrap_or_default());
                let advice = if namespace.is_none() {
                    " (with a tenant's rights, pass -n)"
                } else {
                    ""
                };
                found(cluster.list(&applied.clone().only("none"), |_| {}).await)
                    .with_context(|| format!("cannot list {APPLIED_QUOTAS}{advice}"))?;
                statuses.write().is_loading = true;
                watches.push(watch::<Applied, _>(
                    cluster,
                    applied.clone(),
                    &statuses,
                    |all| &mut all.applied,
                    |own| own.0.clone(),
                ));
                if namespace.is_none() {
                    watches.push(watch::<TreeQuota, _>(
                        cluster,
                        Collection::of(&TreeQuota::RESOURCE),
                        &statuses,
                        |all| &mut all.quotas,
                        Clone::clone,
                    ));
                }
                ping = Some(AbortOnDropHandle::new(tokio::spawn(keep_asking(
                    cluster.clone(),
                    applied,
                    statuses.clone(),
                ))));
            }
        }
        Ok(Self {
            origin,
            statuses,
            _watches: watches,
            _ping: ping,
        })
    }

    pub fn name(&self) -> &str {
        self.origin.name.as_deref().unwrap_or_default()
    }

    /// Never hold this across an `await`.
    pub fn read(&self) -> RwLockReadGuard<'_, Statuses> {
        self.statuses.read()
    }
}

impl Statuses {
    /// Where files have a namespace's AppliedGPUQuotas, those count, since only they know what is idle.
    fn of_files(
        paths: &[PathBuf],
        exported: Vec<(Key, AppliedStatus)>,
        only: Option<&str>,
        spec: &ViewSpec,
    ) -> Result<Self> {
        let mut statuses = Self {
            applied: exported.into_iter().collect(),
            ..Self::default()
        };
        let view = view_of_files(paths, spec)?;
        let Some(view) = view.usage_view() else {
            return Ok(statuses);
        };
        for summary in view
            .summaries()
            .into_iter()
            .filter(|own| own.id.is_cluster() && only.is_none())
        {
            let quota = TreeQuota {
                status: summary.status(),
                default: summary.is_default,
                parent: summary.parent,
            };
            statuses.quotas.insert(Key::new("", summary.id.name()), quota);
        }
        for namespace in view
            .usage
            .namespaces()
            .filter(|name| only.is_none_or(|only| only == *name))
        {
            if statuses.applied_in(namespace).next().is_none() {
                let numbered = view.applied_in(namespace).into_iter().enumerate();
                statuses
                    .applied
                    .extend(numbered.map(|(index, status)| (Key::new(namespace, &format!("{index:02}")), status)));
            }
        }
        Ok(statuses)
    }

    pub fn applied_in(&self, namespace: &str) -> impl Iterator<Item = &AppliedStatus> {
        let from_first = self.applied.range(Key::new(namespace, "")..);
        from_first
            .take_while(move |(key, _)| key.namespace == namespace)
            .map(|(_, status)| status)
    }
}

/// Keeps the map that `map_of` picks in step with `collection`.
fn watch<P: Projection, T: 'static>(
    cluster: &Cluster,
    collection: Collection,
    statuses: &Arc<RwLock<Statuses>>,
    map_of: fn(&mut Statuses) -> &mut BTreeMap<Key, T>,
    copy: fn(&P) -> T,
) -> Reflector {
    let statuses = statuses.clone();
    let entry = move |(key, row): (Key, Row)| Some((key, copy(row.data()?)));
    let sink = move |update| {
        let statuses = &mut *statuses.write();
        statuses.is_loading &= P::RESOURCE != APPLIED_QUOTAS;
        statuses.failures.remove(P::RESOURCE.plural);
        match update {
            Update::List(rows, _) => *map_of(statuses) = rows.into_iter().filter_map(entry).collect(),
            Update::Put(key, row) => map_of(statuses).extend(entry((key, row))),
            Update::Delete(key, _) => drop(map_of(statuses).remove(&key)),
            Update::Absent => map_of(statuses).clear(),
            Update::Failed(cause) => drop(statuses.failures.insert(P::RESOURCE.plural, cause.to_string())),
            Update::Bookmark(_) => {}
        }
    };
    Reflector::start(
        cluster.clone(),
        Source::of::<P>(),
        collection,
        Arc::new(Metrics::new()),
        sink,
    )
}

async fn keep_asking(cluster: Cluster, applied: Collection, statuses: Arc<RwLock<Statuses>>) {
    let (nothing, mut last_answer) = (applied.only("none"), Timestamp::now());
    loop {
        sleep(PING_PERIOD).await;
        let has_answered = timeout(PING_TIMEOUT, cluster.list(&nothing, |_| {}))
            .await
            .is_ok_and(|listed| found(listed).is_ok());
        last_answer = if has_answered { Timestamp::now() } else { last_answer };
        statuses.write().lost_since = (!has_answered).then_some(last_answer);
    }
}
