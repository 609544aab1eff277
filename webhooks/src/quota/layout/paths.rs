//! What the columns of the table mean.

use serde_json::Value;

use super::field::Field;
use super::table::KindRow;
use super::{Count, Layout, PodGroup};
use crate::k8s::core::Condition;
use crate::k8s::object::{DecodeError, Object};

/// Reads the count of a group from the group itself, and from the field that it is under.
pub(super) type ReadCount = fn(&Field, &Field) -> Result<Count, DecodeError>;

/// Where Pod templates are: `spec.<under>.<each>.<template>`. Paths are keys with dots between them.
pub(crate) struct Pods {
    pub under: &'static str,
    pub each: Each,
    pub template: &'static str,
    pub(super) count: ReadCount,
}

pub(crate) enum Each {
    /// There is one group.
    Itself,
    ItemOf(&'static str),
    ValueOf(&'static str),
}

/// A sign that an object runs nothing.
pub(super) enum Idle {
    /// This field of `spec` is true.
    Flag(&'static str),
    /// It has this annotation, with any value.
    Annotation(&'static str),
    /// One of these conditions is true.
    Conditions(&'static [&'static str]),
    /// This field of `status` has one of these values.
    Status(&'static str, &'static [&'static str]),
}

impl Idle {
    fn holds(&self, object: &Object) -> Result<bool, DecodeError> {
        // A status that cannot be read says nothing.
        let status = || object.status::<Value>().unwrap_or_default();
        Ok(match *self {
            Self::Flag(path) => Field::new("spec", &object.spec()?).flag(path)?,
            Self::Annotation(key) => object.meta.annotations.contains_key(key),
            Self::Conditions(types) => {
                let conditions: Vec<Condition> =
                    serde_json::from_value(status()["conditions"].clone()).unwrap_or_default();
                types.iter().any(|r#type| Condition::holds(&conditions, r#type))
            }
            Self::Status(path, values) => {
                let status = status();
                let value = Field::new("status", &status).at(path).value.as_str();
                value.is_some_and(|value| values.contains(&value))
            }
        })
    }
}

impl Layout for KindRow {
    fn groups(&self, object: &Object) -> Result<Vec<PodGroup>, DecodeError> {
        let spec: Value = object.spec()?;
        let mut groups = Vec::new();
        for pods in self.pods {
            let parent = Field::new("spec", &spec).at(pods.under);
            let fields = match pods.each {
                Each::Itself => vec![parent.clone()],
                Each::ItemOf(path) => parent.at(path).items()?,
                Each::ValueOf(path) => parent.at(path).values()?,
            };
            for group in fields {
                let template = group.at(pods.template);
                if template.exists() {
                    groups.push(PodGroup {
                        path: template.path,
                        template: template.value.clone(),
                        count: (pods.count)(&group, &parent)?,
                    });
                }
            }
        }
        Ok(groups)
    }

    fn is_idle(&self, object: &Object) -> Result<bool, DecodeError> {
        for sign in self.idle_when {
            if sign.holds(object)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn paths(&self) -> Option<&'static [Pods]> {
        Some(self.pods)
    }
}
