//! Modes that differ from one namespace to another.

use admitd_core::k8s::names::{Pattern, any_matches};
use admitd_core::k8s::selector::Selector;
use admitd_core::store::Undecided;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Mode};
use crate::settings::{ConfigError, check_namespaces, check_selector};

/// The mode in some namespaces. If both are given, both must match.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ModeRule {
    /// A final `*` makes a prefix.
    namespaces: Option<Vec<Pattern>>,
    /// Labels of the namespace.
    namespace_selector: Option<Selector>,
    mode: Mode,
}

impl ModeRule {
    pub fn check_all(rules: &[Self]) -> Result<(), ConfigError> {
        let check =
            |(index, rule): (usize, &Self)| rule.check().map_err(|error| error.below(&format!("modes[{index}]")));
        rules.iter().enumerate().try_for_each(check)
    }

    fn check(&self) -> Result<(), ConfigError> {
        if self.namespaces.as_ref().is_some_and(Vec::is_empty) {
            return Err(ConfigError::new(
                "namespaces",
                "an empty list matches nothing; fill it or remove it",
            ));
        }
        if self.namespaces.is_none() && self.namespace_selector.is_none() {
            return Err(ConfigError::new("", "give namespaces or namespaceSelector"));
        }
        check_namespaces(self.namespaces.as_deref().unwrap_or_default())?;
        let mut selectors = self.namespace_selector.iter();
        selectors.try_for_each(|selector| check_selector("namespaceSelector", selector))
    }

    fn matches(&self, cx: &Context) -> Result<bool, Undecided> {
        let has_name = |patterns: &Vec<Pattern>| any_matches(patterns, cx.namespace);
        if cx.namespace.is_empty() || !self.namespaces.as_ref().is_none_or(has_name) {
            return Ok(false);
        }
        self.namespace_selector
            .as_ref()
            .map_or(Ok(true), |selector| cx.is_in(selector))
    }
}

#[derive(Clone)]
pub(crate) struct Modes {
    pub rules: Vec<ModeRule>,
    pub otherwise: Mode,
}

impl Modes {
    /// The one that decides what is watched, registered and granted.
    pub fn strictest(&self) -> Mode {
        let is_used = |mode: &Mode| self.otherwise == *mode || self.rules.iter().any(|rule| rule.mode == *mode);
        [Mode::Enforce, Mode::Warn, Mode::Audit]
            .into_iter()
            .find(is_used)
            .unwrap_or(Mode::Off)
    }

    pub fn read_labels(&self) -> bool {
        self.rules.iter().any(|rule| rule.namespace_selector.is_some())
    }

    pub fn for_request(&self, cx: &Context) -> Result<Mode, Undecided> {
        for rule in &self.rules {
            if rule.matches(cx)? {
                return Ok(rule.mode);
            }
        }
        Ok(self.otherwise)
    }
}
