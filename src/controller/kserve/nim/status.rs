//! An Account's status.

use admitd_webhooks::k8s::object::Meta;
use admitd_webhooks::k8s::resource::Resource;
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
    /// Its condition, and the two halves of that condition's reason.
    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Key => ("APIKeyValidation", "ApiKey", "Validated"),
            Self::Models => ("ConfigMapUpdate", "ConfigMap", "Updated"),
            Self::Template => ("TemplateUpdate", "Template", "Updated"),
            Self::Secret => ("SecretUpdate", "Secret", "Updated"),
            Self::Outcome => ("AccountStatus", "Account", "Successful"),
        }
    }
}

pub fn reference(resource: Resource, namespace: &str, name: &str) -> Value {
    json!({"apiVersion": resource.api_version(), "kind": resource.kind, "namespace": namespace, "name": name})
}

/// It is written as a merge patch, in which `None` removes a field.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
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
        self.conditions.status(step.words().0) == Some("True")
    }

    pub fn set(&mut self, step: Step, holds: bool, message: &str, account: &Meta, now: Timestamp) {
        let ((condition, subject, done), (status, not)) =
            (step.words(), if holds { ("True", "") } else { ("False", "Not") });
        self.conditions.set(
            condition,
            status,
            &format!("{subject}{not}{done}"),
            message,
            account,
            now,
        );
    }

    fn unreached(&mut self, step: Step, reason: &str, account: &Meta, now: Timestamp) {
        self.conditions
            .set(step.words().0, "Unknown", reason, "this step did not run", account, now);
    }

    /// Sets the outcome from the steps.
    pub fn conclude(&mut self, account: &Meta, now: Timestamp) {
        for step in STEPS {
            if self.conditions.status(step.words().0).is_none() {
                self.unreached(step, "NotReconciled", account, now);
            }
        }
        let failed = STEPS.into_iter().find(|&step| !self.holds(step));
        let message = failed.map_or("the account is ready".into(), |step| {
            format!("see the condition {}", step.words().0)
        });
        self.set(Step::Outcome, failed.is_none(), &message, account, now);
    }

    /// The key is missing or refused, and so our objects are deleted.
    pub fn lose_key(&mut self, cause: &str, account: &Meta, now: Timestamp) {
        (self.nim_config, self.runtime_template, self.nim_pull_secret) = (None, None, None);
        self.set(Step::Key, false, cause, account, now);
        STEPS[1..]
            .iter()
            .for_each(|&step| self.unreached(step, "NotReconciled", account, now));
        self.conclude(account, now);
    }

    /// NIM is not offered.
    pub fn remove(&mut self, account: &Meta, now: Timestamp) {
        (self.nim_config, self.runtime_template, self.nim_pull_secret) = (None, None, None);
        for step in STEPS.into_iter().chain([Step::Outcome]) {
            self.unreached(step, &format!("{}NotReconciled", step.words().1), account, now);
        }
    }

    pub fn checked_at(self, now: Timestamp) -> Self {
        Self {
            last_account_check: Some(format!("{now:.0}")),
            ..self
        }
    }
}
