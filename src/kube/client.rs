//! Calls about one object. Objects stay JSON text, so that each reader decodes only what it needs.

use std::sync::Arc;
use std::time::Duration;

use admitd_core::k8s::text::Quoted;
use futures::AsyncReadExt;
use http::HeaderValue;
use http::header::ACCEPT;
use kube::api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions, PropagationPolicy};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::collection::Collection;
use super::connection::Connection;
use super::error::{ApiError, ApiResult, decode, found, within};
use super::pool::{Call, Pool, WhenThrottled};

/// The field manager of our writes, unless one has its own.
pub const MANAGER: &str = "admitd";

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const LARGE_ANSWER: u64 = 256 << 10;

/// How to change an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// A JSON merge patch. It never creates.
    Merge,
    /// Like `Merge`, but the items of a built-in list go by their names.
    StrategicMerge,
    /// Server-side apply.
    Apply { manager: &'static str, force: bool },
}

/// Names come from users' objects, and go into a URL.
fn path_segment(name: &str) -> ApiResult<&str> {
    let is_plain = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte));
    if is_plain && !name.trim_matches('.').is_empty() {
        return Ok(name);
    }
    Err(ApiError {
        code: 422,
        message: format!("{} cannot be the name of an object", Quoted(name)),
    })
}

#[derive(Clone)]
pub struct Cluster {
    pub(super) pool: Arc<Pool>,
}

impl Cluster {
    /// A client for a command. When the API server answers with `Retry-After`, it waits and tries again.
    pub async fn connect(connection: &Connection) -> anyhow::Result<Self> {
        Self::new(connection, WhenThrottled::Wait).await
    }

    /// A client for the server, whose callers have deadlines and retry in their own ways. While a `Retry-After`
    /// lasts, their calls fail without being sent.
    pub async fn connect_without_retries(connection: &Connection) -> anyhow::Result<Self> {
        Self::new(connection, WhenThrottled::Fail).await
    }

    async fn new(connection: &Connection, when_throttled: WhenThrottled) -> anyhow::Result<Self> {
        let pool = Pool::new(connection.client_config().await?, when_throttled)?;
        Ok(Self { pool: Arc::new(pool) })
    }

    pub(super) async fn call(&self, call: Call) -> ApiResult<String> {
        self.call_limited(call, None).await
    }

    /// An answer that turns out to be large is read on only with a permit from `large_answers`.
    async fn call_limited(&self, call: Call, large_answers: Option<&Semaphore>) -> ApiResult<String> {
        let mut body = self.pool.send(call, CALL_TIMEOUT).await?;
        let answer = async {
            let mut bytes = Vec::new();
            let read = (&mut body)
                .take(LARGE_ANSWER)
                .read_to_end(&mut bytes)
                .await
                .map_err(ApiError::unanswered)?;
            let _permit = match large_answers {
                Some(permits) if read as u64 == LARGE_ANSWER => permits.acquire().await.ok(),
                _ => None,
            };
            body.read_to_end(&mut bytes).await.map_err(ApiError::unanswered)?;
            String::from_utf8(bytes).map_err(ApiError::unanswered)
        };
        within(CALL_TIMEOUT, answer).await?
    }

    /// One object's JSON.
    pub async fn get(&self, at: &Collection, name: &str) -> ApiResult<Option<String>> {
        self.get_limited(at, name, None).await
    }

    pub(crate) async fn get_limited(
        &self,
        at: &Collection,
        name: &str,
        large_answers: Option<&Semaphore>,
    ) -> ApiResult<Option<String>> {
        let name = path_segment(name)?;
        let params = GetParams::default();
        let call = if at.metadata_only {
            at.request().get_metadata(name, &params)
        } else {
            at.request().get(name, &params)
        };
        found(self.call_limited(call, large_answers).await)
    }

    /// One object, decoded.
    pub async fn get_as<T: DeserializeOwned>(&self, at: &Collection, name: &str) -> ApiResult<Option<T>> {
        self.get(at, name).await?.as_deref().map(decode).transpose()
    }

    /// Creates `object`, or replaces it if it has a `resourceVersion`: a compare-and-swap.
    pub async fn swap(&self, at: &Collection, object: &impl Serialize) -> ApiResult<String> {
        let object = serde_json::to_value(object).map_err(ApiError::malformed)?;
        let body = object.to_string().into_bytes();
        let params = PostParams {
            field_manager: Some(MANAGER.into()),
            ..PostParams::default()
        };
        let metadata = &object["metadata"];
        let is_new = !metadata["resourceVersion"].is_string();
        let name = metadata["name"].as_str().unwrap_or_default();
        let mut call = if is_new {
            at.request().create(&params, body)
        } else {
            at.request().replace(name, &params, body)
        };
        if at.metadata_only
            && let Ok(request) = &mut call
        {
            request
                .headers_mut()
                .insert(ACCEPT, HeaderValue::from_static(METADATA_ONLY));
        }
        match self.call(call).await {
            // Deleted since it was read is one more way of losing the race.
            Err(error) if error.is_not_found() && !is_new => Err(ApiError { code: 409, ..error }),
            outcome => outcome,
        }
    }

    /// Asks whether `object` could be created.
    pub async fn dry_run(&self, at: &Collection, object: &Value) -> ApiResult<()> {
        let params = PostParams {
            dry_run: true,
            ..PostParams::default()
        };
        self.call(at.request().create(&params, object.to_string().into_bytes()))
            .await
            .map(drop)
    }

    /// Patches an object, or its `subresource` unless that is empty.
    pub async fn patch(
        &self,
        at: &Collection,
        name: &str,
        subresource: &str,
        how: Change,
        body: &Value,
    ) -> ApiResult<String> {
        let name = path_segment(name)?;
        let (params, patch) = match how {
            Change::Merge => (PatchParams::apply(MANAGER), Patch::Merge(body)),
            Change::StrategicMerge => (PatchParams::apply(MANAGER), Patch::Strategic(body)),
            Change::Apply { manager, force } => (
                PatchParams {
                    force,
                    ..PatchParams::apply(manager)
                },
                Patch::Apply(body),
            ),
        };
        let call = match subresource {
            "" => at.request().patch(name, &params, &patch),
            _ => at.request().patch_subresource(subresource, name, &params, &patch),
        };
        self.call(call).await
    }

    /// Deletes an object, and with a `uid` only that one. Returns whether it was there.
    pub async fn delete(&self, at: &Collection, name: &str, uid: Option<&str>) -> ApiResult<bool> {
        let params = DeleteParams {
            preconditions: uid.map(|uid| Preconditions {
                uid: Some(uid.into()),
                resource_version: None,
            }),
            propagation_policy: Some(PropagationPolicy::Background),
            ..DeleteParams::default()
        };
        let deleted = found(self.call(at.request().delete(name, &params)).await)?;
        Ok(deleted.is_some())
    }
}
