//! What is kept of a review once its body is gone.

use admitd_core::admission::review::{BadReview, Operation, Review};
use admitd_core::k8s::text::clipped;

/// In bytes. No valid name is longer.
const MAX_TEXT: usize = 253;

/// All that the answer, the log, the metrics and the trace need. Each part has a bounded length.
pub struct Summary {
    pub api_version: &'static str,
    pub uid: String,
    pub user: String,
    pub namespace: String,
    pub name: String,
    pub operation: Operation,
    pub dry_run: bool,
}

impl Summary {
    pub fn of(review: &Review) -> Result<Self, BadReview> {
        let request = &review.request;
        // The answer must repeat it whole.
        if request.uid.len() > MAX_TEXT {
            return Err(BadReview::Shape(format!("request.uid is over {MAX_TEXT} bytes")));
        }
        Ok(Self {
            api_version: review.api_version(),
            uid: request.uid.to_string(),
            user: clipped(&request.user_info.username, MAX_TEXT),
            namespace: clipped(&request.namespace, MAX_TEXT),
            name: clipped(&request.name, MAX_TEXT),
            operation: request.operation,
            dry_run: request.dry_run,
        })
    }
}
