//! `admitd print`: what is derived from the declarations.

use std::collections::BTreeMap;
use std::io::Write;

use admitd_webhooks::admission::hook::{Hook, Phase};
use admitd_webhooks::config::Config;
use admitd_webhooks::k8s::text::listed;
use anyhow::Result;
use clap::CommandFactory;
use schemars::JsonSchema;
use serde_json::{Value, json};

use super::flags::{Cli, ConfigFile, Print, RuntimeKind, Runtimes};
use crate::check::report::{write_json, write_yaml};
use crate::config::Settings;
use crate::controller::kserve::runtimes::{Catalogue, ServingRuntime, Template};
use crate::kube::permission;
use crate::quota::crd;
use crate::server::registration::{NAME, Target};
use crate::server::serving_api::ServingApi;
use crate::{controller, rbac};

pub fn run(what: Print) -> Result<()> {
    let load = |file: &ConfigFile| Settings::load(file.config.as_deref());
    let mut out = Vec::new();
    match what {
        Print::Policies(file) => policies(&load(&file)?, &mut out)?,
        Print::Schema => {
            let mut schema = Config::schema(controller::schemas);
            schema["properties"]["servingApi"] = ServingApi::json_schema(&mut Default::default()).into();
            write_json(&schema, &mut out)?;
        }
        Print::Crd => write_yaml(&crd::gpu_quota(), &mut out)?,
        Print::Runtimes(options) => runtimes(&options, &mut out)?,
        Print::Completions { shell } => clap_complete::generate(shell, &mut Cli::command(), "admitd", &mut out),
        Print::Webhooks {
            config,
            namespace,
            address,
        } => {
            let namespace = namespace.resolve();
            let (engine, target) = (load(&config)?.engine(&namespace), address.target(&namespace));
            let target = target.unwrap_or_else(|| Target::usual(&namespace));
            for phase in [Phase::Mutate, Phase::Validate] {
                write_yaml(&target.configuration(&engine, phase, ""), &mut out)?;
            }
        }
        Print::Rbac { by_feature: true, .. } => write_yaml(&rbac::by_feature()?, &mut out)?,
        Print::Rbac {
            config,
            namespace,
            supplied_tls,
            ..
        } => {
            let permissions = rbac::needed(&load(&config)?, supplied_tls);
            let roles = [
                ("ClusterRole", json!({"name": NAME})),
                ("Role", json!({"name": NAME, "namespace": namespace.resolve()})),
            ];
            for (kind, metadata) in roles {
                let rules = permission::rules(&permissions, kind == "Role");
                let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": metadata, "rules": rules});
                write_yaml(&role, &mut out)?;
            }
        }
    }
    Ok(std::io::stdout().write_all(&out)?)
}

fn runtimes(options: &Runtimes, out: &mut dyn Write) -> Result<()> {
    let mut catalogue = Catalogue::load()?;
    for given in &options.images {
        catalogue.set_image(&given.runtime, &given.image)?;
    }
    let selected = catalogue.select(&options.names)?;
    if options.by_name {
        let mut templates = BTreeMap::new();
        for runtime in selected {
            templates.insert(runtime.short_name, Template::new(runtime));
        }
        return Ok(write_yaml(&serde_json::to_value(templates)?, out)?);
    }
    for runtime in selected {
        let object = match options.kind {
            RuntimeKind::Template => serde_json::to_value(Template::new(runtime))?,
            RuntimeKind::ServingRuntime => serde_json::to_value(ServingRuntime::namespaced(runtime))?,
            RuntimeKind::ClusterServingRuntime => serde_json::to_value(ServingRuntime::cluster_scoped(runtime))?,
        };
        write_yaml(&object, out)?;
    }
    Ok(())
}

fn describe(hook: &Hook) -> String {
    let subresource = if hook.subresource.is_empty() {
        String::new()
    } else {
        format!("/{}", hook.subresource)
    };
    format!(
        "{}s {}{subresource} on {}",
        hook.phase.as_str(),
        hook.resource,
        listed(hook.operations.iter().map(|o| o.as_str()))
    )
}

fn policies(settings: &Settings, out: &mut dyn Write) -> Result<()> {
    let schema = Config::schema(|_| Default::default());
    let description = |of: &Value| {
        of["description"]
            .as_str()
            .unwrap_or("A rule from the config file.")
            .replace('\n', " ")
    };
    for configured in &settings.config.policies {
        let (own, declaration) = (
            &schema["properties"]["policies"]["properties"][&*configured.id],
            configured.policy.declare(),
        );
        writeln!(
            out,
            "{} ({})\n  {}",
            configured.id,
            configured.mode.as_str(),
            description(own)
        )?;
        declaration
            .hooks
            .iter()
            .try_for_each(|hook| writeln!(out, "  {}", describe(hook)))?;
        for (key, setting) in own["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| *key != "mode")
        {
            writeln!(out, "  setting {key}: {}", description(setting))?;
        }
        writeln!(out)?;
    }
    Ok(())
}
