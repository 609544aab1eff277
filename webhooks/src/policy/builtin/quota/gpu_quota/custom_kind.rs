//! A kind of workload that the user describes in CEL.

use admitd_core::k8s::names::{is_dns_label, is_dns_subdomain};
use admitd_core::k8s::object::{DecodeError, Object, ROOT};
use admitd_core::k8s::resource::Resource;
use admitd_quota::amount::count;
use admitd_quota::workload::demand::Queueing;
use admitd_quota::workload::kinds::templated::{Kept, TemplatedKind};
use admitd_quota::workload::pod_sets::{Count, PodSet, PodSetReader};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::cel::{Input, Program, Scope, Variables};
use crate::settings::ConfigError;

/// A kind of workload that admitd does not know by itself.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CustomKind {
    /// The kind's resource, as plural.group.
    pub resource: String,
    /// The API version that the expressions are written for, such as v1.
    version: String,
    /// The name in manifests and owner references.
    kind: String,
    /// The Pods that it can run.
    pods: Vec<CustomPods>,
    /// CEL over `object` that is true while it runs nothing.
    suspended: Option<String>,
    /// CEL over `object` that is true once it has finished, such as `object.status.phase == 'Done'`.
    finished: Option<String>,
}

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CustomPods {
    /// CEL over `object` that gives a PodTemplateSpec.
    template: String,
    /// A number, or CEL over `object` that gives one. Default: 1.
    replicas: Option<Replicas>,
}

#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number or a CEL expression")]
enum Replicas {
    Fixed(u32),
    Expression(String),
}

pub(super) struct CelPodSets {
    /// The expressions for each template and its replicas.
    pods: Vec<(Expression, Expression)>,
    /// The expressions of which each means that the object runs nothing.
    idle_when: Vec<Expression>,
}

struct Expression(Program);

impl CustomKind {
    pub fn compile(&self) -> Result<CelPodSets, ConfigError> {
        let (plural, group) = self.plural_and_group();
        if !is_dns_label(plural) || !is_dns_subdomain(group) {
            return Err(ConfigError::new(
                "resource",
                "expected plural.group, such as trainers.acme.io",
            ));
        }
        if !is_dns_label(&self.version) {
            return Err(ConfigError::new(
                "version",
                "expected a version without its group, such as v1",
            ));
        }
        if !self.kind.starts_with(|c: char| c.is_ascii_uppercase()) {
            return Err(ConfigError::new(
                "kind",
                "expected the name in manifests, such as Trainer",
            ));
        }
        let mut pods = Vec::new();
        for (index, group) in self.pods.iter().enumerate() {
            let replicas = match &group.replicas {
                Some(Replicas::Expression(source)) => source.clone(),
                Some(Replicas::Fixed(replicas)) => replicas.to_string(),
                None => "1".into(),
            };
            pods.push((
                Expression::compile(&format!("pods[{index}].template"), &group.template)?,
                Expression::compile(&format!("pods[{index}].replicas"), &replicas)?,
            ));
        }
        let mut idle_when = Vec::new();
        for (path, source) in [("suspended", &self.suspended), ("finished", &self.finished)] {
            idle_when.extend(
                source
                    .as_ref()
                    .map(|source| Expression::compile(path, source))
                    .transpose()?,
            );
        }
        Ok(CelPodSets { pods, idle_when })
    }

    /// Compiles the kind. The result is never freed.
    pub fn declare(&self) -> Result<TemplatedKind, ConfigError> {
        let reader = self.compile()?;
        let lasting = |text: &str| &*text.to_owned().leak();
        let (plural, group) = self.plural_and_group();
        let versions = vec![lasting(&self.version)].leak();
        let resource = Resource::custom(lasting(group), lasting(plural), lasting(&self.kind), versions);
        Ok(TemplatedKind {
            resource: Box::leak(Box::new(resource)),
            reader: Some(Box::leak(Box::new(reader))),
            has_scale: false,
            upgrade: None,
            // We do not know what its operator puts between it and its Pods.
            kept: Kept::Always,
            queueing: Some(Queueing::Suspension),
            starts_whole: true,
            switch: None,
            is_model_service: false,
        })
    }

    fn plural_and_group(&self) -> (&str, &str) {
        self.resource.split_once('.').unwrap_or((&self.resource, ""))
    }
}

impl Expression {
    fn compile(path: &str, source: &str) -> Result<Self, ConfigError> {
        let program = Program::compile(source, &["object"], &[]);
        program.map(Self).map_err(|cause| ConfigError::new(path, cause))
    }

    /// `None` if it reads a field that is absent.
    fn value(&self, object: &Input) -> Result<Option<cel::Value>, DecodeError> {
        match Scope::new(vec![("object", object)], &Variables::default()).value(&self.0) {
            Ok(cel::Value::Null) => Ok(None),
            Ok(value) => Ok(Some(value)),
            Err(failure) if failure.is_absent_field => Ok(None),
            Err(failure) => Err(self.fault(&format!("failed: {}", failure.cause))),
        }
    }

    fn fault(&self, cause: &str) -> DecodeError {
        DecodeError::at(&self.path(), format!("the config's expression `{}` {cause}", self.0))
    }

    /// The field that it reads, if it does no more than that.
    fn path(&self) -> String {
        let source = self.0.to_string();
        let is_plain = |path: &&str| path.chars().all(|c| c.is_ascii_alphanumeric() || "._[]".contains(c));
        source.strip_prefix("object.").filter(is_plain).unwrap_or(ROOT).into()
    }
}

impl PodSetReader for CelPodSets {
    fn pod_sets(&self, object: &Object) -> Result<Vec<PodSet>, DecodeError> {
        let object = Input::from(object.to_value()?);
        let mut pod_sets = Vec::new();
        for (template, replicas) in &self.pods {
            let Some(value) = template.value(&object)? else {
                continue;
            };
            let replicas = match replicas.value(&object)? {
                Some(cel::Value::Int(number)) => count(number),
                Some(cel::Value::UInt(number)) => number,
                Some(_) => return Err(replicas.fault("gives no whole number")),
                None => 1,
            };
            pod_sets.push(PodSet {
                path: template.path(),
                template: value.json().map_err(|_| template.fault("gives no Pod template"))?,
                count: Count::fixed(replicas),
                starts_after: 0,
            });
        }
        Ok(pod_sets)
    }

    fn is_idle(&self, object: &Object) -> Result<bool, DecodeError> {
        for sign in &self.idle_when {
            match sign.value(&Input::from(object.to_value()?))? {
                Some(cel::Value::Bool(true)) => return Ok(true),
                Some(cel::Value::Bool(false)) | None => {}
                Some(_) => return Err(sign.fault("gives no boolean")),
            }
        }
        Ok(false)
    }
}
