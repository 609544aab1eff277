//! AdmissionReview on the wire. `admission.k8s.io/v1` and `v1beta1` have the same fields.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::k8s::object::{DecodeError, Object, Outline};
use crate::k8s::text::{Quoted, one_line};

/// How deep a review may nest.
pub const MAX_DEPTH: usize = 128;

const VERSIONS: [&str; 2] = ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"];
pub(crate) const KIND: &str = "AdmissionReview";

/// What the API server is asked to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
#[allow(missing_docs)]
pub enum Operation {
    #[default]
    Create,
    Update,
    Delete,
    #[schemars(skip)]
    Connect,
}

impl Operation {
    /// The name on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

/// The kind of the object in a request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct GroupVersionKind<'a> {
    #[serde(borrow)]
    pub group: Cow<'a, str>,
    #[serde(borrow)]
    pub version: Cow<'a, str>,
    #[serde(borrow)]
    pub kind: Cow<'a, str>,
}

/// The resource that a request writes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct GroupVersionResource<'a> {
    #[serde(borrow, default)]
    pub group: Cow<'a, str>,
    #[serde(borrow, default)]
    pub version: Cow<'a, str>,
    #[serde(borrow)]
    pub resource: Cow<'a, str>,
}

/// Who sent a request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct UserInfo<'a> {
    #[serde(borrow)]
    pub username: Cow<'a, str>,
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    pub groups: Vec<String>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub extra: Option<&'a RawValue>,
}

/// An object in a request, unless even its metadata is unreadable.
pub type Sent<'a> = Result<Object<'a>, DecodeError>;

/// The question in a review. It borrows from the body, and serializes without its objects.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Request<'a, O = Sent<'a>> {
    /// New with every call, also for the same write: never a key for state.
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow, default)]
    pub kind: GroupVersionKind<'a>,
    #[serde(borrow)]
    pub resource: GroupVersionResource<'a>,
    #[serde(borrow, default)]
    pub sub_resource: Cow<'a, str>,
    #[serde(borrow, default)]
    pub name: Cow<'a, str>,
    #[serde(borrow, default)]
    pub namespace: Cow<'a, str>,
    pub operation: Operation,
    #[serde(borrow, default)]
    pub user_info: UserInfo<'a>,
    #[serde(skip_serializing)]
    pub object: Option<O>,
    #[serde(skip_serializing)]
    pub old_object: Option<O>,
    #[serde(default)]
    pub dry_run: bool,
}

impl<'a, O> Request<'a, O> {
    fn read_objects(self, new: impl FnOnce(O) -> Sent<'a>, old: impl FnOnce(O) -> Sent<'a>) -> Request<'a> {
        let Self {
            uid,
            kind,
            resource,
            sub_resource,
            name,
            namespace,
            operation,
            user_info,
            dry_run,
            ..
        } = self;
        let (object, old_object) = (self.object.map(new), self.old_object.map(old));
        Request {
            uid,
            kind,
            resource,
            sub_resource,
            name,
            namespace,
            operation,
            user_info,
            object,
            old_object,
            dry_run,
        }
    }
}

/// Why a body is no AdmissionReview.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum BadReview {
    #[error("the body is empty")]
    Empty,
    #[error("the body is not JSON: it is not UTF-8")]
    NotText,
    #[error("the body is cut off: its JSON ends early")]
    CutOff,
    #[error("the body is not JSON: {0}")]
    NotJson(serde_json::Error),
    #[error("the body nests too deep: the limit is {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the body is no AdmissionReview: {0}")]
    Shape(String),
}

/// A review as the API server sends it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review<'a, O = Sent<'a>> {
    #[serde(borrow)]
    pub(crate) api_version: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    /// The question.
    #[serde(borrow)]
    pub request: Request<'a, O>,
}

impl<'a> Review<'a> {
    /// Reads a request body. The objects in it stay text until a policy asks for their fields.
    pub fn parse(body: &'a [u8]) -> Result<Self, BadReview> {
        let text = std::str::from_utf8(body).map_err(|_| BadReview::NotText)?;
        if text.trim_start().is_empty() {
            return Err(BadReview::Empty);
        }
        if nests_too_deep(text) {
            return Err(BadReview::TooDeep);
        }
        // Skipping JSON is most of what a review costs, so the usual one is read in a single pass.
        let review = match serde_json::from_str::<Review<Outline>>(text) {
            Ok(Review {
                api_version,
                kind,
                request,
            }) => {
                let new = |outline: Outline<'a>| Ok(outline.within(text, |body| locate(body, |raw| raw.object)));
                let old = |outline: Outline<'a>| Ok(outline.within(text, |body| locate(body, |raw| raw.old_object)));
                Self {
                    api_version,
                    kind,
                    request: request.read_objects(new, old),
                }
            }
            Err(_) => {
                let Review {
                    api_version,
                    kind,
                    request,
                } = serde_json::from_str(text).map_err(|_| diagnose(text))?;
                let parse = |raw: &'a RawValue| Object::parse(raw.get());
                Self {
                    api_version,
                    kind,
                    request: request.read_objects(parse, parse),
                }
            }
        };
        if review.kind != KIND || !VERSIONS.contains(&&*review.api_version) {
            let (kind, version) = (Quoted(&review.kind), Quoted(&review.api_version));
            return Err(BadReview::Shape(format!(
                "its kind is {kind} and its apiVersion {version}"
            )));
        }
        if review.request.uid.is_empty() {
            return Err(BadReview::Shape("request.uid is empty".into()));
        }
        Ok(review)
    }
}

/// The text of one of the objects in a review.
fn locate<'a>(body: &'a str, which: fn(Request<'a, &'a RawValue>) -> Option<&'a RawValue>) -> &'a str {
    serde_json::from_str(body)
        .ok()
        .and_then(|review: Review<_>| which(review.request))
        .map_or("", RawValue::get)
}

fn nests_too_deep(text: &str) -> bool {
    // Most reviews have fewer brackets than the limit, and counting them is much quicker.
    let in_chunk = |chunk: &[u8]| {
        chunk.iter().fold(0u8, |count, byte| {
            count.wrapping_add(matches!(byte, b'{' | b'[').into())
        })
    };
    let opening: usize = text
        .as_bytes()
        .chunks(128)
        .map(|chunk| usize::from(in_chunk(chunk)))
        .sum();
    let mut depth = 0usize;
    opening > MAX_DEPTH
        && crate::k8s::json::structure(text).any(|byte| {
            match byte {
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth > MAX_DEPTH
        })
}

fn diagnose(text: &str) -> BadReview {
    match serde_json::from_str::<&RawValue>(text) {
        Err(error) if error.is_eof() => BadReview::CutOff,
        Err(error) => BadReview::NotJson(error),
        Ok(_) => {
            let reread =
                serde_path_to_error::deserialize::<_, Review<&RawValue>>(&mut serde_json::Deserializer::from_str(text));
            let cause = reread.err().map(|error| error.to_string()).unwrap_or_default();
            BadReview::Shape(one_line(&cause).chars().take(300).collect())
        }
    }
}
