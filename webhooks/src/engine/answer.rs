//! A verdict on the wire.

use std::collections::BTreeMap;

use admitd_core::admission::review::KIND;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Serialize;

use super::verdict::Verdict;

impl Verdict {
    /// The response body for the review that had this version and uid.
    pub fn answer(&self, api_version: &str, uid: &str) -> serde_json::Result<Vec<u8>> {
        let mut response = Response {
            uid,
            allowed: self.allowed(),
            status: self.denial().map(Status::forbidden),
            patch: None,
            patch_type: None,
            warnings: self.warnings(),
            audit_annotations: self.audit_annotations(),
        };
        if let Some(patch) = self.patch() {
            response.patch = Some(BASE64_STANDARD.encode(serde_json::to_vec(patch)?));
            response.patch_type = Some("JSONPatch");
        }
        serde_json::to_vec(&Answer {
            api_version,
            kind: KIND,
            response,
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'a str, String>,
}

#[derive(Serialize)]
struct Status {
    code: u16,
    reason: &'static str,
    message: String,
}

impl Status {
    /// Never 422 or 409: on those, `kubectl apply --force` deletes the live object.
    fn forbidden(message: String) -> Self {
        Self {
            code: 403,
            reason: "Forbidden",
            message,
        }
    }
}
