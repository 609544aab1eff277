//! Running the policies of a route, and applying modes and exceptions to what they report.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::verdict::{Advice, Effect, Finding, Mutation, Verdict};
use super::{Active, Engine, Route};
use crate::admission::hook::{Hook, Phase, Scope};
use crate::admission::review::{Operation, Request};
use crate::admission::violation::Violation;
use crate::k8s::core::NAME_LABEL;
use crate::k8s::names::any_matches;
use crate::k8s::object::{DecodeError, Object, ROOT};
use crate::policy::builtin::kserve::probe;
use crate::policy::{Context, Mode, Report};
use crate::view::{Answers, Namespace, Need, Projection, Reader, Undecided, View};

/// All that a verdict depends on, beside the request and the config.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// The view.
    pub view: &'a View,
    /// What has been fetched for this request so far.
    pub answers: &'a Answers,
    /// The time, for exceptions that expire.
    pub now: Timestamp,
}

impl Engine {
    /// Judges `request`. On a [`Need`], meet it, record the answer and call again.
    pub fn evaluate(&self, route: &Route, request: &Request, around: Surroundings) -> Result<Verdict, Need> {
        let policies = route.policies.iter().map(|&index| &self.active[index]);
        let mut policies = policies
            .filter(|active| active.hook(route.phase, request).is_some())
            .peekable();
        let mut verdict = Verdict::default();
        if policies.peek().is_none() {
            return Ok(verdict);
        }
        let (object, old) = match objects(request) {
            Ok(objects) => objects,
            Err(error) => {
                let finding = |active: &Active| active.finding(error.clone().into(), None);
                return Ok(Verdict {
                    findings: policies.map(finding).collect(),
                    ..verdict
                });
            }
        };
        if probe::is_probe(request, object) || old.is_some_and(|old| is_being_released(object, old)) {
            return Ok(verdict);
        }
        let cx = Context {
            request,
            object,
            old,
            namespace: if request.namespace.is_empty() {
                &object.meta.namespace
            } else {
                &request.namespace
            },
            own_namespace: &self.own_namespace,
            read: Reader::new(around.view.store(), around.answers),
            view: around.view,
        };
        let mut draft: Option<Draft> = None;
        for active in policies {
            let patched = draft.as_ref().and_then(|draft| Object::parse(draft.text.get()).ok());
            let cx = Context {
                object: patched.as_ref().unwrap_or(object),
                ..cx
            };
            if let Some(tree) = self.run(active, route.phase, &cx, around.now, &mut verdict)? {
                draft = Draft::revise(draft, object, tree, active);
            }
        }
        if verdict.allowed() {
            verdict.mutation = draft.and_then(Draft::finish);
        } else {
            verdict.claim = None;
        }
        Ok(verdict)
    }

    /// Adds one policy's report to `verdict`, and returns the object as the policy may change it.
    fn run(
        &self,
        active: &Active,
        phase: Phase,
        cx: &Context,
        now: Timestamp,
        verdict: &mut Verdict,
    ) -> Result<Option<Value>, Need> {
        let (id, mode, policy) = (&active.configured.id, active.configured.mode, &active.configured.policy);
        let mut report = Report::default();
        let outcome = catch_unwind(AssertUnwindSafe(|| match phase {
            _ if !is_in_scope(active, phase, cx)? => Ok(None),
            Phase::Mutate => policy.mutate(cx, &mut report),
            Phase::Validate => policy.validate(cx, &mut report).map(|()| None),
        }));
        let tree = match outcome.unwrap_or_else(|_| Err(Undecided::because("the policy panicked; report this"))) {
            Ok(tree) => tree,
            Err(Undecided::Needs(need)) => return Err(need),
            Err(Undecided::Failed(violation)) => {
                report.violations.push(violation);
                None
            }
        };
        let exception = self
            .config
            .exceptions
            .iter()
            .find(|exception| exception.applies(id, cx, now));
        let excuse = exception.map(|exception| exception.reason.as_str());
        let acts = mode == Mode::Enforce && report.violations.is_empty();
        verdict.findings.extend(
            report
                .violations
                .into_iter()
                .map(|violation| active.finding(violation, excuse)),
        );
        // What a mutator remarks on is its patch, which only `enforce` makes.
        if mode == Mode::Enforce || (mode == Mode::Warn && phase == Phase::Validate) {
            let advice = report.remarks.into_iter().map(|(path, message)| Advice {
                policy: id.clone(),
                path,
                message,
            });
            verdict.advice.extend(advice);
        }
        if acts && excuse.is_none() && report.claim.is_some() {
            verdict.claim = report.claim;
        }
        Ok(tree.filter(|_| acts))
    }
}

