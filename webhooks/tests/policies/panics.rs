//! A policy that panics.

use std::sync::Arc;

use admitd_core::admission::hook::{Hook, Phase};
use admitd_core::apis::kserve::ISVCS;
use admitd_core::store::{Answers, Undecided};
use admitd_webhooks::config::Config;
use admitd_webhooks::engine::Engine;
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::policy::{Context, Declaration, Mode, Policy, Report, Revision};
use serde_json::{Value, json};

use crate::harness::{evaluate, thing, view};

const UNDECIDED: &str = "[faulty] (object): cannot decide: the policy panicked; report this";

struct Faulty;

impl Policy for Faulty {
    fn declare(&self) -> Declaration {
        Declaration::new([Hook::mutate(ISVCS), Hook::validate(ISVCS)])
    }

    fn mutate(&self, _: &Context, _: &mut Report) -> Result<Option<Revision>, Undecided> {
        panic!("a bug in a mutating policy")
    }

    fn validate(&self, _: &Context, _: &mut Report) -> Result<(), Undecided> {
        panic!("a bug in a validating policy")
    }
}

/// The verdict on the InferenceService `name`, with [`Faulty`] ahead of the built-in policies.
fn judge(mode: Mode, phase: Phase, name: &str) -> Verdict {
    let mut config = Config::parse(Value::Null).unwrap();
    let mut faulty = config.policies[0].clone();
    faulty.id = "faulty".into();
    faulty.policy = Arc::new(Faulty);
    faulty.set_mode(mode);
    config.policies.insert(0, faulty);
    let engine = Engine::new(config, "admitd-system");
    let review = thing(json!({"is": format!("isvc {name}")})).review(None, &Value::Null);
    evaluate(&engine, phase, &review, &view(&engine, &[]), &Answers::default()).unwrap()
}

#[test]
fn a_panic_denies_in_enforce_mode() {
    for phase in [Phase::Mutate, Phase::Validate] {
        let verdict = judge(Mode::Enforce, phase, "chat");
        assert_eq!(verdict.denial().as_deref(), Some(UNDECIDED), "{phase:?}");
    }
}

#[test]
fn a_panic_only_warns_in_warn_mode() {
    for phase in [Phase::Mutate, Phase::Validate] {
        let verdict = judge(Mode::Warn, phase, "chat");
        assert!(verdict.allowed(), "{phase:?}");
        assert_eq!(verdict.warnings(), [UNDECIDED], "{phase:?}");
    }
}

#[test]
fn the_policies_after_a_panic_still_run() {
    let verdict = judge(Mode::Enforce, Phase::Validate, "7b");
    let deniers: Vec<&str> = verdict.denials().map(|denial| &*denial.policy).collect();
    assert_eq!(deniers, ["faulty", "isvc-name"]);
}
