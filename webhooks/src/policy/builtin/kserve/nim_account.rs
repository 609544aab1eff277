//! The `nim-account` policy.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::admission::hook::Hook;
use crate::k8s::object::{DecodeError, Object};
use crate::k8s::resource::Resource;
use crate::k8s::text::Quoted;
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::view::{Projection, Undecided};

/// NVIDIA NIM Accounts.
pub const ACCOUNTS: Resource = Resource::custom("nim.opendatahub.io", "accounts", "Account", &["v1"]);

/// Allows one NVIDIA NIM Account in a namespace, with a key of its own and valid refresh rates.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct NimAccount {
    /// Whether the API key may come from another namespace; it is then copied into the
    /// Account's. Default: false.
    pub allow_cross_namespace_secret: bool,
}

impl Builtin for NimAccount {
    const ID: &str = "nim-account";
}

/// An Account, of which only the name counts.
struct Account;

impl Projection for Account {
    const RESOURCE: Resource = ACCOUNTS;
    const METADATA_ONLY: bool = true;

    fn project(_: &Object) -> Result<Self, DecodeError> {
        Ok(Self)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    api_key_secret: SecretReference,
    validation_refresh_rate: String,
    nim_config_refresh_rate: String,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct SecretReference {
    name: String,
    namespace: String,
}

impl Policy for NimAccount {
    fn declare(&self) -> Declaration {
        Declaration::new([Hook::validate(Account::RESOURCE)]).reading::<Account>()
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        if cx.is_create()
            && let Some((other, _)) = cx
                .read
                .list::<Account>(cx.namespace)?
                .iter()
                .find(|(n, _)| *n != cx.object.meta.name)
        {
            let message = format!(
                "the namespace already has the Account {}; use that one, or delete it",
                Quoted(other)
            );
            report.deny("duplicate", "metadata.namespace", message);
        }
        let (spec, old) = (cx.object.spec::<Spec>()?, cx.old_spec::<Spec>());
        let SecretReference { name, namespace } = &spec.api_key_secret;
        if old.as_ref().is_none_or(|old| old.api_key_secret != spec.api_key_secret) {
            if name.is_empty() {
                report.deny(
                    "secret",
                    "spec.apiKeySecret.name",
                    "it is empty; name the Secret that holds the API key",
                );
            }
            if !self.allow_cross_namespace_secret && !namespace.is_empty() && namespace != cx.namespace {
                let message = format!(
                    "the key would be copied from {}; use a Secret of this namespace",
                    Quoted(namespace)
                );
                report.deny("other-namespace", "spec.apiKeySecret.namespace", message);
            }
        }
        let mut check_rate = |path: &str, of: fn(&Spec) -> &str| {
            let rate = of(&spec);
            if !rate.is_empty() && old.as_ref().map(of) != Some(rate) && go_duration(rate).is_none() {
                let message = format!(
                    "{} is no duration above zero; use h, m and s, as in 1h30m",
                    Quoted(rate)
                );
                report.deny("duration", path, message);
            }
        };
        check_rate("spec.validationRefreshRate", |spec| &spec.validation_refresh_rate);
        check_rate("spec.nimConfigRefreshRate", |spec| &spec.nim_config_refresh_rate);
        Ok(())
    }
}

/// What Go's `time.ParseDuration` makes of `text`, if that is above zero.
pub fn go_duration(text: &str) -> Option<Duration> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut nanos) = (text.strip_prefix('+').unwrap_or(text), 0.0);
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let scale = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        nanos += (number.parse::<f64>().ok()? * scale).floor();
        rest = tail;
    }
    (1.0..i64::MAX as f64)
        .contains(&nanos)
        .then(|| Duration::from_nanos(nanos as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_reads_them() {
        for good in ["24h", "1h30m", ".5s", "1.h", "1µs", "0h1ns"] {
            assert!(go_duration(good).is_some(), "{good}");
        }
        for bad in [
            "1d", "0s", "0", "5", "-1h", "h", "1h 30m", "1.2.3s", "0.1ns", "9999999h",
        ] {
            assert!(go_duration(bad).is_none(), "{bad}");
        }
    }
}
