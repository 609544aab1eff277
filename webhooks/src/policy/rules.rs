//! Users' own policies: a JSON Schema, a CEL expression, defaults, items to append, or several of them.

mod expressions;
mod matching;
mod patch;
mod piece;
mod resources;
mod scale;
mod schema;
mod templates;

use std::collections::BTreeMap;

use admitd_core::admission::review::Operation;
use admitd_core::k8s::names::is_dns_label;
use admitd_core::k8s::object::Object;
use admitd_core::k8s::resource::ResourceName;
use admitd_core::store::{Namespace, Undecided};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use self::expressions::Expressions;
use self::matching::Match;
use self::patch::Patch;
use self::piece::Piece;
pub(crate) use self::scale::Stored;
use self::schema::Schema;
pub use self::templates::{pod_templates, scalable_resources};
use super::modes::ModeRule;
use super::{Context, Declaration, Mode, Policy, Report};
use crate::policy::Revision;
use crate::settings::ConfigError;

/// A policy of your own.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "Rule")]
pub struct RuleSpec {
    /// Its name in denials, metrics and exceptions: lower-case letters, digits and `-`.
    pub id: String,
    /// Its mode. The default is defaultMode.
    pub mode: Option<Mode>,
    /// Other modes for some namespaces. The first that matches wins.
    #[serde(default)]
    pub(crate) modes: Vec<ModeRule>,
    /// The requests that it sees.
    r#match: Match,
    /// CEL. The rule is skipped unless it is true.
    when: Option<String>,
    /// CEL by name, which the rule's other expressions read as variables.name.
    variables: Option<VariablesSpec>,
    /// A JSON Schema that the object must satisfy.
    schema: Option<Value>,
    /// CEL that must be true. It sees object, oldObject, request and namespaceObject; with podTemplates also
    /// podSpec and podMetadata.
    cel: Option<String>,
    /// A partial object, filled in where the object lacks a field.
    defaults: Option<Map<String, Value>>,
    /// Like defaults, but the items of its lists are added to those of the object.
    append: Option<Map<String, Value>>,
    /// What a denial tells the user to do.
    message: Option<String>,
    /// CEL that gives the message. If it fails, message is used.
    message_expression: Option<String>,
}

/// A map, or a list as in a ValidatingAdmissionPolicy.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a map from names to CEL")]
enum VariablesSpec {
    Map(BTreeMap<String, String>),
    List(Vec<NamedExpression>),
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct NamedExpression {
    pub name: String,
    pub expression: String,
}

/// A compiled rule.
pub struct Rule {
    r#match: Match,
    schema: Option<Schema>,
    expressions: Expressions,
    patch: Option<Patch>,
    message: Option<String>,
}

impl Rule {
    /// Checks and compiles a rule.
    pub fn compile(mut spec: RuleSpec) -> Result<Self, ConfigError> {
        if !is_dns_label(&spec.id) {
            return Err(ConfigError::new(
                "id",
                "use up to 63 lower-case letters, digits and `-`",
            ));
        }
        spec.r#match.check().map_err(|error| error.below("match"))?;
        let patch = Patch::new(spec.defaults.take(), spec.append.take());
        if spec.schema.is_none() && spec.cel.is_none() && patch.is_none() {
            return Err(ConfigError::new(
                "",
                "give one or more of schema, cel, defaults and append",
            ));
        }
        let schema = spec.schema.as_ref().map(Schema::compile).transpose();
        Ok(Self {
            schema: schema.map_err(|error| error.below("schema"))?,
            expressions: Expressions::compile(&spec)?,
            r#match: spec.r#match,
            patch,
            message: spec.message,
        })
    }

    /// The resources that it names itself.
    pub(crate) fn resources(&self) -> impl Iterator<Item = ResourceName> {
        self.r#match.resources.iter().map(|entry| resources::split(entry).0)
    }

    /// Whether its expressions read the labels or the annotations of the namespace.
    pub(crate) fn reads_namespace_metadata(&self) -> bool {
        self.expressions.read_namespace_metadata()
    }

    fn validates(&self) -> bool {
        self.schema.is_some() || self.expressions.validates()
    }

    fn reads_replicas(&self) -> bool {
        let of_schema = self.schema.as_ref().is_some_and(Schema::names_replicas) && !self.r#match.pod_templates;
        of_schema || self.expressions.reads_replicas()
    }

    /// Whether a `/scale` shows less of its object than the rule needs.
    fn needs_more_than_a_scale(&self) -> bool {
        self.schema.is_some() || self.r#match.needs_whole_object() || !self.expressions.stay_within(scale::KNOWN)
    }

