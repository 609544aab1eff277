//! The `nim` reconciler: from an Account's API key to its models, runtime template and pull Secret.
//!
//! What is due follows from what is stored, so a restart calls nobody: the status says when, the
//! pull Secret for which key, and the ConfigMap for which list of models.

mod ngc;
mod status;
mod template;

use std::num::NonZeroU32;
use std::time::Duration;

use admitd_webhooks::config::Config;
use admitd_webhooks::k8s::core::{CONFIG_MAPS, SECRETS};
use admitd_webhooks::k8s::object::{DecodeError, Meta, Object};
use admitd_webhooks::k8s::resource::{Key, Resource};
use admitd_webhooks::policy::builtin::kserve::nim_account::{ACCOUNTS, NimAccount, go_duration};
use admitd_webhooks::policy::builtin::kserve::platform::Platform;
use admitd_webhooks::policy::settings::ConfigError;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::ngc::{Ngc, Urls};
use self::status::{Status, Step};
use super::odh::{MANAGED, Named, applications_namespace};
use crate::controller::Builtin;
use crate::controller::runtime::{
    Content, Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Reference, Stop, Unit, Watched,
};
use crate::kube::Change;
use crate::kube::permission::Permission;

const TEMPLATES: Resource = Resource::custom("template.openshift.io", "templates", "Template", &["v1"]);
const FINALIZER: &str = "runtimes.opendatahub.io/nim-cleanup-finalizer";
const FORCE: &str = "runtimes.opendatahub.io/nim-force-validation";
/// On the ConfigMap: a hash of the list of models that it was made for.
const LISTED: &str = "admitd.dev/model-list";

/// Checks each NVIDIA NIM Account's key, and keeps its models, runtime template and pull Secret.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Nim {
    /// NGC's API. Default: `https://api.ngc.nvidia.com`.
    api_url: String,
    /// NGC's login. Default: `https://authn.nvidia.com`.
    auth_url: String,
    /// NGC's image registry. Default: `https://nvcr.io`.
    registry_url: String,
    /// Call nothing, and need no key. Default: false.
    air_gapped: bool,
    /// NIM is not offered: remove what was made. Default: false.
    removed: bool,
    /// How often the key and the model list are read. Default: 60.
    poll_seconds: Option<NonZeroU32>,
    #[serde(skip)]
    allows_other_namespaces: bool,
}

impl Default for Nim {
    fn default() -> Self {
        Self {
            api_url: "https://api.ngc.nvidia.com".into(),
            auth_url: "https://authn.nvidia.com".into(),
            registry_url: "https://nvcr.io".into(),
            air_gapped: false,
            removed: false,
            poll_seconds: None,
            allows_other_namespaces: false,
        }
    }
}

impl Builtin for Nim {
    const ID: &str = "nim";

    fn prepare(&mut self, config: &Config) -> Result<(), ConfigError> {
        self.allows_other_namespaces = config.builtin::<NimAccount>().1.allow_cross_namespace_secret;
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Account {
    api_key_secret: Named,
    model_list_config: Named,
    validation_refresh_rate: String,
    nim_config_refresh_rate: String,
    #[serde(skip)]
    status: Status,
}

fn content_of<'a>(named: &Named, resource: Resource, own: &str, cx: &Context<'a>) -> Result<Option<&'a Content>, Stop> {
    let Key { namespace, name } = named.key(own);
    cx.content(resource, &namespace, &name)
}

