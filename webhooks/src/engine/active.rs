//! A policy that is not off, and the requests that it sees.

use std::any::Any;
use std::sync::Arc;

use admitd_core::admission::hook::{Hook, Phase};
use admitd_core::admission::review::Request;
use admitd_core::admission::violation::Violation;
use admitd_core::k8s::names::any_matches;
use admitd_core::store::{Need, Undecided};

use super::verdict::{Effect, Finding};
use crate::policy::modes::Modes;
use crate::policy::rules::Rule;
use crate::policy::{Context, Mode, Policy};

/// A built-in policy or a rule that is not off.
#[derive(Clone)]
pub(super) struct ActivePolicy {
    pub id: Arc<str>,
    pub mode: Mode,
    pub modes: Modes,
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
        Ok(cx.has_labels(&scope.object_selector) && cx.is_in(&scope.namespace_selector)?)
    }

    pub fn reads_namespace_metadata(&self) -> bool {
        let policy: &dyn Any = &*self.policy;
        policy.downcast_ref().is_some_and(Rule::reads_namespace_metadata)
    }

    /// Its mode in the namespace of the request.
    pub fn mode_for(&self, cx: &Context) -> Result<Mode, Need> {
        match self.modes.for_request(cx) {
            Ok(mode) => Ok(mode),
            Err(Undecided::Needs(need)) => Err(need),
            Err(Undecided::Failed(_)) => Ok(self.mode),
        }
    }

    /// What `mode` makes of `violation`. `excepted` is the reason of an exception that applies.
    pub fn finding(&self, mode: Mode, violation: Violation, excepted: Option<&str>) -> Finding {
        let effect = match (mode, excepted) {
            (Mode::Enforce | Mode::Warn, Some(reason)) => Effect::Excepted(reason.into()),
            _ => Effect::of(mode),
        };
        Finding {
            policy: self.id.clone(),
            violation,
            effect,
        }
    }
}
