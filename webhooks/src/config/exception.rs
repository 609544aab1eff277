//! Exceptions, which turn a denial into a warning.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::k8s::names::{Pattern, any_matches};
use crate::policy::Context;
use crate::policy::settings::ConfigError;

/// Turns the denials of one policy into warnings. All the lists that are given must match.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    /// The id of a policy or a rule.
    pub policy: String,
    /// Why. The warning repeats it.
    pub reason: String,
    /// The object's namespace. A final `*` makes a prefix.
    namespaces: Option<Vec<Pattern>>,
    /// The object's name. A final `*` makes a prefix.
    names: Option<Vec<Pattern>>,
    /// The user who sends the request.
    users: Option<Vec<String>>,
    /// One of that user's groups.
    groups: Option<Vec<String>>,
    /// Its last day, in UTC, as in 2027-03-31.
    #[schemars(with = "Option<String>", extend("format" = "date"))]
    expires: Option<Date>,
}

impl Exception {
    pub(super) fn check<'a>(&self, ids: impl Iterator<Item = &'a str> + Clone) -> Result<(), ConfigError> {
        if !ids.clone().any(|id| id == self.policy) {
            return Err(ConfigError::unknown("policy", "policy", &self.policy, ids));
        }
        if self.reason.trim().is_empty() {
            return Err(ConfigError::new("reason", "say why the exception is needed"));
        }
        let lists = [
            ("namespaces", self.namespaces.as_ref().map(Vec::len)),
            ("names", self.names.as_ref().map(Vec::len)),
            ("users", self.users.as_ref().map(Vec::len)),
            ("groups", self.groups.as_ref().map(Vec::len)),
        ];
        match lists.iter().find(|(_, length)| *length == Some(0)) {
            Some((key, _)) => Err(ConfigError::new(
                *key,
                "an empty list matches nothing; fill it or remove it",
            )),
            None if lists.iter().any(|(_, length)| length.is_some()) => Ok(()),
            None => Err(ConfigError::new(
                "",
                "give at least one of namespaces, names, users and groups",
            )),
        }
    }

    /// Whether it is in force at `now` for this request to `policy`.
    pub fn applies(&self, policy: &str, cx: &Context, now: Timestamp) -> bool {
        let (name, user) = (cx.object.meta.name_or_prefix(), &cx.request.user_info);
        self.policy == policy
            && self
                .expires
                .is_none_or(|last_day| Offset::UTC.to_datetime(now).date() <= last_day)
            && self
                .namespaces
                .as_ref()
                .is_none_or(|patterns| any_matches(patterns, cx.namespace))
            && self.names.as_ref().is_none_or(|patterns| any_matches(patterns, name))
            && self
                .users
                .as_ref()
                .is_none_or(|users| users.iter().any(|name| *name == user.username))
            && self
                .groups
                .as_ref()
                .is_none_or(|groups| groups.iter().any(|group| user.groups.contains(group)))
    }
}
