//! The CEL of a rule.

use std::fmt;

use serde_json::{Value, json};

use crate::admission::review::Operation;
use crate::k8s::decode::check_weight;
use crate::k8s::object::{Object, ROOT};
use crate::policy::Context;
use crate::policy::cel::{Program, to_cel};
use crate::view::{Namespace, Projection, Undecided};

const VARIABLES: [&str; 4] = ["object", "oldObject", "request", "namespaceObject"];

pub struct Expression(Program);

impl Expression {
    pub fn compile(source: String) -> Result<Self, String> {
        Program::compile(source, &VARIABLES).map(Self)
    }

    pub fn reads_namespace(&self) -> bool {
        self.reads("namespaceObject")
    }

    fn reads(&self, variable: &str) -> bool {
        self.0.variables().contains(&variable)
    }

    /// Whether it is false, and the object has not simply been breaking it all along.
    pub fn is_broken_by(&self, cx: &Context) -> Result<bool, Undecided> {
        if cx.request.operation == Operation::Delete {
            return Ok(!self.holds(cx, None, Some(cx.object))?);
        }
        let outcome = self.holds(cx, Some(cx.object), cx.old);
        let fails = matches!(outcome, Ok(false) | Err(Undecided::Failed(_)));
        if fails
            && self.is_only_about_the_object()
            && let Some(old) = cx.old
            // Two objects that are too heavy to read fail alike, which excuses neither.
            && check_weight(ROOT, old.text()).is_ok()
            && self.holds(cx, Some(old), None) == outcome
        {
            return Ok(false);
        }
        Ok(!outcome?)
    }

    /// An expression about the request or the transition says nothing of the old object alone.
    fn is_only_about_the_object(&self) -> bool {
        !self.reads("oldObject") && !self.reads("request")
    }

    fn holds(&self, cx: &Context, object: Option<&Object>, old: Option<&Object>) -> Result<bool, Undecided> {
        let mut values = Vec::new();
        for &name in self.0.variables() {
            let value = match name {
                "object" => to_cel(tree_of(object)?),
                "oldObject" => to_cel(tree_of(old).unwrap_or_default()),
                "request" => to_cel(request_object(cx)),
                _ => to_cel(namespace_object(cx)?),
            };
            values.push((name, value));
        }
        match self.0.run(values) {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err(failed("its result is no boolean")),
            Err(failure) => Err(failed(failure.cause)),
        }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn failed(cause: impl fmt::Display) -> Undecided {
    Undecided::because(format!("the rule's CEL failed: {cause}"))
}

fn tree_of(object: Option<&Object>) -> Result<Value, Undecided> {
    match object {
        Some(object) => Ok(object.to_value()?),
        None => Ok(Value::Null),
    }
}

fn request_object(cx: &Context) -> Value {
    serde_json::to_value(cx.request).unwrap_or_default()
}

fn namespace_object(cx: &Context) -> Result<Value, Undecided> {
    if cx.namespace.is_empty() || cx.is(Namespace::RESOURCE) {
        return Ok(Value::Null);
    }
    let unlisted = Namespace::unlisted(cx.namespace);
    let Namespace { labels, annotations } = cx.read.get("", cx.namespace)?.unwrap_or(&unlisted);
    Ok(json!({"metadata": {"name": cx.namespace, "labels": labels, "annotations": annotations}}))
}
