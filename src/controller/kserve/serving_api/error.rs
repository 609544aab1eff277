//! The errors of the serving API.

use http::StatusCode;
use tracing::warn;

use crate::kube::ApiError;

/// An answer other than 200.
pub struct Refusal(pub StatusCode, pub &'static str);

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        warn!(error = error.message, "the serving API cannot ask the API server");
        Self(StatusCode::SERVICE_UNAVAILABLE, "the Kubernetes API cannot be asked")
    }
}
