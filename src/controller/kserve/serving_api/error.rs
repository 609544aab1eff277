//! The errors of the serving API.

use http::StatusCode;
use tracing::warn;

use crate::kube::ApiError;

/// An answer other than 200.
pub struct HttpError {
    pub status: StatusCode,
    pub message: &'static str,
}

impl HttpError {
    pub fn new(status: StatusCode, message: &'static str) -> Self {
        Self { status, message }
    }
}

impl From<ApiError> for HttpError {
    fn from(error: ApiError) -> Self {
        warn!(error = error.message, "the serving API cannot ask the API server");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the Kubernetes API cannot be asked")
    }
}
