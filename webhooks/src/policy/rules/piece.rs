//! What a rule judges in one go: a whole object, or one of its Pod templates.

use std::borrow::Cow;

use admitd_core::admission::review::Request;
use admitd_core::k8s::json::join_path;
use admitd_core::k8s::object::{DecodeError, Object, ROOT};
use admitd_core::store::Undecided;
use serde_json::{Value, json};

use super::templates;

/// Each is judged with a budget of its own.
const MAX_TEMPLATES: usize = 64;

pub(super) struct Piece<'a> {
    pub object: &'a Object<'a>,
    /// Where it is in the object, for people and as a JSON pointer. Both are empty for the whole.
    pub path: String,
    pub pointer: String,
    /// `None` for the whole, which is parsed only while it is needed, as it may be large.
    as_pod: Option<Value>,
}

impl<'a> Piece<'a> {
    pub fn whole(object: &'a Object<'a>) -> Self {
        Self {
            object,
            path: String::new(),
            pointer: String::new(),
            as_pod: None,
        }
    }

    /// A Pod is its own template.
    pub fn templates_of(request: &Request, object: &'a Object<'a>) -> Result<Vec<Self>, Undecided> {
        if templates::is_pod(request) {
            return Ok(vec![Self::whole(object)]);
        }
        let mut tree = object.to_value()?;
        let places = templates::pod_templates(&request.resource.group, &request.resource.resource, &tree);
        if places.len() > MAX_TEMPLATES {
            return Err(Undecided::because(format!("it has over {MAX_TEMPLATES} Pod templates")));
        }
        let mut pieces = Vec::new();
        for (path, pointer) in places {
            let Some(Value::Object(mut pod)) = tree.pointer_mut(&pointer).map(Value::take) else {
                continue;
            };
            pod.extend([("apiVersion".into(), "v1".into()), ("kind".into(), "Pod".into())]);
            pod.entry("metadata").or_insert(json!({}));
            pieces.push(Self {
                object,
                path,
                pointer,
                as_pod: Some(pod.into()),
            });
        }
        Ok(pieces)
    }

    pub fn tree(&self) -> Result<Cow<'_, Value>, DecodeError> {
        match &self.as_pod {
            Some(pod) => Ok(Cow::Borrowed(pod)),
            None => self.object.to_value().map(Cow::Owned),
        }
    }

    /// One of its top-level fields.
    pub fn field(&self, name: &str) -> Result<Value, DecodeError> {
        Ok(match self.tree()? {
            Cow::Borrowed(tree) => tree[name].clone(),
            Cow::Owned(mut tree) => tree[name].take(),
        })
    }

    /// The path in the object of one of its fields.
    pub fn path_to(&self, field: &str) -> String {
        let path = join_path(&self.path, field);
        if path.is_empty() { ROOT.into() } else { path }
    }
}
