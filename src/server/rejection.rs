//! The HTTP errors of the admission listener.

use admitd_core::admission::review::BadReview;
use axum::Json;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use serde_json::json;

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
    #[error("the body has too many values for a call that is not authenticated")]
    TooHeavyForStranger,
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

    /// Counts it, and returns a denial in place of an HTTP error. For lack of room, that has the user's client try
    /// again, where [`Self::respond`] would have the API server do so. The API server's retries can run into its
    /// timeout, and its error then shows the user our URL with the token. A tenant could bring that about by keeping
    /// their own namespace's share full.
    ///
    /// `start` is the start of the review. The rest may not have been kept.
    pub fn respond_with_denial(&self, start: &[u8], metrics: &Metrics) -> Response {
        let (status, label) = self.status_and_label();
        metrics.count_rejection(label);
        let start = String::from_utf8_lossy(start);
        let uid = start
            .split_once(r#""request":{"uid":""#)
            .and_then(|(_, rest)| rest.split_once('"'));
        let Some((uid, _)) = uid else {
            return (status, format!("{self}\n")).into_response();
        };
        let mut denial = json!({"code": status.as_u16(), "message": self.to_string()});
        if status == StatusCode::TOO_MANY_REQUESTS {
            denial["reason"] = "TooManyRequests".into();
            denial["details"] = json!({"retryAfterSeconds": 1});
        }
        let response = json!({"uid": uid, "allowed": false, "status": denial});
        Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
            .into_response()
    }

    pub fn is_lack_of_room(&self) -> bool {
        matches!(self, Self::Busy | Self::Crowded)
    }

    fn status_and_label(&self) -> (StatusCode, &'static str) {
        match self {
            Self::Path => (StatusCode::NOT_FOUND, "path"),
            Self::Method => (StatusCode::METHOD_NOT_ALLOWED, "method"),
            Self::TooLarge { .. } | Self::TooHeavy { .. } | Self::TooHeavyForStranger => {
                (StatusCode::PAYLOAD_TOO_LARGE, "too-large")
            }
            Self::Busy | Self::Crowded => (StatusCode::TOO_MANY_REQUESTS, "busy"),
            Self::Slow => (StatusCode::REQUEST_TIMEOUT, "slow"),
            Self::Broken | Self::Review(_) => (StatusCode::BAD_REQUEST, "malformed"),
            Self::Answer(_) | Self::Panicked => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
        }
    }
}
