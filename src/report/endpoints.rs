//! Where an InferencePool's endpoint picker would send requests.

use std::path::PathBuf;

use admitd_core::k8s::resource::Key;
use admitd_core::store::{Answers, Reader, Source, Undecided, Update};
use admitd_webhooks::policy::builtin::llmd::pool::{Member, Pool};
use admitd_webhooks::view::{View, ViewSpec};
use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;

use crate::kube::{Cluster, Collection};
use crate::manifest::Kinds;
use crate::manifest::state::load_state;

pub fn in_files(paths: &[PathBuf], pool: &Key) -> Result<Vec<String>> {
    let (view, _unreadable) = load_state(paths, &view_spec(), &mut Kinds::default(), drop)?;
    endpoints(&view, pool)
}

pub async fn in_cluster(cluster: &Cluster, pool: &Key) -> Result<Vec<String>> {
    let view = fetch(cluster, pool).await?;
    endpoints(&view, pool)
}

fn view_spec() -> ViewSpec {
    let mut spec = ViewSpec::default();
    spec.extend([Source::of::<Pool>(), Source::of::<Member>()], None);
    spec
}

fn endpoints(view: &View, key: &Key) -> Result<Vec<String>> {
    let answers = Answers::default();
    let reader = Reader::new(view.store(), &answers);
    let pool = reader.get::<Pool>(&key.namespace, &key.name).map_err(explain)?;
    let pool = pool.with_context(|| format!("there is no InferencePool {key}"))?;
    let mut endpoints = Vec::new();
    for (_, pod) in reader.list::<Member>(&key.namespace).map_err(explain)? {
        endpoints.extend(pool.endpoints(pod));
    }
    Ok(endpoints)
}

fn explain(undecided: Undecided) -> anyhow::Error {
    match undecided {
        Undecided::Failed(violation) => anyhow!(violation.message),
        Undecided::Needs(need) => anyhow!("{need} is not possible"),
    }
}

/// A view of only the pool and its Pods.
async fn fetch(cluster: &Cluster, key: &Key) -> Result<View> {
    let mut view = View::for_files(&view_spec());
    let pools = Source::of::<Pool>();
    let at = Collection::feeding(&pools).within(&key.namespace);
    let Some(json) = cluster.get(&at, &key.name).await? else {
        return Ok(view);
    };
    let (key, pool_row) = pools.row(&json)?;

    let pods = Source::of::<Member>();
    let selector = pool_row.data().map(label_selector).unwrap_or_default();
    let selected = Collection::feeding(&pods).within(&key.namespace).labelled(&selector);
    let mut pod_rows = Vec::new();
    let listed = cluster
        .list(&selected, |json| pod_rows.extend(pods.row(json).ok()))
        .await?;

    view.apply(&pods, Update::List(pod_rows, listed.version), Timestamp::now());
    view.apply(&pools, Update::Put(key, pool_row), Timestamp::now());
    Ok(view)
}

fn label_selector(pool: &Pool) -> String {
    let terms: Vec<_> = pool
        .match_labels
        .iter()
        .map(|(label, value)| format!("{label}={value}"))
        .collect();
    terms.join(",")
}
