//! `admitd print`: what is derived from the declarations.

use std::collections::BTreeMap;
use std::io::Write;

use admitd_core::admission::hook::{Hook, Phase};
use admitd_core::k8s::text::{listed, one_line};
use admitd_webhooks::config::Config;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use admitd_webhooks::view::{View, ViewSpec};
use anyhow::{Context, Result};
use clap::CommandFactory;
use futures::future::OptionFuture;
use schemars::JsonSchema;
use serde_json::Value;

use super::flags::{Address, Cli, ConfigFile, Objects, Print, RuntimeKind, Runtimes};
use crate::config::Settings;
use crate::controller::kserve::runtimes::{Catalogue, ServingRuntime, Template};
use crate::kube::Cluster;
use crate::live::snapshot::snapshot;
use crate::manifest::state::view_of_files;
use crate::report::models::Fleet;
use crate::report::output::{write_json, write_yaml};
use crate::report::proposal;
use crate::server::registration::Target;
use crate::server::serving_api::ServingApi;
use crate::{crd, leader, rbac};

pub async fn run(what: Print) -> Result<()> {
    let mut out = Vec::new();
    match what {
        Print::Policies(file) => policies(&load(&file)?, &mut out)?,
        Print::Schema => write_json(&schema(), &mut out)?,
        Print::Crd => write_yaml(&crd::gpu_quota(), &mut out)?,
        Print::Crds { without_gpuquota } => crds(without_gpuquota, &mut out)?,
        Print::Models(flags) => models(&flags, &mut out).await?,
        Print::Quotas {
            config,
            server_namespace,
            objects,
        } => {
            quotas(&config, &server_namespace.server_namespace, &objects, &mut out).await?;
        }
        Print::Runtimes(flags) => runtimes(&flags, &mut out)?,
        Print::Completions { shell } => clap_complete::generate(shell, &mut Cli::command(), "admitd", &mut out),
        Print::Webhooks {
            config,
            namespace,
            address,
        } => webhooks(&load(&config)?, &namespace.resolve(), &address, &mut out)?,
        Print::Rbac { by_feature: true, .. } => write_yaml(&rbac::by_feature()?, &mut out)?,
        Print::Rbac {
            config,
            namespace,
            supplied_tls,
            ..
        } => {
            let permissions = rbac::needed(&load(&config)?, supplied_tls);
            for role in rbac::roles(&permissions, &namespace.resolve()) {
                write_yaml(&role, &mut out)?;
            }
        }
    }
    Ok(std::io::stdout().write_all(&out)?)
}

fn load(file: &ConfigFile) -> Result<Settings> {
    Settings::load(file.config.as_deref())
}

fn schema() -> Value {
    let mut schema = Config::schema(leader::schemas);
    schema["properties"]["servingApi"] = ServingApi::json_schema(&mut Default::default()).into();
    schema
}

fn webhooks(settings: &Settings, namespace: &str, address: &Address, out: &mut dyn Write) -> Result<()> {
    let engine = settings.engine(namespace);
    let target = address.target(namespace).unwrap_or_else(|| Target::usual(namespace));
    for phase in [Phase::Mutate, Phase::Validate] {
        write_yaml(&target.configuration(engine.entries(), phase, "", None), out)?;
    }
    Ok(())
}

fn crds(without_gpuquota: bool, out: &mut dyn Write) -> Result<()> {
    if !without_gpuquota {
        write_yaml(&crd::gpu_quota(), out)?;
    }
    for crd in crd::own() {
        write_yaml(&crd, out)?;
    }
    Ok(())
}

impl Objects {
    async fn connect(&self) -> Result<Option<Cluster>> {
        OptionFuture::from(self.cluster.then(|| Cluster::connect(&self.connection)))
            .await
            .transpose()
    }

    async fn view(&self, cluster: Option<&Cluster>, spec: &ViewSpec) -> Result<View> {
        match cluster {
            Some(cluster) => snapshot(cluster, spec).await,
            None => view_of_files(&self.state.state, spec),
        }
    }
}

async fn quotas(file: &ConfigFile, own_namespace: &str, objects: &Objects, out: &mut dyn Write) -> Result<()> {
    let cluster = objects.connect().await?;
    let settings = Settings::load_for(cluster.as_ref(), file.config.as_deref(), own_namespace).await?;
    let counted = settings
        .config
        .builtin::<GpuQuotaPolicy>()
        .1
        .counting_everything()
        .counted_kinds();
    let view = objects.view(cluster.as_ref(), &proposal::view_spec(counted)).await?;
    proposal::write(view.usage_view().context("the view keeps no GPU usage")?, out)
}

async fn models(objects: &Objects, out: &mut dyn Write) -> Result<()> {
    let view = objects
        .view(objects.connect().await?.as_ref(), &Fleet::view_spec())
        .await?;
    let fleet = Fleet::of(&view, &GpuQuotaPolicy::default().counted_kinds().gpu_settings);
    for warning in fleet.warnings() {
        let _ = writeln!(std::io::stderr(), "warning: {}", one_line(&warning));
    }
    Ok(write_yaml(&fleet.config(), out)?)
}

fn runtimes(flags: &Runtimes, out: &mut dyn Write) -> Result<()> {
    let mut catalogue = Catalogue::load()?;
    for given in &flags.images {
        catalogue.set_image(&given.runtime, &given.image)?;
    }
    let selected = catalogue.select(&flags.names)?;
    if flags.by_name {
        let mut templates = BTreeMap::new();
        for runtime in selected {
            templates.insert(runtime.short_name, Template::new(runtime));
        }
        return Ok(write_yaml(&serde_json::to_value(templates)?, out)?);
    }
    for runtime in selected {
        let object = match flags.kind {
            RuntimeKind::Template => serde_json::to_value(Template::new(runtime))?,
            RuntimeKind::ServingRuntime => serde_json::to_value(ServingRuntime::namespaced(runtime))?,
            RuntimeKind::ClusterServingRuntime => serde_json::to_value(ServingRuntime::cluster_scoped(runtime))?,
        };
        write_yaml(&object, out)?;
    }
    Ok(())
}

fn policies(settings: &Settings, out: &mut dyn Write) -> Result<()> {
    let config_schema = Config::schema(|_| Default::default());
    for configured in &settings.config.policies {
        let schema = &config_schema["properties"]["policies"]["properties"][&*configured.id];
        writeln!(out, "{} ({})", configured.id, configured.mode.as_str())?;
        writeln!(out, "  {}", description(schema))?;
        for hook in &configured.policy.declare().hooks {
            writeln!(out, "  {}", describe_hook(hook))?;
        }
        if let Some(properties) = schema["properties"].as_object() {
            for (key, setting) in properties {
                if key != "mode" {
                    writeln!(out, "  setting {key}: {}", description(setting))?;
                }
            }
        }
        writeln!(out)?;
    }
    Ok(())
}

fn description(schema: &Value) -> String {
    let text = schema["description"].as_str().unwrap_or("A rule from the config file.");
    text.replace('\n', " ")
}

fn describe_hook(hook: &Hook) -> String {
    let mut resource = hook.resource.to_string();
    if !hook.subresource.is_empty() {
        resource = format!("{resource}/{}", hook.subresource);
    }
    let operations = listed(hook.operations.iter().map(|operation| operation.as_str()));
    format!("{}s {resource} on {operations}", hook.phase.as_str())
}
