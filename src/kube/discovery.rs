//! Which resources a cluster serves.

use admitd_core::k8s::resource::ResourceName;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResource, APIResourceList};
use serde::de::DeserializeOwned;

use super::client::Cluster;
use super::error::{ApiError, ApiResult, decode, found};

impl Cluster {
    async fn discover<T: DeserializeOwned + Default>(&self, path: &str) -> ApiResult<T> {
        let call = http::Request::get(path).body(Vec::new()).map_err(ApiError::malformed)?;
        let text = found(self.call(Ok(call)).await)?;
        text.map_or(Ok(T::default()), |text| decode(&text))
    }

    /// The core group comes first.
    pub async fn groups(&self) -> ApiResult<Vec<String>> {
        let listed: APIGroupList = self.discover("/apis").await?;
        let named = listed.groups.into_iter().map(|group| group.name);
        Ok([String::new()].into_iter().chain(named).collect())
    }

    /// The versions in which `group` is served, the preferred one first.
    pub async fn versions_of(&self, group: &str) -> ApiResult<Vec<String>> {
        if group.is_empty() {
            return Ok(vec!["v1".into()]);
        }
        let group: APIGroup = self.discover(&format!("/apis/{group}")).await?;
        let served = group.preferred_version.into_iter().chain(group.versions);
        Ok(served.map(|served| served.version).collect())
    }

    /// Each resource of `group`, once for each version that serves it. Subresources are left out.
    pub async fn resources_of(&self, group: &str) -> ApiResult<Vec<(String, APIResource)>> {
        let mut versions = self.versions_of(group).await?;
        versions.sort();
        versions.dedup();
        let mut resources = Vec::new();
        for version in versions {
            let root = if group.is_empty() {
                "/api".into()
            } else {
                format!("/apis/{group}")
            };
            let listed: APIResourceList = self.discover(&format!("{root}/{version}")).await?;
            let own = listed
                .resources
                .into_iter()
                .filter(|resource| !resource.name.contains('/'));
            resources.extend(own.map(|resource| (version.clone(), resource)));
        }
        Ok(resources)
    }

    pub async fn serves(&self, name: &ResourceName) -> ApiResult<bool> {
        let resources = self.resources_of(&name.group).await?;
        Ok(resources.iter().any(|(_, resource)| resource.name == name.plural))
    }
}
