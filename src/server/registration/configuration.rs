//! The two webhook configurations, as they should be.
//!
//! Every default is spelled out and every empty list left out, so that they equal what the API server stores.

use admitd_core::admission::hook::Phase;
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::selector::{Requirement, Selector};
use admitd_webhooks::engine::{Entry, EntryRule};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MutatingWebhook, MutatingWebhookConfiguration, RuleWithOperations, ServiceReference,
    ValidatingWebhook, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement, ObjectMeta};
use serde_json::{Value, json};

use crate::server::tokens::Signer;

pub const NAME: &str = "admitd";

pub const fn resource(phase: Phase) -> Resource {
    const GROUP: &str = "admissionregistration.k8s.io";
    let resource = match phase {
        Phase::Mutate => Resource::built_in(GROUP, "mutatingwebhookconfigurations", "MutatingWebhookConfiguration"),
        Phase::Validate => Resource::built_in(
            GROUP,
            "validatingwebhookconfigurations",
            "ValidatingWebhookConfiguration",
        ),
    };
    resource.cluster_scoped()
}

/// Where the API server sends reviews.
#[derive(Clone)]
pub enum Target {
    Service { namespace: String, name: String, port: u16 },
    Url(http::Uri),
}

impl Target {
    /// The Service that the chart installs.
    pub fn usual(namespace: &str) -> Self {
        Self::Service {
            namespace: namespace.into(),
            name: NAME.into(),
            port: 443,
        }
    }

    /// The name that the certificate must have.
    pub fn host(&self) -> String {
        match self {
            Self::Service { namespace, name, .. } => format!("{name}.{namespace}.svc"),
            Self::Url(url) => url.host().unwrap_or_default().trim_matches(['[', ']']).into(),
        }
    }

    /// A whole configuration. An empty `ca_bundle` is left out, and without a `signer` so are the tokens.
    pub fn configuration(&self, entries: &[Entry], phase: Phase, ca_bundle: &str, signer: Option<&Signer>) -> Value {
        let metadata = ObjectMeta {
            name: Some(NAME.into()),
            // Else AKS rewrites every namespaceSelector.
            annotations: Some([("admissions.enforcer/disabled".into(), "true".into())].into()),
            ..Default::default()
        };
        let entries = entries.iter().filter(|entry| entry.phase == phase);
        let webhooks = entries.map(|entry| webhook(entry, self.client_config(entry, ca_bundle, signer)));
        match phase {
            Phase::Mutate => json!(MutatingWebhookConfiguration {
                metadata,
                webhooks: Some(webhooks.map(into_mutating).collect()),
            }),
            Phase::Validate => json!(ValidatingWebhookConfiguration {
                metadata,
                webhooks: Some(webhooks.collect()),
            }),
        }
    }

    fn client_config(&self, entry: &Entry, ca_bundle: &str, signer: Option<&Signer>) -> WebhookClientConfig {
        let mut path = entry.path();
        if let Some(signer) = signer {
            path = format!("{path}/{}", signer.token(&path));
        }
        let mut config = WebhookClientConfig::default();
        match self {
            Self::Service { namespace, name, port } => {
                config.service = Some(ServiceReference {
                    namespace: namespace.clone(),
                    name: name.clone(),
                    path: Some(path),
                    port: Some(i32::from(*port)),
                });
            }
            Self::Url(base) => {
                let base = base.to_string();
                config.url = Some(format!("{}{path}", base.trim_end_matches('/')));
            }
        }
        if !ca_bundle.is_empty() {
            config.ca_bundle = Some(ByteString(ca_bundle.into()));
        }
        config
    }
}

fn webhook(entry: &Entry, client_config: WebhookClientConfig) -> ValidatingWebhook {
    let failure_policy = if entry.fail_open { "Ignore" } else { "Fail" };
    let side_effects = if entry.reserves { "NoneOnDryRun" } else { "None" };
    ValidatingWebhook {
        name: format!("{}.admitd.dev", entry.name),
        client_config,
        rules: Some(entry.rules.iter().map(rule).collect()),
        namespace_selector: Some(label_selector(&entry.namespace_selector)),
        object_selector: Some(label_selector(&entry.object_selector)),
        match_conditions: unless_empty(match_conditions(&entry.conditions)),
        match_policy: Some("Equivalent".into()),
        failure_policy: Some(failure_policy.into()),
        side_effects: side_effects.into(),
        timeout_seconds: Some(entry.timeout_seconds),
        admission_review_versions: vec!["v1".into(), "v1beta1".into()],
    }
}

/// A mutating webhook has the fields of a validating one, and one more.
fn into_mutating(webhook: ValidatingWebhook) -> MutatingWebhook {
    MutatingWebhook {
        name: webhook.name,
        client_config: webhook.client_config,
        rules: webhook.rules,
        namespace_selector: webhook.namespace_selector,
        object_selector: webhook.object_selector,
        match_conditions: webhook.match_conditions,
        match_policy: webhook.match_policy,
        failure_policy: webhook.failure_policy,
        side_effects: webhook.side_effects,
        timeout_seconds: webhook.timeout_seconds,
        admission_review_versions: webhook.admission_review_versions,
        reinvocation_policy: Some("IfNeeded".into()),
    }
}

fn rule(rule: &EntryRule) -> RuleWithOperations {
    let versions = rule.versions.iter().map(|version| version.to_string());
    let operations = rule.operations.iter().map(|operation| operation.as_str().to_owned());
    RuleWithOperations {
        api_groups: Some(vec![rule.group.clone()]),
        api_versions: Some(versions.collect()),
        resources: Some(vec![rule.resource.clone()]),
        operations: Some(operations.collect()),
        scope: Some("*".into()),
    }
}

fn match_conditions(expressions: &[String]) -> Vec<MatchCondition> {
    let mut conditions = Vec::new();
    for (index, expression) in expressions.iter().enumerate() {
        conditions.push(MatchCondition {
            name: format!("condition-{}", index + 1),
            expression: expression.clone(),
        });
    }
    conditions
}

fn label_selector(selector: &Selector) -> LabelSelector {
    let requirements = selector.match_expressions.iter().map(requirement).collect();
    let mut converted = LabelSelector {
        match_expressions: unless_empty(requirements),
        match_labels: None,
    };
    if !selector.match_labels.is_empty() {
        converted.match_labels = Some(selector.match_labels.clone());
    }
    converted
}

fn requirement(requirement: &Requirement) -> LabelSelectorRequirement {
    LabelSelectorRequirement {
        key: requirement.key.clone(),
        operator: requirement.operator.clone(),
        values: unless_empty(requirement.values.clone()),
    }
}

fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    if items.is_empty() { None } else { Some(items) }
}
