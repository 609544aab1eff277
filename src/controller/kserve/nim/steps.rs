//! The steps for an Account that is in use: its key, its models, the Template and the pull Secret.

use std::collections::BTreeMap;
use std::time::Duration;

use admitd_core::k8s::core::{CONFIG_MAPS, SECRETS};
use admitd_core::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::kserve::nim_account::go_duration;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::account::{Account, DataScienceCluster};
use super::ngc::Ngc;
use super::settings::Nim;
use super::status::{self, Status, Step};
use super::template::{self, TEMPLATES};
use crate::controller::kserve::odh::{MANAGED, Named, applications_namespace};
use crate::controller::runtime::{Content, Context, Derived, Item, Plan, Reference, Stop};

const FORCE_VALIDATION: &str = "runtimes.opendatahub.io/nim-force-validation";
/// On the ConfigMap: a hash of the list of models that it was made for.
const MODEL_LIST_HASH: &str = "admitd.dev/model-list";
const DOCKER_CONFIG: &str = ".dockerconfigjson";
const DEFAULT_REFRESH_RATE: Duration = Duration::from_secs(24 * 3600);

/// Plans the steps as far as they go, and notes in `status` how each went.
pub fn run(nim: &Nim, account: &Item<Account>, cx: &Context, plan: &mut Plan, status: &mut Status) -> Result<(), Stop> {
    let clusters = cx.list::<DataScienceCluster>("")?;
    let is_air_gapped = nim.air_gapped || matches!(clusters[..], [sole] if sole.is_air_gapped());
    let mut steps = Steps {
        nim,
        account,
        cx,
        plan,
        status,
    };
    if is_air_gapped {
        steps.run_air_gapped()
    } else {
        steps.run_connected()
    }
}

struct Steps<'a, 'c> {
    nim: &'a Nim,
    account: &'a Item<Account>,
    cx: &'a Context<'c>,
    plan: &'a mut Plan,
    status: &'a mut Status,
}

