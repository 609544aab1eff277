//! Exceptions, which turn a denial into a warning.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::k8s::names::Pattern;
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
    /// Finds its mistakes. `ids` are those of all policies and rules.
    pub(super) fn check(&self, ids: &[&str]) -> Result<(), ConfigError> {
        if !ids.contains(&self.policy.as_str()) {
            return Err(ConfigError::unknown(
                "policy",
                "policy",
                &self.policy,
                ids.iter().copied(),
            ));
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
        for (key, length) in lengths {
            if length == Some(0) {
                return Err(ConfigError::new(
                    key,
                    "an empty list matches nothing; fill it or remove it",
                ));
            }
        }
        if lengths.iter().all(|(_, length)| length.is_none()) {
            return Err(ConfigError::new(
                "",
                "give at least one of namespaces, names, users and groups",
            ));
        }
        Ok(())
    }

    /// Whether it is in force at `now` for this request to `policy`.
    pub fn applies(&self, policy: &str, cx: &Context, now: Timestamp) -> bool {
        self.policy == policy
            && !self.has_expired(now)
            && admits(self.namespaces.as_deref(), |pattern| pattern.matches(cx.namespace))
            && admits(self.names.as_deref(), |pattern| {
                pattern.matches(cx.object.meta.name_or_prefix())
            })
            && admits(self.users.as_deref(), |user| *user == cx.request.user_info.username)
            && admits(self.groups.as_deref(), |group| {
                cx.request.user_info.groups.contains(group)
            })
    }

    fn has_expired(&self, now: Timestamp) -> bool {
        let Some(last_day) = self.expires else { return false };
        Offset::UTC.to_datetime(now).date() > last_day
    }
}

/// Whether `list` is not given, or one of its items matches.
fn admits<T>(list: Option<&[T]>, matches: impl Fn(&T) -> bool) -> bool {
    list.is_none_or(|items| items.iter().any(matches))
}
