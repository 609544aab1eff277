//! Calls to the Kubernetes API. Objects stay JSON text, so that one odd object cannot fail a list.

mod collection;
mod lease;
pub mod live_view;
pub mod permission;
mod reflector;

use std::path::PathBuf;
use std::time::Duration;

use admitd_webhooks::k8s::resource::{Key, Resource};
use admitd_webhooks::k8s::text::Quoted;
use anyhow::Context;
use kube::api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions, PropagationPolicy};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use collection::{Collection, Page};
pub use lease::{LEASE_NAME, LEASES, Lease};
pub use reflector::{Reflector, list_into};

/// The field manager of our writes, unless one has its own.
pub const MANAGER: &str = "admitd";

pub const CRDS: Resource = Resource::built_in(
    "apiextensions.k8s.io",
    "customresourcedefinitions",
    "CustomResourceDefinition",
)
.cluster_scoped();

const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// A call that failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status; 0 if there was no answer, and so the outcome is unknown.
    pub code: u16,
    pub message: String,
}

impl ApiError {
    fn unanswered(cause: impl std::fmt::Display) -> Self {
        Self {
            code: 0,
            message: format!("no answer from the API server: {cause}"),
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// Someone else wrote first.
    pub fn is_conflict(&self) -> bool {
        self.code == 409
    }

    /// Whether the same call may well work in a moment.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, 0 | 408 | 409 | 410 | 429 | 500..)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self {
                code: status.code,
                message: status.message,
            },
            other => Self::unanswered(anyhow::Error::from(other).root_cause()),
        }
    }
}

pub type ApiResult<T> = Result<T, ApiError>;

/// Turns "not found" into `None`.
pub fn found<T>(result: ApiResult<T>) -> ApiResult<Option<T>> {
    result
        .map(Some)
        .or_else(|error| if error.is_not_found() { Ok(None) } else { Err(error) })
}

/// Decodes an answer. The error leaves out serde's message, which may quote a Secret.
pub fn decode<'a, T: serde::Deserialize<'a>>(text: &'a str) -> ApiResult<T> {
    serde_json::from_str(text).map_err(|error| ApiError {
        code: 502,
        message: format!("an answer is unreadable at column {}", error.column()),
    })
}

/// How to change an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// A JSON merge patch. It never creates.
    Merge,
    /// Server-side apply.
    Apply { manager: &'static str, force: bool },
}

type Call = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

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

/// Which cluster.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig file [default: in-cluster, else as kubectl finds it]
    #[arg(long, env = "ADMITD_KUBECONFIG", value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, env = "ADMITD_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
}

#[derive(Clone)]
pub struct Cluster(kube::Client);

impl Cluster {
    pub async fn connect(connection: &Connection) -> anyhow::Result<Self> {
        let options = KubeConfigOptions {
            context: connection.context.clone(),
            ..KubeConfigOptions::default()
        };
        let in_cluster = || kube::Config::incluster().ok().filter(|_| connection.context.is_none());
        let mut config = match (&connection.kubeconfig, in_cluster()) {
            (Some(path), _) => {
                let file = Kubeconfig::read_from(path).with_context(|| format!("cannot read {}", path.display()))?;
                kube::Config::from_custom_kubeconfig(file, &options).await?
            }
            (None, Some(config)) => config,
            (None, None) => (kube::Config::from_kubeconfig(&options).await)
                .context("no cluster is configured; give --kubeconfig, or --state to work from files")?,
        };
        // Callers have deadlines, and retry in their own ways.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        Ok(Self(config.try_into()?))
    }

    async fn call_within(&self, call: Call, timeout: Duration) -> ApiResult<String> {
        let request = call.map_err(|error| ApiError {
            code: 400,
            message: error.to_string(),
        })?;
        let answer = tokio::time::timeout(timeout, self.0.request_text(request)).await;
        Ok(answer.map_err(|_| ApiError::unanswered(format_args!("timed out after {timeout:?}")))??)
    }

    async fn call(&self, call: Call) -> ApiResult<String> {
        self.call_within(call, CALL_TIMEOUT).await
    }

    /// One object's JSON.
    pub async fn get(&self, at: &Collection, name: &str) -> ApiResult<Option<String>> {
        let (request, name, params) = (at.request(), path_segment(name)?, GetParams::default());
        found(
            self.call(if at.metadata_only {
                request.get_metadata(name, &params)
            } else {
                request.get(name, &params)
            })
            .await,
        )
    }

    /// One object, decoded.
    pub async fn get_as<T: DeserializeOwned>(&self, at: &Collection, name: &str) -> ApiResult<Option<T>> {
        self.get(at, name).await?.as_deref().map(decode).transpose()
    }

    /// Creates `object`, or replaces it if it has a `resourceVersion`: a compare-and-swap.
    pub async fn swap(&self, at: &Collection, object: &impl Serialize) -> ApiResult<String> {
        let object = serde_json::to_value(object).map_err(|error| ApiError {
            code: 400,
            message: error.to_string(),
        })?;
        let params = PostParams {
            field_manager: Some(MANAGER.into()),
            ..PostParams::default()
        };
        let (metadata, body) = (&object["metadata"], object.to_string().into_bytes());
        match metadata["name"]
            .as_str()
            .filter(|_| metadata["resourceVersion"].is_string())
        {
            // Deleted since it was read is one more way of losing the race.
            Some(name) => (self.call(at.request().replace(name, &params, body)).await).map_err(|error| {
                if error.is_not_found() {
                    ApiError { code: 409, ..error }
                } else {
                    error
                }
            }),
            None => self.call(at.request().create(&params, body)).await,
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
        let (manager, force, patch) = match how {
            Change::Merge => (MANAGER, false, Patch::Merge(body)),
            Change::Apply { manager, force } => (manager, force, Patch::Apply(body)),
        };
        let (request, name, params) = (
            at.request(),
            path_segment(name)?,
            PatchParams {
                force,
                ..PatchParams::apply(manager)
            },
        );
        self.call(match subresource {
            "" => request.patch(name, &params, &patch),
            _ => request.patch_subresource(subresource, name, &params, &patch),
        })
        .await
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
        Ok(found(self.call(at.request().delete(name, &params)).await)?.is_some())
    }

    /// One object of a resource that has several versions, in the first that is served.
    pub async fn get_any_version(&self, of: Collection, versions: &[&str], key: &Key) -> ApiResult<Option<String>> {
        for version in versions {
            if let Some(text) = self
                .get(&of.clone().version(version).within(&key.namespace), &key.name)
                .await?
            {
                return Ok(Some(text));
            }
        }
        Ok(None)
    }
}
