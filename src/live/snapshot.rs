//! A view from one list of each source, for the commands.

use admitd_core::store::{Feed, Update};
use admitd_webhooks::view::{View, ViewSpec};
use anyhow::Context;
use jiff::Timestamp;

use crate::kube::rows::list_rows;
use crate::kube::{Cluster, Collection, PAGE_SIZE};

/// A view of the cluster as it is now, from one list of each source.
pub async fn snapshot(cluster: &Cluster, spec: &ViewSpec) -> anyhow::Result<View> {
    let mut view = View::default();
    view.declare(
        spec,
        |source| if source.watched { Feed::Complete } else { Feed::ByName },
    );
    for source in spec.sources.iter().filter(|source| source.watched) {
        let listed = list_rows(cluster, source, &Collection::feeding(source), PAGE_SIZE, |text| {
            source.row(text).ok()
        })
        .await;
        let update = match listed.with_context(|| format!("cannot list {}", source.resource))? {
            Some(listed) => Update::List(listed.rows, listed.version),
            None => Update::Absent,
        };
        view.apply(source, update, Timestamp::now());
    }
    Ok(view)
}
