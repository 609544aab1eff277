//! An Account's status.

use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::Resource;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::controller::runtime::conditions::Conditions;

/// The steps in their order, and then their outcome.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Key,
    Models,
    Template,
    Secret,
    Outcome,
}

const STEPS: [Step; 4] = [Step::Key, Step::Models, Step::Template, Step::Secret];

impl Step {
    fn condition(self) -> &'static str {
        match self {
            Self::Key => "APIKeyValidation",
            Self::Models => "ConfigMapUpdate",
            Self::Template => "TemplateUpdate",
            Self::Secret => "SecretUpdate",
            Self::Outcome => "AccountStatus",
        }
    }

    /// How each reason of its condition begins.
    fn subject(self) -> &'static str {
        match self {
            Self::Key => "ApiKey",
            Self::Models => "ConfigMap",
            Self::Template => "Template",
            Self::Secret => "Secret",
            Self::Outcome => "Account",
        }
    }

    fn reason(self, holds: bool) -> String {
        let not = if holds { "" } else { "Not" };
        let done = match self {
            Self::Key => "Validated",
            Self::Models | Self::Template | Self::Secret => "Updated",
            Self::Outcome => "Successful",
        };
        format!("{}{not}{done}", self.subject())
    }
}

pub fn reference(resource: Resource, namespace: &str, name: &str) -> Value {
    json!({"apiVersion": resource.api_version(), "kind": resource.kind, "namespace": namespace, "name": name})
}

/// It is written as a merge patch, in which `None` removes a field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[derive(Hash)]
pub struct Status {
    #[serde(flatten)]
    conditions: Conditions,
    pub nim_config: Option<Value>,
    pub runtime_template: Option<Value>,
    pub nim_pull_secret: Option<Value>,
    pub last_successful_validation: Option<Timestamp>,
    pub last_successful_config_refresh: Option<Timestamp>,
    last_account_check: Option<String>,
}

impl Status {
    pub fn holds(&self, step: Step) -> bool {
        self.conditions.status(step.condition()) == Some("True")
    }

    pub fn set(&mut self, step: Step, holds: bool, message: &str, account: &Meta, now: Timestamp) {
        let status = if holds { "True" } else { "False" };
        let reason = step.reason(holds);
        self.conditions
            .set(step.condition(), status, &reason, message, account, now);
    }

    fn unreached(&mut self, step: Step, reason: &str, account: &Meta, now: Timestamp) {
        self.conditions.set(
            step.condition(),
            "Unknown",
            reason,
            "this step did not run",
            account,
            now,
        );
    }

    /// Sets the outcome from the steps.
    pub fn conclude(&mut self, account: &Meta, now: Timestamp) {
        for step in STEPS {
            if self.conditions.status(step.condition()).is_none() {
                self.unreached(step, "NotReconciled", account, now);
            }
        }
        let failed = STEPS.into_iter().find(|&step| !self.holds(step));
        let message = match failed {
            Some(step) => format!("see the condition {}", step.condition()),
            None => "the account is ready".into(),
        };
        self.set(Step::Outcome, failed.is_none(), &message, account, now);
    }

    /// The key is missing or refused, and so our objects are deleted.
    pub fn lose_key(&mut self, cause: &str, account: &Meta, now: Timestamp) {
        self.clear_references();
        self.set(Step::Key, false, cause, account, now);
        for step in [Step::Models, Step::Template, Step::Secret] {
            self.unreached(step, "NotReconciled", account, now);
        }
        self.conclude(account, now);
    }

    /// NIM is not offered.
    pub fn remove(&mut self, account: &Meta, now: Timestamp) {
        self.clear_references();
        for step in STEPS.into_iter().chain([Step::Outcome]) {
            self.unreached(step, &format!("{}NotReconciled", step.subject()), account, now);
        }
    }

    fn clear_references(&mut self) {
        self.nim_config = None;
        self.runtime_template = None;
        self.nim_pull_secret = None;
    }

    pub fn checked_at(self, now: Timestamp) -> Self {
        Self {
            last_account_check: Some(format!("{now:.0}")),
            ..self
        }
    }
}
