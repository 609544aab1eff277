//! The `inference-server-config` policy.

use std::collections::BTreeSet;

use admitd_core::admission::hook::Hook;
use admitd_core::admission::violation::Violation;
use admitd_core::apis::llmd::{CONFIG_LABEL, CONFIGS, PREFIX, port_annotation_faults};
use admitd_core::k8s::names::{MAX_LABEL, is_label_key, is_label_value, port};
use admitd_core::k8s::object::Labels;
use admitd_core::k8s::text::{Quoted, listed};
use admitd_core::store::Undecided;
use schemars::JsonSchema;
use serde::Deserialize;

use super::pool::Pool;
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};

const LAUNCHER_PORT: u16 = 8001;
const RESERVED_PREFIXES: [&str; 3] = [PREFIX, "kubernetes.io/", "k8s.io/"];
const LABEL_SYNTAX: &str = r#"up to 63 letters, digits and inner "-", "_" or ".""#;
const PORT: &str = "spec.modelServerConfig.port";
const OPTIONS: &str = "spec.modelServerConfig.options";
const LABELS: &str = "spec.modelServerConfig.labels";
const ANNOTATIONS: &str = "spec.modelServerConfig.annotations";

/// Denies llm-d InferenceServerConfigs whose port is unclear, or that set reserved keys.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InferenceServerConfig {}

impl Builtin for InferenceServerConfig {
    const ID: &str = "inference-server-config";
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    model_server_config: Server,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Server {
    port: Option<i64>,
    options: String,
    labels: Labels,
    annotations: Labels,
}

impl Server {
    /// The value of each `--port` in the options; empty where it is missing.
    fn port_flags(&self) -> Vec<&str> {
        let words: Vec<&str> = self.options.split_whitespace().collect();
        let mut values = Vec::new();
        for (index, &word) in words.iter().enumerate() {
            if word == "--port" {
                values.push(words.get(index + 1).copied().unwrap_or_default());
            } else if let Some(value) = word.strip_prefix("--port=") {
                values.push(value);
            }
        }
        values
    }

    fn port(&self) -> Option<u16> {
        match self.port {
            Some(number) => u16::try_from(number).ok().filter(|&port| port > 0),
            None => self.port_flags().into_iter().find_map(port),
        }
    }

    fn faults(&self, name: &str, field_required: bool) -> Vec<Violation> {
        let mut faults = self.port_faults(field_required);
        if !is_label_value(name) {
            let message = format!("it becomes a label value, so {MAX_LABEL} characters is the limit; shorten it");
            faults.push(Violation::new("name", "metadata.name", message));
        }
        faults.extend(self.metadata_faults());
        faults
    }

    fn port_faults(&self, field_required: bool) -> Vec<Violation> {
        let mut faults = Vec::new();
        let flags = self.port_flags();
        let mut numbers = BTreeSet::new();
        if let Some(number) = self.port {
            numbers.insert(number);
            if self.port().is_none() {
                let message = format!("{number} is no port; use 1 to 65535");
                faults.push(Violation::new("port", PORT, message));
            }
        } else if flags.is_empty() || field_required {
            faults.push(Violation::new("port", PORT, "it is missing; set the server's port"));
        }
        for flag in flags {
            if let Some(number) = port(flag) {
                numbers.insert(number.into());
            } else {
                let message = format!(
                    "--port has the value {}, which is no port; use 1 to 65535",
                    Quoted(flag)
                );
                faults.push(Violation::new("port", OPTIONS, message));
            }
        }
        if numbers.len() > 1 {
            let message = format!("the port is given as {}; keep one", listed(numbers));
            faults.push(Violation::new("port-conflict", OPTIONS, message));
        }
        if self.port() == Some(LAUNCHER_PORT) {
            let path = if self.port.is_some() { PORT } else { OPTIONS };
            let message = format!("{LAUNCHER_PORT} is the launcher's own port; choose another");
            faults.push(Violation::new("launcher-port", path, message));
        }
        faults
    }

    /// What FMA could not, or may not, put on a Pod.
    fn metadata_faults(&self) -> Vec<Violation> {
        let mut faults = Vec::new();
        for (path, map) in [(LABELS, &self.labels), (ANNOTATIONS, &self.annotations)] {
            faults.extend(map.keys().filter_map(|key| key_fault(path, key)));
        }
        for (key, value) in &self.labels {
            if !is_label_value(value) {
                let message = format!(
                    "{} has {}, which is no label value; use {LABEL_SYNTAX}",
                    Quoted(key),
                    Quoted(value)
                );
                faults.push(Violation::new("label-value", LABELS, message));
            }
        }
        for (_, message) in port_annotation_faults(&self.annotations) {
            faults.push(Violation::new("port-list", ANNOTATIONS, message));
        }
        faults
    }
}

fn key_fault(path: &str, key: &str) -> Option<Violation> {
    if RESERVED_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) {
        let message = format!("the key {} is reserved; remove it", Quoted(key));
        return Some(Violation::new("reserved-key", path, message));
    }
    if !is_label_key(key) {
        let message = format!(
            "{} is no valid key; after an optional DNS prefix and \"/\", use {LABEL_SYNTAX}",
            Quoted(key)
        );
        return Some(Violation::new("key", path, message));
    }
    None
}

impl Policy for InferenceServerConfig {
    fn declare(&self) -> Declaration {
        Declaration::new(CONFIGS.map(Hook::validate)).reading::<Pool>()
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let name = &cx.object.meta.name;
        let server = cx.object.spec::<Spec>()?.model_server_config;
        // Only this group's CRD requires the field.
        let port_required = cx.is(CONFIGS[0]);
        let old_server = cx.old_spec::<Spec>().map(|old| old.model_server_config);
        let old_faults = old_server.map(|old| old.faults(name, port_required));
        report.deny_new(server.faults(name, port_required), old_faults);

        let Some(port) = server.port() else { return Ok(()) };
        let mut labels = server.labels;
        labels.entry(CONFIG_LABEL.into()).or_insert_with(|| name.clone());
        for (pool_name, pool) in Pool::all(cx.namespace, cx.read)? {
            let selected = pool.selects(&labels) || pool.match_labels.get(CONFIG_LABEL) == labels.get(CONFIG_LABEL);
            if selected && !pool.ports.contains(&port) {
                report.warn(
                    PORT,
                    format!("InferencePool {pool_name} selects this config but lacks the port {port}"),
                );
            }
        }
        Ok(())
    }
}