    /// Whether a violation in `old` can be a reason to let the same one pass now.
    fn may_excuse(&self, cx: &Context, old: &Object) -> bool {
        let is_selected = |object: &Object| self.r#match.object_selector.matches(&object.meta.labels);
        let joins_now = is_selected(cx.object) && !is_selected(old);
        let reads_object = self.schema.is_some() || self.expressions.read_object();
        let bans_the_update = !reads_object && self.r#match.names_updates();
        !joins_now && !bans_the_update
    }

    fn validate_object(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        // An old object that cannot be read excuses nothing.
        let old = cx.old.filter(|old| self.may_excuse(cx, old));
        let old_pieces = old.and_then(|old| self.pieces(cx, old).ok()).unwrap_or_default();
        for piece in self.pieces(cx, cx.object)? {
            let old = old_pieces.iter().find(|old| old.path == piece.path);
            if self.expressions.apply_to(cx, &piece)? {
                let old = old.filter(|old| self.expressions.applied_to(cx, old));
                self.validate_piece(cx, &piece, old, report)?;
            }
        }
        Ok(())
    }

    fn validate_piece(
        &self,
        cx: &Context,
        piece: &Piece,
        old: Option<&Piece>,
        report: &mut Report,
    ) -> Result<(), Undecided> {
        let message = || self.expressions.message(cx, piece).or_else(|| self.message.clone());
        if let Some(schema) = &self.schema {
            let violations = schema.new_violations(piece, old)?;
            let fix = violations.first().and_then(|_| message());
            let fix = fix.map(|fix| format!("; {fix}")).unwrap_or_default();
            for violation in violations {
                report.deny(
                    violation.reason,
                    piece.path_to(&violation.path),
                    violation.message + &fix,
                );
            }
        }
        if let Some(broken) = self.expressions.broken_by(cx, piece, old)? {
            let message = message().unwrap_or_else(|| format!("this must be true: {broken}"));
            report.deny("cel", piece.path_to(""), message);
        }
        Ok(())
    }

    fn pieces<'a>(&self, cx: &Context, object: &'a Object<'a>) -> Result<Vec<Piece<'a>>, Undecided> {
        if self.r#match.pod_templates {
            Piece::templates_of(cx.request, object)
        } else {
            Ok(vec![Piece::whole(object)])
        }
    }
}

impl Policy for Rule {
    fn declare(&self) -> Declaration {
        let mut declaration = Declaration::default();
        if self.patch.is_some() {
            declaration.hooks.extend(self.r#match.mutating_hooks());
        }
        if self.validates() {
            declaration
                .hooks
                .extend(self.r#match.validating_hooks(self.reads_replicas()));
        }
        if self.needs_more_than_a_scale() {
            let scaled = declaration
                .hooks
                .iter()
                .filter(|hook| self.r#match.judges_as_parent(hook));
            declaration
                .sources
                .extend(scaled.filter_map(|hook| scale::source_of(&hook.resource)));
        }
        if !self.r#match.namespace_selector.is_empty() || self.expressions.read_namespace() {
            declaration = declaration.reading::<Namespace>();
        }
        declaration
    }

    fn mutate(&self, cx: &Context, _: &mut Report) -> Result<Option<Revision>, Undecided> {
        let Some(patch) = &self.patch else {
            return Ok(None);
        };
        // Its owner would keep putting back what the template says.
        if self.r#match.pod_templates && templates::is_link(cx) {
            return Ok(None);
        }
        let mut places = Vec::new();
        for piece in self.pieces(cx, cx.object)? {
            if self.expressions.apply_to(cx, &piece)? {
                places.push(piece.pointer);
            }
        }
        if places.is_empty() {
            return Ok(None);
        }
        // Much of a stored Pod or Job cannot change, so a new default would fail every update of it.
        let only_restores = cx.request.operation == Operation::Update && !self.r#match.has_own_operations();
        let old = cx.old.filter(|_| only_restores).map(Object::to_value).transpose()?;
        let mut object = cx.object.to_value()?;
        for pointer in places {
            let stored = only_restores.then(|| old.as_ref().and_then(|old| old.pointer(&pointer)).unwrap_or_default());
            if let Some(target) = object.pointer_mut(&pointer) {
                patch.apply(target, stored);
            }
        }
        Ok(Some(Revision::Object(object)))
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        if !self.r#match.is_scale_of_own(cx.request) {
            return self.validate_object(cx, report);
        }
        let Some(scaled) = scale::as_parents(cx, self.needs_more_than_a_scale())? else {
            return Ok(());
        };
        let [old, object] = [Object::parse(&scaled.old)?, Object::parse(&scaled.new)?];
        if scaled.has_labels && !self.r#match.object_selector.matches(&object.meta.labels) {
            return Ok(());
        }
        let cx = Context {
            object: &object,
            old: Some(&old),
            ..*cx
        };
        self.validate_object(&cx, report)
    }
}
