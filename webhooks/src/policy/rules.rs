//! Users' own policies: a JSON Schema, a CEL expression, defaults, or several of them.

mod expression;
mod matching;
mod schema;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use self::expression::Expression;
use self::matching::Match;
use self::schema::Schema;
use super::settings::ConfigError;
use super::{Context, Declaration, Mode, Policy, Report};
use crate::admission::hook::Phase;
use crate::k8s::names::is_dns_label;
use crate::k8s::object::ROOT;
use crate::view::{Namespace, Undecided};

/// A policy of your own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Rule")]
pub struct RuleSpec {
    /// Its name in denials, metrics and exceptions: lower-case letters, digits and `-`.
    pub id: String,
    /// Its mode. The default is defaultMode.
    pub mode: Option<Mode>,
    /// The requests that it sees.
    r#match: Match,
    /// A JSON Schema that the object must satisfy.
    schema: Option<Value>,
    /// CEL that must be true. It sees object, oldObject, request and namespaceObject.
    cel: Option<String>,
    /// A partial object, filled in where the object lacks a field.
    defaults: Option<Map<String, Value>>,
    /// What a denial tells the user to do.
    message: Option<String>,
}

/// A compiled rule.
pub struct Rule {
    r#match: Match,
    schema: Option<Schema>,
    cel: Option<Expression>,
    defaults: Option<Map<String, Value>>,
    message: Option<String>,
}

impl Rule {
    /// Checks and compiles a rule.
    pub fn compile(spec: RuleSpec) -> Result<Self, ConfigError> {
        if !is_dns_label(&spec.id) {
            return Err(ConfigError::new(
                "id",
                "use up to 63 lower-case letters, digits and `-`",
            ));
        }
        spec.r#match.check().map_err(|error| error.below("match"))?;
        if spec.schema.is_none() && spec.cel.is_none() && spec.defaults.is_none() {
            return Err(ConfigError::new("", "give one or more of schema, cel and defaults"));
        }
        let schema = spec.schema.as_ref().map(Schema::compile).transpose();
        let schema = schema.map_err(|error| error.below("schema"))?;
        let cel = spec.cel.map(Expression::compile).transpose();
        let cel = cel.map_err(|cause| ConfigError::new("cel", cause))?;
        Ok(Self {
            r#match: spec.r#match,
            schema,
            cel,
            defaults: spec.defaults,
            message: spec.message,
        })
    }

    /// Holds one tree at a time.
    fn check_schema(&self, schema: &Schema, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let Some(mut violations) = schema.violations(&cx.object.to_value()?) else {
            let message = "it breaks the schema, and has too many values to say where";
            report.deny("schema", ROOT, self.with_fix(message));
            return Ok(());
        };
        if violations.is_empty() {
            return Ok(());
        }
        if let Some(old) = cx.old
            && let Ok(old) = old.to_value()
            && let Some(old_violations) = schema.violations(&old)
        {
            violations.retain(|violation| !old_violations.contains(violation));
        }
        for violation in violations {
            report.deny(violation.reason, violation.path, self.with_fix(&violation.message));
        }
        Ok(())
    }

    fn with_fix(&self, message: &str) -> String {
        match &self.message {
            Some(fix) => format!("{message}; {fix}"),
            None => message.into(),
        }
    }

    fn reads_namespaces(&self) -> bool {
        !self.r#match.namespace_selector.is_empty() || self.cel.as_ref().is_some_and(Expression::reads_namespace)
    }
}

impl Policy for Rule {
    fn declare(&self) -> Declaration {
        let mut hooks = Vec::new();
        if self.defaults.is_some() {
            hooks.extend(self.r#match.hooks(Phase::Mutate));
        }
        if self.schema.is_some() || self.cel.is_some() {
            hooks.extend(self.r#match.hooks(Phase::Validate));
        }
        let declaration = Declaration::new(hooks);
        if self.reads_namespaces() {
            declaration.reading::<Namespace>()
        } else {
            declaration
        }
    }

    fn mutate(&self, cx: &Context, _: &mut Report) -> Result<Option<Value>, Undecided> {
        let Some(defaults) = &self.defaults else {
            return Ok(None);
        };
        let mut object = cx.object.to_value()?;
        fill(&mut object, defaults);
        Ok(Some(object))
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        if let Some(schema) = &self.schema {
            self.check_schema(schema, cx, report)?;
        }
        if let Some(cel) = &self.cel
            && cel.is_broken_by(cx)?
        {
            let message = match &self.message {
                Some(message) => message.clone(),
                None => format!("this must be true: {cel}"),
            };
            report.deny("cel", ROOT, message);
        }
        Ok(())
    }
}

/// Gives `object` each field of `defaults` that it lacks. A list is one value.
fn fill(object: &mut Value, defaults: &Map<String, Value>) {
    let Some(fields) = object.as_object_mut() else { return };
    for (key, default) in defaults {
        if default.is_null() {
            continue;
        }
        let field = fields.entry(key).or_insert(Value::Null);
        if field.is_null() {
            *field = default.clone();
        } else if let Value::Object(nested) = default {
            fill(field, nested);
        }
    }
}
