//! Listing the objects of a source as rows.

use admitd_core::k8s::resource::Key;
use admitd_core::store::{Row, Source};
use serde::Deserialize;

use super::client::Cluster;
use super::collection::{CRDS, Collection};
use super::error::{ApiError, ApiResult, found};

pub struct ListedRows {
    /// In the API version that was listed.
    pub collection: Collection,
    pub rows: Vec<(Key, Row)>,
    pub version: u64,
}

/// Lists `collection` in an API version that `source` can read. `None` means that the cluster has none.
pub async fn list_rows(
    cluster: &Cluster,
    source: &Source,
    collection: &Collection,
    page_size: u32,
    row: impl Fn(&str) -> Option<(Key, Row)>,
) -> ApiResult<Option<ListedRows>> {
    for api_version in readable_versions(cluster, source).await {
        let collection = collection.clone().version(api_version);
        let mut rows = Vec::new();
        let keep = |text: &str| rows.extend(row(text).filter(|(_, row)| !row.is_ignored()));
        let listed = cluster.list_in_pages(&collection, page_size, keep).await;
        if listed.as_ref().is_err_and(ApiError::is_forbidden) && is_not_installed(cluster, source).await {
            break;
        }
        if let Some(listed) = found(listed)? {
            return Ok(Some(ListedRows {
                collection,
                rows,
                version: listed.version,
            }));
        }
    }
    Ok(None)
}

/// The API server checks RBAC before it looks for a resource, but an API group that is not there should need none.
async fn is_not_installed(cluster: &Cluster, source: &Source) -> bool {
    let versions = cluster.versions_of(source.resource.group).await;
    versions.is_ok_and(|versions| versions.is_empty())
}

/// The storage version first: a dead conversion webhook fails lists of the others.
async fn readable_versions(cluster: &Cluster, source: &Source) -> Vec<&'static str> {
    #[derive(Deserialize)]
    struct Crd {
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        versions: Vec<Version>,
    }
    #[derive(Deserialize)]
    struct Version {
        name: String,
        storage: bool,
    }

    let mut versions = source.resource.versions.to_vec();
    if source.resource.custom
        && versions.len() > 1
        && let Ok(Some(Crd { spec })) = cluster
            .get_as(&Collection::of(&CRDS), &source.resource.to_string())
            .await
        && let Some(stored) = spec.versions.iter().find(|version| version.storage)
    {
        versions.sort_by_key(|version| *version != stored.name);
    }
    versions
}
