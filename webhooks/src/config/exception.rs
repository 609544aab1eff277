//! Exceptions, which turn a denial into a warning.

use admitd_core::k8s::names::Pattern;
use admitd_core::k8s::selector::Selector;
use admitd_core::store::Undecided;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::policy::Context;
use crate::settings::{ConfigError, check_selector};

const EVERY_POLICY: &str = "*";

/// Turns the denials of some policies into warnings. All that is given must match.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Exception {
    /// The id of a policy or a rule.
    #[serde(default)]
    pub policy: String,
    /// In place of policy: several ids, or * for all.
    #[serde(default, deserialize_with = "one_or_several")]
    #[schemars(extend("type" = ["array", "string"]))]
    policies: Vec<String>,
    /// Why. The warning repeats it.
    pub reason: String,
    /// The object's namespace. A final `*` makes a prefix.
    namespaces: Option<Vec<Pattern>>,
    /// Labels of that namespace.
    namespace_selector: Option<Selector>,
    /// The object's name. A final `*` makes a prefix.
    names: Option<Vec<Pattern>>,
    /// Labels of the object. Whoever writes it can set them.
    object_selector: Option<Selector>,
    /// The user who sends the request.
    users: Option<Vec<String>>,
    /// One of that user's groups.
    groups: Option<Vec<String>>,
    /// Its last day, in UTC, as in 2027-03-31.
    #[serde(default, deserialize_with = "day")]
    #[schemars(with = "Option<String>", extend("format" = "date"))]
    expires: Option<Date>,
}

fn one_or_several<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(one) => Ok(vec![one]),
        several => Vec::deserialize(several).map_err(|_| D::Error::custom("expected a list of ids, or *")),
    }
}

fn day<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Date>, D::Error> {
    let written = Value::deserialize(deserializer)?;
    Option::deserialize(written).map_err(|_| D::Error::custom("expected a day such as 2027-03-31"))
}

impl Exception {
    /// The policies that it is for, as they are written.
    pub fn policy_ids(&self) -> impl Iterator<Item = &str> {
        let all = [&self.policy].into_iter().chain(&self.policies);
        all.map(String::as_str).filter(|id| !id.is_empty())
    }

    /// Finds its mistakes. `ids` are those of all policies and rules.
    pub(super) fn check(&self, ids: &[&str]) -> Result<(), ConfigError> {
        if self.policy.is_empty() == self.policies.is_empty() {
            return Err(ConfigError::new("policy", "give either this key or policies"));
        }
        if let Some(unknown) = self.policy_ids().find(|id| !ids.contains(id) && *id != EVERY_POLICY) {
            let key = if self.policy.is_empty() { "policies" } else { "policy" };
            return Err(ConfigError::unknown(key, "policy", unknown, ids.iter().copied()));
        }
        if self.reason.trim().is_empty() {
            return Err(ConfigError::new("reason", "say why the exception is needed"));
        }
        let lengths = [
            ("namespaces", self.namespaces.as_ref().map(Vec::len)),
            ("names", self.names.as_ref().map(Vec::len)),
            ("users", self.users.as_ref().map(Vec::len)),
            ("groups", self.groups.as_ref().map(Vec::len)),
        ];
        if let Some((key, _)) = lengths.iter().find(|(_, length)| *length == Some(0)) {
            return Err(ConfigError::new(
                *key,
                "an empty list matches nothing; fill it or remove it",
            ));
        }
        let selectors = [
            ("namespaceSelector", &self.namespace_selector),
            ("objectSelector", &self.object_selector),
        ];
        let selectors: Vec<_> = selectors
            .iter()
            .filter_map(|(key, selector)| Some((*key, selector.as_ref()?)))
            .collect();
        for (key, selector) in &selectors {
            check_selector(key, selector)?;
            if selector.is_empty() {
                return Err(ConfigError::new(
                    *key,
                    "an empty selector matches everything; fill it or remove it",
                ));
            }
        }
        if selectors.is_empty() && lengths.iter().all(|(_, length)| length.is_none()) {
            let cause = "give at least one of namespaces, names, users and groups, or a selector";
            return Err(ConfigError::new("", cause));
        }
        Ok(())
    }

    pub(crate) fn reads_namespaces(&self) -> bool {
        self.namespace_selector.is_some()
    }

    /// Whether it is about this request to `policy`, expired or not.
    pub(crate) fn covers(&self, policy: &str, cx: &Context) -> Result<bool, Undecided> {
        let user = &cx.request.user_info;
        let matches = self.policy_ids().any(|id| id == policy || id == EVERY_POLICY)
            && admits(self.namespaces.as_deref(), |pattern| pattern.matches(cx.namespace))
            && admits(self.names.as_deref(), |pattern| {
                pattern.matches(cx.object.meta.name_or_prefix())
            })
            && admits(self.users.as_deref(), |name| *name == user.username)
            && admits(self.groups.as_deref(), |group| user.groups.contains(group))
            && self
                .object_selector
                .as_ref()
                .is_none_or(|selector| selector.matches(&cx.object.meta.labels));
        match &self.namespace_selector {
            Some(selector) if matches => Ok(!cx.namespace.is_empty() && cx.is_in(selector)?),
            _ => Ok(matches),
        }
    }

    pub(crate) fn last_day(&self) -> Option<Date> {
        self.expires
    }

    /// When its last day is over.
    pub fn end(&self) -> Option<Timestamp> {
        Offset::UTC.to_timestamp(self.expires?.tomorrow().ok()?.into()).ok()
    }

    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        self.end().is_some_and(|end| now >= end)
    }
}

/// Whether `list` is not given, or one of its items matches.
fn admits<T>(list: Option<&[T]>, matches: impl Fn(&T) -> bool) -> bool {
    list.is_none_or(|items| items.iter().any(matches))
}
