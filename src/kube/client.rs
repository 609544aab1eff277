//! Calls about one object. Objects stay JSON text, so that each reader decodes only what it needs.

use std::time::Duration;

use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::k8s::text::Quoted;
use kube::api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions, PropagationPolicy};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::collection::Collection;
use super::connection::Connection;
use super::error::{ApiError, ApiResult, decode, found};

/// The field manager of our writes, unless one has its own.
pub const MANAGER: &str = "admitd";

pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// How to change an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// A JSON merge patch. It never creates.
    Merge,
    /// Server-side apply.
    Apply { manager: &'static str, force: bool },
}

pub(super) type Call = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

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
pub struct Cluster(pub(super) kube::Client);

impl Cluster {
    pub async fn connect(connection: &Connection) -> anyhow::Result<Self> {
        Ok(Self(connection.client_config().await?.try_into()?))
    }

    pub(super) async fn call_within(&self, call: Call, timeout: Duration) -> ApiResult<String> {
        let request = call.map_err(ApiError::malformed)?;
        match tokio::time::timeout(timeout, self.0.request_text(request)).await {
            Ok(answer) => Ok(answer?),
            Err(_) => Err(ApiError::unanswered(format_args!("timed out after {timeout:?}"))),
        }
    }

    pub(super) async fn call(&self, call: Call) -> ApiResult<String> {
        self.call_within(call, CALL_TIMEOUT).await
    }

    /// One object's JSON.
    pub async fn get(&self, at: &Collection, name: &str) -> ApiResult<Option<String>> {
        let name = path_segment(name)?;
        let params = GetParams::default();
        let call = if at.metadata_only {
            at.request().get_metadata(name, &params)
        } else {
            at.request().get(name, &params)
        };
        found(self.call(call).await)
    }

    /// One object, decoded.
    pub async fn get_as<T: DeserializeOwned>(&self, at: &Collection, name: &str) -> ApiResult<Option<T>> {
        self.get(at, name).await?.as_deref().map(decode).transpose()
    }

    /// One object of a resource that has several versions, in the first that is served.
    pub async fn get_any_version(&self, of: Collection, versions: &[&str], key: &Key) -> ApiResult<Option<String>> {
        for version in versions {
            let at = of.clone().version(version).within(&key.namespace);
            if let Some(text) = self.get(&at, &key.name).await? {
                return Ok(Some(text));
            }
        }
        Ok(None)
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
        if !metadata["resourceVersion"].is_string() {
            return self.call(at.request().create(&params, body)).await;
        }
        let name = metadata["name"].as_str().unwrap_or_default();
        match self.call(at.request().replace(name, &params, body)).await {
            // Deleted since it was read is one more way of losing the race.
            Err(error) if error.is_not_found() => Err(ApiError { code: 409, ..error }),
            outcome => outcome,
        }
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