impl Watched for Account {
    const RESOURCE: Resource = ACCOUNTS;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        Ok(Self {
            status: object.status()?,
            ..object.spec()?
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DataScienceCluster {
    components: Value,
}

impl Watched for DataScienceCluster {
    const RESOURCE: Resource = Resource::custom(
        "datasciencecluster.opendatahub.io",
        "datascienceclusters",
        "DataScienceCluster",
        &["v2", "v1"],
    )
    .cluster_scoped();
}

fn is_due(last: Option<Timestamp>, rate: &str, now: Timestamp) -> bool {
    let rate = go_duration(rate).unwrap_or(Duration::from_secs(24 * 3600));
    last.is_none_or(|last| now.duration_since(last).as_secs_f64() >= rate.as_secs_f64())
}

impl Reconciler for Nim {
    fn declare(&self) -> Declaration {
        let unit_of = |made: &Meta| Some(Unit::object(&made.namespace, made.name.rsplit_once('-')?.0));
        ([&CONFIG_MAPS, &TEMPLATES, &SECRETS]
            .into_iter()
            .map(|made| Output::new(made, unit_of))
            .fold(Declaration::default(), Declaration::makes))
        .reads(Input::each::<Account>())
        .reads(Input::of::<DataScienceCluster>())
        .reads(Input::of::<Platform>())
        .owned_by(ACCOUNTS)
        .finalizes(ACCOUNTS, FINALIZER)
        .needs(Permission::new(&ACCOUNTS, &["patch"]).on_subresource("status"))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Some(account) = cx.get::<Account>(&unit.namespace, &unit.name)? else {
            return Ok(());
        };
        let is_active = account.is_live() && !self.removed;
        // Either edit changes the Account, so the status waits for the next pass.
        if plan.finalizer(account, FINALIZER, is_active) && is_active {
            plan.keep_the_rest();
        } else if account.is_live() && account.meta.has_finalizer(FINALIZER) == is_active {
            let mut pass = Pass {
                nim: self,
                account,
                cx,
                plan,
                status: account.status.clone(),
            };
            if is_active {
                pass.run()?
            } else {
                pass.status.remove(&account.meta, cx.now)
            }
            let status = pass.status;
            if status != account.status {
                plan.edit(
                    account,
                    "status",
                    Change::Merge,
                    json!({"status": status.checked_at(cx.now)}),
                );
            }
        }
        Ok(())
    }
}

/// One pass over an Account that is in use.
struct Pass<'a, 'c> {
    nim: &'a Nim,
    account: &'a Item<Account>,
    cx: &'a Context<'c>,
    plan: &'a mut Plan,
    status: Status,
}

impl Pass<'_, '_> {
    fn run(&mut self) -> Result<(), Stop> {
        let (Meta { namespace, name, .. }, cx) = (&self.account.meta, self.cx);
        let clusters = cx.list::<DataScienceCluster>("")?;
        let is_air_gapped = self.nim.air_gapped
            || matches!(clusters[..], [sole] if sole.components["kserve"]["nim"]["airGapped"] == true);
        let mut key = None;
        if is_air_gapped {
            let (home, own_map) = (applications_namespace(cx)?, format!("{name}-cm"));
            self.plan.keep(CONFIG_MAPS, home, &own_map);
            self.status.nim_config = Some(status::reference(CONFIG_MAPS, home, &own_map));
            [Step::Key, Step::Models]
                .into_iter()
                .for_each(|step| self.succeed(step, "the cluster is air-gapped"));
        } else {
            self.plan.again_after(self.period());
            let Some(valid) = self.valid_key()? else { return Ok(()) };
            if !self.keep_models(&valid)? {
                return Ok(());
            }
            key = Some(valid);
        }
        let content = template::content(is_air_gapped);
        self.status.runtime_template = self.want(Step::Template, TEMPLATES, "template", |name| {
            Derived::new(TEMPLATES, namespace, name, content)
        });
        self.status.nim_pull_secret = match key {
            Some(key) => self.want(Step::Secret, SECRETS, "pull", |name| {
                let config = json!({"auths": {"nvcr.io": {"username": "$oauthtoken", "password": key}}}).to_string();
                Derived::new(
                    SECRETS,
                    namespace,
                    name,
                    json!({"type": "kubernetes.io/dockerconfigjson"}),
                )
                .data([(".dockerconfigjson", config)])
            }),
            None => {
                self.succeed(Step::Secret, "none is needed");
                None
            }
        };
        self.status.conclude(&self.account.meta, cx.now);
        Ok(())
    }

    fn period(&self) -> Duration {
        Duration::from_secs(self.nim.poll_seconds.map_or(60, NonZeroU32::get).into())
    }

    fn ngc(&self, key: &str, environment: crate::controller::runtime::Environment) -> Ngc {
        let [api, auth, registry] =
            [&self.nim.api_url, &self.nim.auth_url, &self.nim.registry_url].map(|url| url.trim_end_matches('/').into());
        Ngc {
            outside: environment.outside,
            urls: Urls { api, auth, registry },
            key: key.into(),
        }
    }

    fn own(&self, resource: Resource, suffix: &str) -> Result<Option<&Content>, Stop> {
        let Meta {
            namespace, name, uid, ..
        } = &self.account.meta;
        Ok(self
            .cx
            .content(resource, namespace, &format!("{name}-{suffix}"))?
            .filter(|stored| stored.meta.is_owned_by(uid)))
    }

    /// The key, if it is valid. If it surely is not, our objects go; if nobody can say, they stay.
    fn valid_key(&mut self) -> Result<Option<String>, Stop> {
        let (account, cx, meta) = (self.account, self.cx, &self.account.meta);
        let secret = content_of(&account.api_key_secret, SECRETS, &meta.namespace, cx)?;
        let secret =
            secret.filter(|secret| self.nim.allows_other_namespaces || secret.meta.namespace == meta.namespace);
        let Some((secret, key)) = secret
            .map(|secret| (&secret.meta, secret.get("api_key").trim()))
            .filter(|(_, key)| !key.is_empty())
        else {
            self.status.lose_key(
                "the Secret in spec.apiKeySecret, or its api_key, is missing",
                meta,
                cx.now,
            );
            return Ok(None);
        };
        let pull_config = self
            .own(SECRETS, "pull")?
            .and_then(|pull| serde_json::from_str::<Value>(pull.get(".dockerconfigjson")).ok());
        let is_known = pull_config.is_some_and(|config| config["auths"]["nvcr.io"]["password"] == key);
        let forced = secret.annotations.contains_key(FORCE).then(|| secret.version());
        let last = self
            .status
            .last_successful_validation
            .filter(|_| is_known && forced.is_none() && self.status.holds(Step::Key));
        if !is_due(last, &account.validation_refresh_rate, cx.now) {
            return Ok(Some(key.into()));
        }
        let checked = cx.poll("key", (key, forced), self.period(), |environment| {
            self.ngc(key, environment).check_key()
        })?;
        if forced.is_some() && checked.result.is_ok() {
            self.plan.patch(
                Reference::to(SECRETS, secret),
                json!({"metadata": {"annotations": {FORCE: null}}}),
            );
        }
        match &checked.result {
            Ok(true) => {
                self.status.last_successful_validation = Some(checked.at);
                self.succeed(Step::Key, "the key is valid");
                return Ok(Some(key.into()));
            }
            Ok(false) => self.status.lose_key("NGC refuses the key", meta, cx.now),
            Err(cause) => self.interrupt(Step::Key, cause),
        }
        Ok(None)
    }

    fn keep_models(&mut self, key: &str) -> Result<bool, Stop> {
        let (account, cx, namespace) = (self.account, self.cx, &self.account.meta.namespace);
        let list = content_of(&account.model_list_config, CONFIG_MAPS, namespace, cx)?;
        let only: Vec<String> = list
            .and_then(|list| serde_json::from_str(list.get("models")).ok())
            .unwrap_or_default();
        let (listed, validated) = (
            format!("{:x}", md5::compute(only.join("\n"))),
            self.status.last_successful_validation,
        );
        let last = self
            .status
            .last_successful_config_refresh
            .filter(|&last| self.status.holds(Step::Models) && Some(last) >= validated);
        let stored = self
            .own(CONFIG_MAPS, "cm")?
            .filter(|stored| stored.meta.annotation(LISTED) == Some(&listed));
        let models = match stored.filter(|_| !is_due(last, &account.nim_config_refresh_rate, cx.now)) {
            Some(stored) => stored.data.clone(),
            None => {
                let refreshed = cx.poll("models", (key, &only, validated), self.period(), |environment| {
                    self.ngc(key, environment).models(only.clone())
                })?;
                match &refreshed.result {
                    Ok(models) => {
                        self.status.last_successful_config_refresh = Some(refreshed.at);
                        models.clone()
                    }
                    Err(cause) => {
                        self.interrupt(Step::Models, cause);
                        return Ok(false);
                    }
                }
            }
        };
        let map = |name: &str| {
            Derived::new(CONFIG_MAPS, namespace, name, json!({}))
                .annotations([(LISTED, listed)])
                .data(models)
        };
        self.status.nim_config = self.want(Step::Models, CONFIG_MAPS, "cm", map);
        Ok(true)
    }

    /// Plans the object of a step, and returns how the status refers to it, if it can be written.
    fn want(
        &mut self,
        step: Step,
        resource: Resource,
        suffix: &str,
        make: impl FnOnce(&str) -> Derived,
    ) -> Option<Value> {
        let (meta, name) = (&self.account.meta, format!("{}-{suffix}", self.account.meta.name));
        self.plan
            .want(make(&name).labels([MANAGED]).owned_by(self.account.reference()));
        let obstacle = self.cx.obstacle_to(resource);
        self.status.set(
            step,
            obstacle.is_none(),
            obstacle.unwrap_or("it is up to date"),
            meta,
            self.cx.now,
        );
        obstacle
            .is_none()
            .then(|| status::reference(resource, &meta.namespace, &name))
    }

    fn succeed(&mut self, step: Step, message: &str) {
        self.status.set(step, true, message, &self.account.meta, self.cx.now);
    }

    /// An outage: what we made stays.
    fn interrupt(&mut self, step: Step, cause: &str) {
        self.plan.keep_the_rest();
        self.status.set(step, false, cause, &self.account.meta, self.cx.now);
        self.status.conclude(&self.account.meta, self.cx.now);
    }
}
