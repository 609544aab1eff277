//! Watching sets of objects, and single ones.

use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use kube::api::WatchParams;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::client::{CALL_TIMEOUT, Cluster};
use super::collection::Collection;
use super::error::{ApiError, ApiResult, decode, within};
use super::pool::Call;

/// The API server ends a watch after this long. One that outlives it has gone silent.
pub(super) const WATCH_SECONDS: u32 = 20;
const WATCH_GRACE: Duration = Duration::from_secs(5);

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
    /// Reports the events after `version` for about `seconds`, or until `each` returns false.
    pub(super) async fn watch(
        &self,
        of: &Collection,
        version: u64,
        seconds: u32,
        each: impl FnMut(EventType, &str) -> bool,
    ) -> ApiResult<()> {
        let params = WatchParams {
            label_selector: of.label_selector(),
            field_selector: of.field_selector(),
            timeout: Some(seconds),
            ..WatchParams::default()
        };
        let version = version.to_string();
        let call = if of.metadata_only {
            of.request().watch_metadata(&params, &version)
        } else {
            of.request().watch(&params, &version)
        };
        let limit = Duration::from_secs(seconds.into()) + WATCH_GRACE;
        let renewed = self.pool.renewed();
        tokio::select! {
            ended = within(limit, self.read_events(call, each)) => ended?,
            () = renewed => Err(ApiError::unanswered("the watch's connection may have gone silent")),
        }
    }

    async fn read_events(&self, call: Call, mut each: impl FnMut(EventType, &str) -> bool) -> ApiResult<()> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: EventType,
            #[serde(borrow)]
            object: &'a RawValue,
        }

        let mut lines = self.pool.send(call, CALL_TIMEOUT).await?.lines();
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
    }

    /// One object, and a version from which [`Cluster::changed`] can wait for it to change.
    pub async fn observe(&self, at: &Collection, name: &str) -> ApiResult<(Option<String>, u64)> {
        let mut object = None;
        let listed = self
            .list(&at.clone().only(name), |text| object = Some(text.to_owned()))
            .await?;
        Ok((object, listed.version))
    }

    /// Returns when the object may have changed since `version`, and at the latest after a watch's time.
    pub async fn changed(&self, at: &Collection, name: &str, version: u64) {
        let at = at.clone().only(name).metadata();
        let watched = self
            .watch(&at, version, WATCH_SECONDS, |event, _| event == EventType::Bookmark)
            .await;
        if watched.is_err() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
