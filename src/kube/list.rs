//! Listing and watching sets of objects.

use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use kube::api::{ListParams, WatchParams};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::client::{CALL_TIMEOUT, Cluster};
use super::collection::Collection;
use super::error::{ApiError, ApiResult, decode, found};

const PAGE: u32 = 500;
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);
/// The API server ends a watch after this long. One that outlives it has gone silent.
const WATCH_SECONDS: u32 = 20;
const WATCH_GRACE: Duration = Duration::from_secs(5);

/// One page of a list.
#[derive(Deserialize)]
pub struct Page<'a> {
    /// The kind of its items, followed by `List`.
    #[serde(default)]
    pub kind: String,
    metadata: PageMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Page<'_> {
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.items.iter().flatten().map(|item| item.get())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    r#continue: String,
}

/// What a watch reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl Cluster {
    /// A consistent list, a page at a time. Returns its version.
    pub async fn list(&self, of: &Collection, mut each: impl FnMut(&Page)) -> ApiResult<u64> {
        let mut params = ListParams {
            label_selector: of.label_selector(),
            field_selector: of.field_selector(),
            limit: Some(PAGE),
            ..ListParams::default()
        };
        loop {
            let call = if of.metadata_only {
                of.request().list_metadata(&params)
            } else {
                of.request().list(&params)
            };
            let text = self.call_within(call, PAGE_TIMEOUT).await?;
            let page: Page = decode(&text)?;
            each(&page);
            if page.metadata.r#continue.is_empty() {
                return Ok(page.metadata.resource_version.parse().unwrap_or(0));
            }
            params.continue_token = Some(page.metadata.r#continue);
        }
    }

    /// Reports events after `version` until the API server ends the watch, or `each` returns false.
    pub async fn watch(
        &self,
        of: &Collection,
        version: u64,
        mut each: impl FnMut(EventType, &str) -> bool,
    ) -> ApiResult<()> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: EventType,
            #[serde(borrow)]
            object: &'a RawValue,
        }

        let params = WatchParams {
            label_selector: of.label_selector(),
            field_selector: of.field_selector(),
            timeout: Some(WATCH_SECONDS),
            ..WatchParams::default()
        };
        let request = of.request();
        let version = version.to_string();
        let call = if of.metadata_only {
            request.watch_metadata(&params, &version)
        } else {
            request.watch(&params, &version)
        };
        let events = async {
            let opened = tokio::time::timeout(CALL_TIMEOUT, self.0.request_stream(call.map_err(ApiError::unanswered)?));
            let mut lines = std::pin::pin!(opened.await.map_err(ApiError::unanswered)??.lines());
            while let Some(line) = lines.next().await {
                let line = line.map_err(ApiError::unanswered)?;
                let event: Event = decode(&line)?;
                if event.r#type == EventType::Error {
                    return Err(kube::Error::Api(decode(event.object.get())?).into());
                }
                if !each(event.r#type, event.object.get()) {
                    break;
                }
            }
            Ok(())
        };
        let limit = Duration::from_secs(WATCH_SECONDS.into()) + WATCH_GRACE;
        tokio::time::timeout(limit, events)
            .await
            .map_err(|_| ApiError::unanswered("the watch went silent"))?
    }

    /// One object, and a version from which [`Cluster::changed`] can wait for it to change.
    pub async fn observe(&self, at: &Collection, name: &str) -> ApiResult<(Option<String>, u64)> {
        let mut object = None;
        let version = self
            .list(&at.clone().only(name), |page| {
                object = page.items().next().map(String::from).or(object.take())
            })
            .await?;
        Ok((object, version))
    }

    /// Returns when the object may have changed since `version`, and at the latest after a watch's time.
    pub async fn changed(&self, at: &Collection, name: &str, version: u64) {
        let at = at.clone().only(name).metadata();
        if self
            .watch(&at, version, |event, _| event == EventType::Bookmark)
            .await
            .is_err()
        {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// The versions in which `group` is served, the preferred one first.
    pub async fn versions_of(&self, group: &str) -> ApiResult<Vec<String>> {
        if group.is_empty() {
            return Ok(vec!["v1".into()]);
        }
        let call = kube::core::Request::new("/apis").get(group, &Default::default());
        let Some(text) = found(self.call(call).await)? else {
            return Ok(Vec::new());
        };
        let group: k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup = decode(&text)?;
        Ok(group
            .preferred_version
            .into_iter()
            .chain(group.versions)
            .map(|served| served.version)
            .collect())
    }
}
