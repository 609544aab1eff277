//! The HTTP errors of the admission listener.

use admitd_webhooks::admission::review::BadReview;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};

use crate::telemetry::metrics::Metrics;

/// Why a request gets an HTTP error.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("no webhook has this path")]
    Path,
    #[error("reviews are sent by POST")]
    Method,
    #[error("the body is too large: the limit is {mib} MiB")]
    TooLarge { mib: usize },
    #[error("the body has too many values to read in {mib} MiB")]
    TooHeavy { mib: usize },
    #[error("too many reviews of this size are in flight; try again")]
    Busy,
    #[error("too many of this namespace's reviews are waiting; try again")]
    Crowded,
    #[error("the body arrived too slowly")]
    Slow,
    #[error("the body is cut off: the connection broke")]
    Broken,
    #[error(transparent)]
    Review(#[from] BadReview),
    #[error("cannot write the answer: {0}")]
    Answer(#[from] serde_json::Error),
    #[error("judging the review panicked; report this")]
    Panicked,
}

impl Rejection {
    /// Counts it, and returns its response.
    pub fn respond(&self, metrics: &Metrics) -> Response {
        let (status, label) = self.status_and_label();
        metrics.count_rejection(label);
        let text = format!("{self}\n");
        if status == StatusCode::TOO_MANY_REQUESTS {
            // With this header, the API server sends the review again.
            return (status, [(header::RETRY_AFTER, "1")], text).into_response();
        }
        (status, text).into_response()
    }

    fn status_and_label(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Path => (StatusCode::NOT_FOUND, "path"),
            Self::Method => (StatusCode::METHOD_NOT_ALLOWED, "method"),
            Self::TooLarge { .. } | Self::TooHeavy { .. } => (StatusCode::PAYLOAD_TOO_LARGE, "too-large"),
            Self::Busy | Self::Crowded => (StatusCode::TOO_MANY_REQUESTS, "busy"),
            Self::Slow => (StatusCode::REQUEST_TIMEOUT, "slow"),
            Self::Broken | Self::Review(_) => (StatusCode::BAD_REQUEST, "malformed"),
            Self::Answer(_) | Self::Panicked => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        }
    }
}
