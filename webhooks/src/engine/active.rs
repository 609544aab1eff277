//! A policy that is not off, and the requests that it sees.

use std::sync::Arc;

use super::verdict::{Effect, Finding};
use crate::admission::hook::{Hook, Phase};
use crate::admission::review::Request;
use crate::admission::violation::Violation;
use crate::k8s::core::NAME_LABEL;
use crate::k8s::names::any_matches;
use crate::k8s::object::Object;
use crate::k8s::selector::Selector;
use crate::policy::{Context, Mode, Policy};
use crate::view::{Namespace, Projection, Undecided};

/// A built-in policy or a rule that is not off.
pub(super) struct ActivePolicy {
    pub id: Arc<str>,
    pub mode: Mode,
    pub policy: Arc<dyn Policy>,
    pub hooks: Vec<Hook>,
}

impl ActivePolicy {
    pub fn is_rule(&self) -> bool {
        self.hooks.iter().all(|hook| hook.known.is_none())
    }

    /// Its hook for the resource and the operation of `request`.
    pub fn hook(&self, phase: Phase, request: &Request) -> Option<&Hook> {
        self.hooks
            .iter()
            .find(|hook| hook.phase == phase && hook.takes(request))
    }

    /// The API server applies the same selectors, but only where all hooks of an entry agree.
    pub fn selects(&self, phase: Phase, cx: &Context) -> Result<bool, Undecided> {
        let Some(Hook { scope, .. }) = self.hook(phase, cx.request) else {
            return Ok(false);
        };
        if scope.exempt_namespaces.iter().any(|exempt| exempt == cx.namespace) {
            return Ok(false);
        }
        if !scope.namespaces.is_empty() && !any_matches(&scope.namespaces, cx.namespace) {
            return Ok(false);
        }
        let has_labels = |object: &Object| scope.object_selector.matches(&object.meta.labels);
        if !has_labels(cx.object) && !cx.old.is_some_and(has_labels) {
            return Ok(false);
        }
        selects_namespace(&scope.namespace_selector, cx)
    }

    /// What its mode makes of `violation`. `excepted` is the reason of an exception that applies.
    pub fn finding(&self, violation: Violation, excepted: Option<&str>) -> Finding {
        let effect = match (self.mode, excepted) {
            (Mode::Audit | Mode::Off, _) => Effect::Audited,
            (_, Some(reason)) => Effect::Excepted(reason.into()),
            (Mode::Warn, None) => Effect::Warned,
            (Mode::Enforce, None) => Effect::Denied,
        };
        Finding {
            policy: self.id.clone(),
            violation,
            effect,
        }
    }
}

fn selects_namespace(selector: &Selector, cx: &Context) -> Result<bool, Undecided> {
    if selector.is_empty() {
        return Ok(true);
    }
    if cx.is(Namespace::RESOURCE) {
        let mut labels = cx.object.meta.labels.clone();
        labels.insert(NAME_LABEL.into(), cx.object.meta.name.clone());
        return Ok(selector.matches(&labels));
    }
    if cx.namespace.is_empty() {
        return Ok(true);
    }
    Namespace::selected(cx.namespace, selector, cx.read)
}
