//! Quantities and semantic versions.

use std::cmp::Ordering;

use admitd_core::k8s::quantity::{NANOS, Quantity};

use super::{Library, Text};

#[derive(Clone, Debug, Eq)]
struct Amount {
    nanos: i128,
    /// This goes by how it is spelled, and not by its value.
    is_integer: bool,
}
opaque!(Amount, "kubernetes.Quantity");

#[derive(Clone, Debug, Eq)]
struct Version(semver::Version);
opaque!(Version, "kubernetes.Semver");

pub(super) fn declare(env: &mut Library) {
    declare!(env, Function "quantity", |text: Text| Amount::parse(&text)?);
    declare!(env, Function "isQuantity", |text: Text| Amount::parse(&text).is_some());
    declare!(env, Function "sign", |amount: Amount| amount.nanos.signum() as i64);
    declare!(env, Method "add", |a: Amount, b: Amount| a.plus(&b, 1));
    declare!(env, Method "add", |a: Amount, b: i64| a.plus(&b.into(), 1));
    declare!(env, Method "sub", |a: Amount, b: Amount| a.plus(&b, -1));
    declare!(env, Method "sub", |a: Amount, b: i64| a.plus(&b.into(), -1));
    declare!(env, Method "isInteger", |amount: Amount| amount.integer().is_some());
    declare!(env, Method "asInteger", |amount: Amount| amount.integer()?);
    declare!(env, Method "asApproximateFloat", |amount: Amount| amount.nanos as f64 / NANOS as f64);
    ordered!(env, Amount);

    declare!(env, Function "semver", |text: Text| Version::parse(&text, false)?);
    declare!(env, Function "semver", |text: Text, is_loose: bool| Version::parse(&text, is_loose)?);
    declare!(env, Function "isSemver", |text: Text| Version::parse(&text, false).is_some());
    declare!(env, Function "isSemver", |text: Text, is_loose: bool| Version::parse(&text, is_loose).is_some());
    declare!(env, Method "major", |version: Version| i64::try_from(version.0.major).ok()?);
    declare!(env, Method "minor", |version: Version| i64::try_from(version.0.minor).ok()?);
    declare!(env, Method "patch", |version: Version| i64::try_from(version.0.patch).ok()?);
    ordered!(env, Version);
}

impl Amount {
    fn parse(text: &str) -> Option<Self> {
        let quantity = Quantity(text.into());
        Some(Self {
            nanos: quantity.nanos().filter(|_| text.trim() == text)?,
            is_integer: quantity.is_spelled_as_integer(),
        })
    }

    fn plus(&self, other: &Self, sign: i128) -> Self {
        Self {
            nanos: self.nanos.saturating_add(other.nanos.saturating_mul(sign)),
            is_integer: self.is_integer && other.is_integer,
        }
    }

    fn integer(&self) -> Option<i64> {
        i64::try_from(self.nanos / NANOS).ok().filter(|_| self.is_integer)
    }

    fn order(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl From<i64> for Amount {
    fn from(number: i64) -> Self {
        Self {
            nanos: i128::from(number) * NANOS,
            is_integer: true,
        }
    }
}

impl PartialEq for Amount {
    fn eq(&self, other: &Self) -> bool {
        self.order(other).is_eq()
    }
}

impl Version {
    fn parse(text: &str, is_loose: bool) -> Option<Self> {
        let text = if is_loose { normalized(text)? } else { text.into() };
        text.parse().ok().map(Self)
    }

    /// Build metadata does not count.
    fn order(&self, other: &Self) -> Ordering {
        self.0.cmp_precedence(&other.0)
    }
}

/// Without a `v` or leading zeros, and with all three numbers. Only a version that has those may have a suffix.
fn normalized(text: &str) -> Option<String> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (core, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers: Option<Vec<u64>> = core.split('.').map(|number| number.parse().ok()).collect();
    match (&numbers?[..], suffix) {
        ([major], "") => Some(format!("{major}.0.0")),
        ([major, minor], "") => Some(format!("{major}.{minor}.0")),
        ([major, minor, patch], _) => Some(format!("{major}.{minor}.{patch}{suffix}")),
        _ => None,
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.order(other).is_eq()
    }
}
