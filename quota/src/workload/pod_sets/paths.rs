//! Where a kind has its Pod templates, and how it shows that it runs nothing.

use admitd_core::k8s::core::Condition;
use admitd_core::k8s::object::{DecodeError, Object};
use serde_json::Value;

use super::Count;
use super::field::Field;

/// Reads the number of Pods that are made from a template.
pub(crate) type ReadCount = fn(&Found) -> Result<Count, DecodeError>;

/// Where Pod templates are: `spec.<under>.<each>.<template>`. Paths are keys with dots between them.
pub struct Pods {
    pub under: &'static str,
    pub each: Each,
    pub template: &'static str,
    pub(crate) count: ReadCount,
}

pub enum Each {
    /// There is one group.
    Itself,
    ItemOf(&'static str),
    ValueOf(&'static str),
}

/// A Pod template in an object.
pub struct Found<'a> {
    pub template: Field<'a>,
    /// The item or the value that has the template, such as one of a RayCluster's worker groups.
    pub group: Field<'a>,
    /// The field at [`Pods::under`].
    pub parent: Field<'a>,
    /// The object's `status`.
    pub status: Field<'a>,
}

impl Pods {
    /// The templates that an object has at this path.
    pub fn find<'a>(&self, spec: &'a Value, status: &'a Value) -> Result<Vec<Found<'a>>, DecodeError> {
        let parent = Field::new("spec", spec).at(self.under);
        let groups = match self.each {
            Each::Itself => vec![parent.clone()],
            Each::ItemOf(path) => parent.at(path).items()?,
            Each::ValueOf(path) => parent.at(path).values()?,
        };
        let found = |group: Field<'a>| Found {
            template: group.at(self.template),
            group,
            parent: parent.clone(),
            status: Field::new("status", status),
        };
        Ok(groups
            .into_iter()
            .map(found)
            .filter(|found| found.template.exists())
            .collect())
    }
}

/// A sign that an object runs nothing.
pub(crate) enum Idle {
    /// This field of `spec` is true.
    Flag(&'static str),
    /// This field of `spec` has this value.
    Spec(&'static str, &'static str),
    /// The object has this annotation, with any value.
    Annotation(&'static str),
    /// One of these conditions is true.
    Conditions(&'static [&'static str]),
    /// This field of `status` has one of these values.
    Status(&'static str, &'static [&'static str]),
}

impl Idle {
    pub fn is_met(&self, object: &Object) -> Result<bool, DecodeError> {
        // A status that cannot be read says nothing.
        let status = || object.status::<Value>().unwrap_or_default();
        Ok(match *self {
            Self::Flag(path) => Field::new("spec", &object.spec()?).flag(path)?,
            Self::Spec(path, value) => Field::new("spec", &object.spec()?).at(path).value == value,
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
