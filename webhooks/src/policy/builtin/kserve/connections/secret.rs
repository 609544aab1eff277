//! A connection Secret, and what a service that names it is to get.

use admitd_core::admission::violation::UNAUTHENTICATED;
use admitd_core::k8s::core::SECRETS;
use admitd_core::k8s::object::{DecodeError, Labels, Meta, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::text::Quoted;
use admitd_core::store::{Projection, Undecided};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::{Deserialize, Serialize};

use crate::policy::Context;
use crate::policy::builtin::kserve::injection::Problem;

/// The annotation that names a service's connection Secret.
pub const ANNOTATION: &str = "opendatahub.io/connections";
const PATH: &str = "opendatahub.io/connection-path";
const PROTOCOL: &str = "opendatahub.io/connection-type-protocol";
const TYPE_REF: &str = "opendatahub.io/connection-type-ref";

/// What a connection leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    S3,
    Uri,
    Oci,
}

impl Protocol {
    /// That of a Secret; else its unknown value, or `None` if it gives none.
    pub fn of(secret: &Meta) -> Result<Self, Option<String>> {
        match (secret.annotation(PROTOCOL), secret.annotation(TYPE_REF)) {
            (Some("s3"), _) | (None, Some("s3")) => Ok(Self::S3),
            (Some("uri"), _) | (None, Some("uri-v1")) => Ok(Self::Uri),
            (Some("oci"), _) | (None, Some("oci-v1")) => Ok(Self::Oci),
            (protocol, type_ref) => Err(protocol.or(type_ref).map(String::from)),
        }
    }
}

/// The ServiceAccount that holds the S3 connection `secret`.
pub fn account_name(secret: &str) -> String {
    format!("{secret}-sa")
}

/// A connection Secret, without its credentials. A URI may hold a token, so it has no `Debug`.
pub(super) struct Secret {
    pub protocol: Result<Protocol, Option<String>>,
    uri: Option<String>,
    bucket: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Content {
    data: Labels,
    string_data: Labels,
}

impl Content {
    /// The text under `key`, trimmed, unless that leaves nothing.
    fn text(&self, key: &str) -> Option<String> {
        let text = match self.string_data.get(key) {
            Some(text) => text.clone(),
            None => {
                let bytes = BASE64_STANDARD.decode(self.data.get(key)?).ok()?;
                String::from_utf8(bytes).ok()?
            }
        };
        match text.trim() {
            "" => None,
            trimmed => Some(trimmed.to_owned()),
        }
    }
}

impl Projection for Secret {
    const RESOURCE: Resource = SECRETS;
    const WATCHED: bool = false;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        let content: Content = object.decode()?;
        Ok(Self {
            protocol: Protocol::of(&object.meta),
            uri: content.text("https-host").or_else(|| content.text("URI")),
            bucket: content.text("AWS_S3_BUCKET"),
        })
    }

    fn size(&self) -> usize {
        let unknown_protocol = self.protocol.as_ref().err().and_then(Option::as_ref);
        let texts = [unknown_protocol, self.uri.as_ref(), self.bucket.as_ref()];
        texts.into_iter().flatten().map(String::len).sum()
    }
}

/// What is to be injected.
pub(super) enum Connection {
    Oci,
    Uri(String),
    /// An LLMInferenceService takes it as a URI.
    S3 {
        uri: Option<String>,
    },
}

impl Connection {
    pub fn protocol(&self) -> Protocol {
        match self {
            Self::Oci => Protocol::Oci,
            Self::Uri(_) => Protocol::Uri,
            Self::S3 { .. } => Protocol::S3,
        }
    }
}

/// What an object's annotations ask for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Reference {
    pub secret: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

impl Reference {
    pub fn of(object: &Object) -> Option<Self> {
        Some(Self {
            secret: object.meta.annotation(ANNOTATION)?.into(),
            path: object.meta.annotation(PATH).map(String::from),
        })
    }

    /// Looks its Secret up. The outer error is a lookup that is still to be made.
    pub fn resolve(&self, cx: &Context, is_llm: bool) -> Result<Result<Connection, Problem>, Undecided> {
        let namespace = cx.namespace;
        let problem = match cx.read.get::<Secret>(namespace, &self.secret) {
            Ok(Some(secret)) => return Ok(self.connection(secret, is_llm)),
            Ok(None) => self.problem("missing", &format!("is not in namespace {namespace}; create it")),
            Err(Undecided::Failed(violation)) => self.problem(
                if violation.reason == UNAUTHENTICATED {
                    UNAUTHENTICATED
                } else {
                    "unreadable"
                },
                &format!("in namespace {namespace}: {}", violation.message),
            ),
            Err(need) => return Err(need),
        };
        Ok(Err(problem))
    }

    pub fn connection(&self, secret: &Secret, is_llm: bool) -> Result<Connection, Problem> {
        match &secret.protocol {
            Ok(Protocol::Oci) => Ok(Connection::Oci),
            Ok(Protocol::Uri) => match &secret.uri {
                Some(uri) => Ok(Connection::Uri(uri.clone())),
                None => Err(self.problem("key", "has neither of the keys https-host and URI; add one")),
            },
            Ok(Protocol::S3) => {
                let uri = if is_llm { Some(self.s3_uri(secret)?) } else { None };
                Ok(Connection::S3 { uri })
            }
            Err(Some(other)) => {
                let fault = format!("has the type {}; use s3, uri or oci", Quoted(other));
                Err(self.problem("type", &fault))
            }
            Err(None) => {
                let fault = format!("has no type; set its annotation {PROTOCOL} to s3, uri or oci");
                Err(self.problem("type", &fault))
            }
        }
    }

    fn s3_uri(&self, secret: &Secret) -> Result<String, Problem> {
        match (&secret.bucket, &self.path) {
            (Some(bucket), Some(path)) => Ok(format!("s3://{bucket}/{path}")),
            (Some(_), None) => {
                let fault = format!("is for S3, which needs a path; add the annotation {PATH}");
                Err(self.problem("path", &fault))
            }
            (None, Some(_)) => Err(self.problem("key", "has no key AWS_S3_BUCKET; add it")),
            (None, None) => {
                let fault = format!("has no key AWS_S3_BUCKET; add it, and the annotation {PATH}");
                Err(self.problem("key", &fault))
            }
        }
    }

    fn problem(&self, reason: &'static str, fault: &str) -> Problem {
        Problem {
            reason,
            message: format!("Secret {} {fault}", Quoted(&self.secret)),
        }
    }
}
