//! Calls that fail, and answers that cannot be read.

use std::time::Duration;

/// A call that failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status; 0 if there was no answer, and so the outcome is unknown.
    pub code: u16,
    pub message: String,
}

impl ApiError {
    pub(super) fn unanswered(cause: impl std::fmt::Display) -> Self {
        Self {
            code: 0,
            message: format!("no answer from the API server: {cause}"),
        }
    }

    /// An answer with an error's status. A proxy, and the API server when it is overloaded, send plain text.
    pub(super) fn answered(status: http::StatusCode, body: &[u8]) -> Self {
        let message = match serde_json::from_slice::<kube::core::Status>(body) {
            Ok(answer) => answer.message,
            Err(_) => String::from_utf8_lossy(body).trim().into(),
        };
        Self {
            code: status.as_u16(),
            message,
        }
    }

    /// A call that could not even be put together.
    pub(super) fn malformed(cause: impl std::fmt::Display) -> Self {
        Self {
            code: 400,
            message: cause.to_string(),
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }

    /// Someone else wrote first.
    pub fn is_conflict(&self) -> bool {
        self.code == 409
    }

    /// Whether a webhook has denied the write.
    pub fn is_denial(&self) -> bool {
        self.message.contains("denied the request")
    }

    /// The version that a watch was to start from is too old.
    pub(super) fn is_expired(&self) -> bool {
        self.code == 410
    }

    /// The API server did not take the call, and may have said how long to wait.
    pub(super) fn is_throttling(&self) -> bool {
        matches!(self.code, 429 | 503)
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
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(error),
    }
}

/// Decodes an answer. The error leaves out serde's message, which may quote a Secret.
pub fn decode<'a, T: serde::Deserialize<'a>>(text: &'a str) -> ApiResult<T> {
    serde_json::from_str(text).map_err(|error| ApiError {
        code: 502,
        message: format!("an answer is unreadable at column {}", error.column()),
    })
}

/// The outcome of `call`, unless that takes longer than `timeout`.
pub async fn within<T>(timeout: Duration, call: impl Future<Output = T>) -> ApiResult<T> {
    let outcome = tokio::time::timeout(timeout, call).await;
    outcome.map_err(|_| ApiError::unanswered(format_args!("timed out after {timeout:?}")))
}