impl Active {
    fn hook(&self, phase: Phase, request: &Request) -> Option<&Hook> {
        self.hooks
            .iter()
            .find(|hook| hook.phase == phase && hook.takes(request))
    }

    fn finding(&self, violation: Violation, excuse: Option<&str>) -> Finding {
        let effect = match (self.configured.mode, excuse) {
            (Mode::Audit | Mode::Off, _) => Effect::Audited,
            (_, Some(reason)) => Effect::Excepted(reason.into()),
            (Mode::Warn, None) => Effect::Warned,
            (Mode::Enforce, None) => Effect::Denied,
        };
        Finding {
            policy: self.configured.id.clone(),
            violation,
            effect,
        }
    }
}

/// The object to judge, and the one that it replaces.
fn objects<'a>(request: &'a Request<'a>) -> Result<(&'a Object<'a>, Option<&'a Object<'a>>), DecodeError> {
    let (object, old) = match request.operation {
        Operation::Delete => (&request.old_object, &None),
        Operation::Update => (&request.object, &request.old_object),
        Operation::Create | Operation::Connect => (&request.object, &None),
    };
    let object = object.as_ref().ok_or_else(|| DecodeError {
        path: ROOT.into(),
        cause: "the request has no object".into(),
    })?;
    Ok((
        object.as_ref().map_err(Clone::clone)?,
        old.as_ref().and_then(|old| old.as_ref().ok()),
    ))
}

/// Whether an update only takes finalizers or owners off an object that is being deleted.
fn is_being_released(object: &Object, old: &Object) -> bool {
    let content = |object: &Object| {
        let mut tree = object.to_value().ok()?;
        crate::k8s::json::remove(&mut tree, &["metadata"]);
        Some(tree)
    };
    object.meta.terminating()
        && (&object.meta.labels, &object.meta.annotations) == (&old.meta.labels, &old.meta.annotations)
        && content(object).is_some_and(|new| Some(new) == content(old))
}

/// The API server applies the same selectors, but only where all hooks of an entry agree.
fn is_in_scope(active: &Active, phase: Phase, cx: &Context) -> Result<bool, Undecided> {
    let Some(Hook { scope, .. }) = active.hook(phase, cx.request) else {
        return Ok(false);
    };
    let Scope {
        namespaces,
        exempt_namespaces,
        namespace_selector,
        object_selector,
        ..
    } = scope;
    if exempt_namespaces.iter().any(|exempt| exempt == cx.namespace)
        || !(namespaces.is_empty() || any_matches(namespaces, cx.namespace))
        || !cx
            .old
            .into_iter()
            .chain([cx.object])
            .any(|object| object_selector.matches(&object.meta.labels))
    {
        return Ok(false);
    }
    if namespace_selector.is_empty() {
        Ok(true)
    } else if cx.is(Namespace::RESOURCE) {
        let mut labels = cx.object.meta.labels.clone();
        labels.insert(NAME_LABEL.into(), cx.object.meta.name.clone());
        Ok(namespace_selector.matches(&labels))
    } else {
        Ok(cx.namespace.is_empty() || Namespace::selected(cx.namespace, namespace_selector, cx.read)?)
    }
}

/// The object on its way through the mutating policies.
struct Draft {
    original: Value,
    tree: Value,
    text: Box<RawValue>,
    policies: Vec<Arc<str>>,
}

impl Draft {
    fn revise(draft: Option<Self>, object: &Object, tree: Value, by: &Active) -> Option<Self> {
        let (original, mut policies) = match draft {
            Some(draft) if draft.tree == tree => return Some(draft),
            Some(draft) => (draft.original, draft.policies),
            None => (object.to_value().ok().filter(|original| *original != tree)?, Vec::new()),
        };
        policies.push(by.configured.id.clone());
        Some(Self {
            original,
            text: to_raw_value(&tree).ok()?,
            tree,
            policies,
        })
    }

    fn finish(self) -> Option<Mutation> {
        let patch = crate::admission::patch::between(&self.original, &self.tree);
        (!patch.is_empty()).then_some(Mutation {
            policies: self.policies,
            patch,
            object: self.text,
        })
    }
}
