//! AdmissionReview on the wire. `admission.k8s.io/v1` and `v1beta1` have the same fields.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::k8s::json;
use crate::k8s::object::{DecodeError, Object, Outline};
use crate::k8s::resource::Resource;
use crate::k8s::text::{Quoted, one_line};

/// How deep a review may nest.
pub const MAX_DEPTH: usize = 128;

const VERSIONS: [&str; 2] = ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"];
pub const KIND: &str = "AdmissionReview";

/// What the API server is asked to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    #[default]
    Create,
    Update,
    Delete,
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
    /// The options of the call, such as the DeleteOptions of a DELETE.
    #[serde(borrow, default, skip_serializing_if = "Option::is_none")]
    pub options: Option<&'a RawValue>,
}

impl Request<'_> {
    /// Whether it writes `resource`.
    pub fn is_for(&self, resource: Resource) -> bool {
        self.resource.resource == resource.plural && self.resource.group == resource.group
    }
}

/// Why a body is no AdmissionReview.
#[derive(Debug, thiserror::Error)]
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
    pub api_version: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    /// The question.
    #[serde(borrow)]
    pub request: Request<'a, O>,
}

impl<'a, O> Review<'a, O> {
    /// The version that the answer must have.
    pub fn api_version(&self) -> &'static str {
        let [v1, v1beta1] = VERSIONS;
        if self.api_version == v1beta1 { v1beta1 } else { v1 }
    }

    /// The same review, with its new and its old object read by these functions.
    fn read_objects(self, new: impl FnOnce(O) -> Sent<'a>, old: impl FnOnce(O) -> Sent<'a>) -> Review<'a> {
        let request = self.request;
        Review {
            api_version: self.api_version,
            kind: self.kind,
            request: Request {
                uid: request.uid,
                kind: request.kind,
                resource: request.resource,
                sub_resource: request.sub_resource,
                name: request.name,
                namespace: request.namespace,
                operation: request.operation,
                user_info: request.user_info,
                object: request.object.map(new),
                old_object: request.old_object.map(old),
                dry_run: request.dry_run,
                options: request.options,
            },
        }
    }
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
        let review = Self::decode(text)?;
        if review.kind != KIND || !VERSIONS.contains(&review.api_version.as_ref()) {
            let kind = Quoted(&review.kind);
            let version = Quoted(&review.api_version);
            let cause = format!("its kind is {kind} and its apiVersion {version}");
            return Err(BadReview::Shape(cause));
        }
        if review.request.uid.is_empty() {
            return Err(BadReview::Shape("request.uid is empty".into()));
        }
        Ok(review)
    }

    fn decode(text: &'a str) -> Result<Self, BadReview> {
        // Skipping JSON is most of what a review costs, so the usual one is read in a single pass.
        if let Ok(review) = serde_json::from_str::<Review<Outline>>(text) {
            return Ok(review.read_objects(
                |new| Ok(new.within(text, object_text)),
                |old| Ok(old.within(text, old_object_text)),
            ));
        }
        // If only an object is at fault, the review still gets an answer.
        let review: RawReview = serde_json::from_str(text).map_err(|_| diagnose(text))?;
        Ok(review.read_objects(|new| Object::parse(new.get()), |old| Object::parse(old.get())))
    }
}

/// A review whose objects are still text.
type RawReview<'a> = Review<'a, &'a RawValue>;

fn object_text(body: &str) -> &str {
    match serde_json::from_str::<RawReview>(body) {
        Ok(review) => review.request.object.map_or("", RawValue::get),
        Err(_) => "",
    }
}

fn old_object_text(body: &str) -> &str {
    match serde_json::from_str::<RawReview>(body) {
        Ok(review) => review.request.old_object.map_or("", RawValue::get),
        Err(_) => "",
    }
}

fn nests_too_deep(text: &str) -> bool {
    // Most reviews have fewer brackets than the limit, and counting them is much quicker.
    if count_opening_brackets(text) <= MAX_DEPTH {
        return false;
    }
    let mut depth = 0usize;
    for byte in json::structure(text) {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_DEPTH {
            return true;
        }
    }
    false
}

fn count_opening_brackets(text: &str) -> usize {
    let mut total = 0;
    // The count of so small a chunk fits a byte, which lets the compiler vectorize the inner loop.
    for chunk in text.as_bytes().chunks(128) {
        let mut count = 0u8;
        for byte in chunk {
            count = count.wrapping_add(u8::from(matches!(byte, b'{' | b'[')));
        }
        total += usize::from(count);
    }
    total
}

/// Why `text` did not decode.
fn diagnose(text: &str) -> BadReview {
    if let Err(error) = serde_json::from_str::<&RawValue>(text) {
        return if error.is_eof() {
            BadReview::CutOff
        } else {
            BadReview::NotJson(error)
        };
    }
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let cause = match serde_path_to_error::deserialize::<_, RawReview>(&mut deserializer) {
        Ok(_) => String::new(),
        Err(error) => error.to_string(),
    };
    BadReview::Shape(one_line(&cause).chars().take(300).collect())
}
