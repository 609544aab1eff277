//! The `nim-account` policy.

use std::time::Duration;

use admitd_core::admission::hook::Hook;
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::text::Quoted;
use admitd_core::store::{Projection, Undecided};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};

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
        if cx.is_create() {
            check_is_only_account(cx, report)?;
        }
        let spec: Spec = cx.object.spec()?;
        let old: Option<Spec> = cx.old_spec();
        if old.as_ref().is_none_or(|old| old.api_key_secret != spec.api_key_secret) {
            self.check_secret(&spec.api_key_secret, cx.namespace, report);
        }
        let old = old.unwrap_or_default();
        if spec.validation_refresh_rate != old.validation_refresh_rate {
            check_rate("spec.validationRefreshRate", &spec.validation_refresh_rate, report);
        }
        if spec.nim_config_refresh_rate != old.nim_config_refresh_rate {
            check_rate("spec.nimConfigRefreshRate", &spec.nim_config_refresh_rate, report);
        }
        Ok(())
    }
}

impl NimAccount {
    fn check_secret(&self, secret: &SecretReference, own_namespace: &str, report: &mut Report) {
        if secret.name.is_empty() {
            let message = "it is empty; name the Secret that holds the API key";
            report.deny("secret", "spec.apiKeySecret.name", message);
        }
        let is_elsewhere = !secret.namespace.is_empty() && secret.namespace != own_namespace;
        if is_elsewhere && !self.allow_cross_namespace_secret {
            let namespace = Quoted(&secret.namespace);
            let message = format!("the key would be copied from {namespace}; use a Secret of this namespace");
            report.deny("other-namespace", "spec.apiKeySecret.namespace", message);
        }
    }
}

fn check_is_only_account(cx: &Context, report: &mut Report) -> Result<(), Undecided> {
    let accounts = cx.read.list::<Account>(cx.namespace)?;
    if let Some((other, _)) = accounts.iter().find(|(name, _)| *name != cx.object.meta.name) {
        let other = Quoted(other);
        let message = format!("the namespace already has the Account {other}; use that one, or delete it");
        report.deny("duplicate", "metadata.namespace", message);
    }
    Ok(())
}

fn check_rate(path: &str, rate: &str, report: &mut Report) {
    if !rate.is_empty() && go_duration(rate).is_none() {
        let rate = Quoted(rate);
        let message = format!("{rate} is no duration above zero; use h, m and s, as in 1h30m");
        report.deny("duration", path, message);
    }
}

/// What Go's `time.ParseDuration` makes of `text`, if that is above zero.
pub fn go_duration(text: &str) -> Option<Duration> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    let mut nanos = 0.0;
    while !rest.is_empty() {
        let (number, after_number) = split_while(rest, is_numeric);
        let (unit, after_unit) = split_while(after_number, |c| !is_numeric(c));
        let number: f64 = number.parse().ok()?;
        nanos += f64::floor(number * nanos_per(unit)?);
        rest = after_unit;
    }
    if nanos < 1.0 || nanos >= i64::MAX as f64 {
        return None;
    }
    Some(Duration::from_nanos(nanos as u64))
}

/// The leading characters of `text` that `belong`, and the rest.
fn split_while(text: &str, belong: impl Fn(char) -> bool) -> (&str, &str) {
    let end = text.find(|c| !belong(c)).unwrap_or(text.len());
    text.split_at(end)
}

fn nanos_per(unit: &str) -> Option<f64> {
    match unit {
        "ns" => Some(1.0),
        "us" | "µs" | "μs" => Some(1e3),
        "ms" => Some(1e6),
        "s" => Some(1e9),
        "m" => Some(60e9),
        "h" => Some(3600e9),
        _ => None,
    }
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