impl<'c> Steps<'_, 'c> {
    fn run_air_gapped(&mut self) -> Result<(), Stop> {
        let namespace = applications_namespace(self.cx)?;
        let name = self.name_of("cm");
        self.plan.keep(CONFIG_MAPS, namespace, &name);
        self.status.nim_config = Some(status::reference(CONFIG_MAPS, namespace, &name));
        self.succeed(Step::Key, "the cluster is air-gapped");
        self.succeed(Step::Models, "the cluster is air-gapped");
        self.plan_template(template::content(true));
        self.status.nim_pull_secret = None;
        self.succeed(Step::Secret, "none is needed");
        self.conclude();
        Ok(())
    }

    fn run_connected(&mut self) -> Result<(), Stop> {
        self.plan.requeue_after(self.nim.poll_period());
        let Some(key) = self.valid_key()? else {
            return Ok(());
        };
        let selected = self.selected_models()?;
        let Some(models) = self.models(key, &selected)? else {
            return Ok(());
        };
        self.plan_config_map(&selected, models);
        self.plan_template(template::content(false));
        self.plan_pull_secret(key);
        self.conclude();
        Ok(())
    }

    /// The key, if it is valid. If it surely is not, our objects go; if nobody can say, they stay.
    fn valid_key(&mut self) -> Result<Option<&'c str>, Stop> {
        let Some(secret) = self.key_secret()? else {
            self.lose_key("the Secret in spec.apiKeySecret, or its api_key, is missing");
            return Ok(None);
        };
        let key = api_key(secret);
        let is_forced = secret.meta.annotations.contains_key(FORCE_VALIDATION);
        let was_validated = self.pull_secret_has(key)? && self.status.holds(Step::Key);
        let is_recent = self.is_recent(
            self.status.last_successful_validation,
            &self.account.validation_refresh_rate,
        );
        if was_validated && is_recent && !is_forced {
            return Ok(Some(key));
        }

        let forced_at = is_forced.then_some(secret.meta.version());
        let checked = self
            .cx
            .poll("key", (key, forced_at), self.nim.poll_period(), |environment| {
                Ngc::new(environment.outside, self.nim.urls(), key).check_key()
            })?;
        let is_valid = match &checked.result {
            Ok(is_valid) => *is_valid,
            Err(cause) => {
                self.interrupt(Step::Key, cause);
                return Ok(None);
            }
        };
        if is_forced {
            let patch = json!({"metadata": {"annotations": {FORCE_VALIDATION: null}}});
            self.plan.patch(Reference::to(SECRETS, &secret.meta), patch);
        }
        if !is_valid {
            self.lose_key("NGC refuses the key");
            return Ok(None);
        }
        self.status.last_successful_validation = Some(checked.at);
        self.succeed(Step::Key, "the key is valid");
        Ok(Some(key))
    }

    /// The Secret in `spec.apiKeySecret`, if the Account may use it and it has a key.
    fn key_secret(&self) -> Result<Option<&'c Content>, Stop> {
        let secret = self.referenced(SECRETS, &self.account.api_key_secret)?;
        Ok(secret.filter(|secret| {
            let is_allowed = self.nim.allows_other_namespaces || secret.meta.namespace == self.account.meta.namespace;
            is_allowed && !api_key(secret).is_empty()
        }))
    }

    fn pull_secret_has(&self, key: &str) -> Result<bool, Stop> {
        let Some(secret) = self.owned(SECRETS, "pull")? else {
            return Ok(false);
        };
        let config: Value = serde_json::from_str(secret.get(DOCKER_CONFIG)).unwrap_or_default();
        Ok(config["auths"]["nvcr.io"]["password"] == key)
    }

    /// The names in `spec.modelListConfig`. An empty list selects all models.
    fn selected_models(&self) -> Result<Vec<String>, Stop> {
        let Some(list) = self.referenced(CONFIG_MAPS, &self.account.model_list_config)? else {
            return Ok(Vec::new());
        };
        Ok(serde_json::from_str(list.get("models")).unwrap_or_default())
    }

    /// The stored models while they are fresh, else NGC's. `None` in an outage.
    fn models(&mut self, key: &str, selected: &[String]) -> Result<Option<BTreeMap<String, String>>, Stop> {
        let validated = self.status.last_successful_validation;
        let refreshed = self.status.last_successful_config_refresh;
        let is_fresh = self.status.holds(Step::Models)
            && refreshed >= validated
            && self.is_recent(refreshed, &self.account.nim_config_refresh_rate);
        if let Some(stored) = self.owned(CONFIG_MAPS, "cm")?
            && stored.meta.annotation(MODEL_LIST_HASH) == Some(&hash_of(selected))
            && is_fresh
        {
            return Ok(Some(stored.data.clone()));
        }

        let inputs = (key, selected, validated);
        let polled = self.cx.poll("models", inputs, self.nim.poll_period(), |environment| {
            Ngc::new(environment.outside, self.nim.urls(), key).models(selected.to_vec())
        })?;
        match &polled.result {
            Ok(models) => {
                self.status.last_successful_config_refresh = Some(polled.at);
                Ok(Some(models.clone()))
            }
            Err(cause) => {
                self.interrupt(Step::Models, cause);
                Ok(None)
            }
        }
    }

    fn plan_config_map(&mut self, selected: &[String], models: BTreeMap<String, String>) {
        let name = self.name_of("cm");
        let config_map = self
            .object(CONFIG_MAPS, &name, json!({}))
            .annotations([(MODEL_LIST_HASH, hash_of(selected))]);
        self.plan.want(config_map.data(models));
        self.status.nim_config = self.report(Step::Models, CONFIG_MAPS, &name);
    }

    fn plan_template(&mut self, content: Value) {
        let name = self.name_of("template");
        let template = self.object(TEMPLATES, &name, content);
        self.plan.want(template);
        self.status.runtime_template = self.report(Step::Template, TEMPLATES, &name);
    }

    fn plan_pull_secret(&mut self, key: &str) {
        let name = self.name_of("pull");
        let config = json!({"auths": {"nvcr.io": {"username": "$oauthtoken", "password": key}}});
        let secret = self.object(SECRETS, &name, json!({"type": "kubernetes.io/dockerconfigjson"}));
        self.plan.want(secret.data([(DOCKER_CONFIG, config.to_string())]));
        self.status.nim_pull_secret = self.report(Step::Secret, SECRETS, &name);
    }

    fn name_of(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.account.meta.name)
    }

    fn object(&self, resource: Resource, name: &str, content: Value) -> Derived {
        Derived::new(resource, &self.account.meta.namespace, name, content)
            .labels([MANAGED])
            .owned_by(self.account.reference())
    }

    /// A Secret or a ConfigMap that the Account's `spec` names.
    fn referenced(&self, resource: Resource, named: &Named) -> Result<Option<&'c Content>, Stop> {
        let key = named.key(&self.account.meta.namespace);
        self.cx.content(resource, &key.namespace, &key.name)
    }

    /// A Secret or a ConfigMap that was made for the Account.
    fn owned(&self, resource: Resource, suffix: &str) -> Result<Option<&'c Content>, Stop> {
        let account = &self.account.meta;
        let stored = self.cx.content(resource, &account.namespace, &self.name_of(suffix))?;
        Ok(stored.filter(|stored| stored.meta.is_owned_by(&account.uid)))
    }

    fn is_recent(&self, last: Option<Timestamp>, refresh_rate: &str) -> bool {
        let rate = go_duration(refresh_rate).unwrap_or(DEFAULT_REFRESH_RATE);
        last.is_some_and(|last| self.cx.now.duration_since(last).as_secs_f64() < rate.as_secs_f64())
    }

    /// Sets a step's condition by whether its object can be written. If so, returns a reference to that.
    fn report(&mut self, step: Step, resource: Resource, name: &str) -> Option<Value> {
        if let Some(obstacle) = self.cx.write_error(resource) {
            self.fail(step, obstacle);
            return None;
        }
        self.succeed(step, "it is up to date");
        Some(status::reference(resource, &self.account.meta.namespace, name))
    }

    fn succeed(&mut self, step: Step, message: &str) {
        self.status.set(step, true, message, &self.account.meta, self.cx.now);
    }

    fn fail(&mut self, step: Step, cause: &str) {
        self.status.set(step, false, cause, &self.account.meta, self.cx.now);
    }

    fn lose_key(&mut self, cause: &str) {
        self.status.lose_key(cause, &self.account.meta, self.cx.now);
    }

    /// An outage: what we made stays.
    fn interrupt(&mut self, step: Step, cause: &str) {
        self.plan.keep_the_rest();
        self.fail(step, cause);
        self.conclude();
    }

    fn conclude(&mut self) {
        self.status.conclude(&self.account.meta, self.cx.now);
    }
}

fn api_key(secret: &Content) -> &str {
    secret.get("api_key").trim()
}

fn hash_of(models: &[String]) -> String {
    format!("{:x}", md5::compute(models.join("\n")))
}
