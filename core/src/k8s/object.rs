//! An object's JSON text, from which each reader decodes only the fields that it needs.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;

pub use super::decode::{DecodeError, ROOT, decode_tree};
use super::decode::{decode_field, decode_text, parse_tree, pick_from_text};
pub use super::meta::{Labels, Meta, Owner};

/// A Kubernetes object: its metadata, and its text for all the rest.
#[derive(Clone, Debug)]
pub struct Object<'a> {
    /// The decoded metadata.
    pub meta: Meta,
    spec: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
    /// The text that it was read from, which may be a whole review.
    source: &'a str,
    /// Finds its own text in `source`.
    locate: fn(&str) -> &str,
}

/// A field of which only the presence matters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "IgnoredAny")]
pub struct Unread;

impl From<IgnoredAny> for Unread {
    fn from(_: IgnoredAny) -> Self {
        Self
    }
}

/// What one pass over an object's text picks out.
#[derive(Deserialize)]
pub(crate) struct Outline<'a, M = Meta> {
    metadata: Option<M>,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

impl<'a> Outline<'a> {
    fn parse(text: &'a str) -> Result<Self, DecodeError> {
        let no_map = || DecodeError::at(ROOT, "expected a map without repeated keys");
        // Serde would also read a struct from a list.
        if !text.trim_start().starts_with('{') {
            return Err(no_map());
        }
        if let Ok(outline) = serde_json::from_str(text) {
            return Ok(outline);
        }
        // The metadata may only have nulls. If it has worse, this finds the path.
        let raw: Outline<&RawValue> = serde_json::from_str(text).map_err(|_| no_map())?;
        Ok(Self {
            metadata: Some(decode_field("metadata", raw.metadata)?),
            spec: raw.spec,
            status: raw.status,
        })
    }

    /// The object that `locate` finds in `text`. Few readers want its whole text, so that is left until then.
    pub fn within(self, text: &'a str, locate: fn(&str) -> &str) -> Object<'a> {
        Object {
            meta: self.metadata.unwrap_or_default(),
            spec: self.spec,
            status: self.status,
            source: text,
            locate,
        }
    }
}

impl<'a> Object<'a> {
    /// Reads the metadata of the object in `text`.
    pub fn parse(text: &'a str) -> Result<Self, DecodeError> {
        let outline = Outline::parse(text)?;
        Ok(outline.within(text, |whole| whole))
    }

    /// The whole object as JSON text.
    pub fn text(&self) -> &'a str {
        let locate = self.locate;
        locate(self.source)
    }

    /// `spec` as JSON text; empty if there is none.
    pub fn spec_text(&self) -> &'a str {
        self.spec.map_or("", RawValue::get)
    }

    /// The whole object as JSON text, with `spec` in the place of its own. `None` if it has none.
    pub fn text_with_spec(&self, spec: &str) -> Option<String> {
        let whole = self.text();
        let own = self.spec?.get();
        // Both are slices of the text that the object was read from.
        let start = own.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
        Some([whole.get(..start)?, spec, whole.get(start + own.len()..)?].concat())
    }

    /// Decodes `spec`. An absent one is the default.
    pub fn spec<T: DeserializeOwned + Default>(&self) -> Result<T, DecodeError> {
        decode_field("spec", self.spec)
    }

    /// Decodes `status`. An absent one is the default.
    pub fn status<T: DeserializeOwned + Default>(&self) -> Result<T, DecodeError> {
        decode_field("status", self.status)
    }

    /// Decodes the whole object.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        decode_text("", self.text())
    }

    /// Decodes a few small fields of the object, however heavy the rest has been made.
    pub fn pick<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        pick_from_text("", self.text())
    }

    /// The whole object as a tree, with every field that we do not know.
    pub fn to_value(&self) -> Result<Value, DecodeError> {
        parse_tree("", self.text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default, Deserialize, PartialEq)]
    #[serde(default)]
    struct Spec {
        replicas: i64,
        items: Vec<Spec>,
    }

    fn spec(text: &str) -> Result<Spec, String> {
        Object::parse(text)
            .and_then(|object| object.spec())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_wrong_type_gives_its_path_but_not_its_value() {
        assert_eq!(
            spec(r#"{"spec":{"items":[{},{"replicas":"hunter2"}]}}"#).unwrap_err(),
            "spec.items[1].replicas: expected a whole number, found a string"
        );
        assert_eq!(
            spec(r#"{"spec":7}"#).unwrap_err(),
            "spec: expected a map, found a number"
        );
        assert_eq!(
            spec(r#"{"metadata":{"labels":{"a.b/c":true}}}"#).unwrap_err(),
            "metadata.labels[a.b/c]: expected a string, found a boolean"
        );
    }

    #[test]
    fn null_counts_as_absent() {
        assert_eq!(
            spec(r#"{"metadata":{"labels":null},"spec":{"items":null}}"#),
            Ok(Spec::default())
        );
    }
}
