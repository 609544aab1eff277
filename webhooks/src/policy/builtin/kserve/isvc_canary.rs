//! The `isvc-canary` policy.

use admitd_core::admission::hook::Hook;
use admitd_core::apis::kserve::ISVCS;
use admitd_core::store::Undecided;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};

/// How many alternate backends an OpenShift Route takes.
pub const MAX_CANARIES: usize = 3;

/// Denies more canaries than an OpenShift Route can split traffic between.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IsvcCanary {}

impl Builtin for IsvcCanary {
    const ID: &str = "isvc-canary";
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    canary: Vec<IgnoredAny>,
}

impl Policy for IsvcCanary {
    fn declare(&self) -> Declaration {
        Declaration::new([Hook::validate(ISVCS)])
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let count = cx.object.spec::<Spec>()?.canary.len();
        if count > MAX_CANARIES && cx.old_spec::<Spec>().is_none_or(|old| count > old.canary.len()) {
            let message = format!("there are {count} canaries, and a Route takes {MAX_CANARIES}; remove some");
            report.deny("too-many", "spec.canary", message);
        }
        Ok(())
    }
}
