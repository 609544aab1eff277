//! The variable by which NVIDIA's container runtime gives GPUs to a container that asked for none.

use admitd_core::admission::violation::Violation;
use admitd_core::apis::llmd::LAUNCHER_LABEL;
use admitd_core::k8s::json::join_path;
use admitd_core::k8s::object::{Meta, Object, ROOT, decode_tree};
use admitd_core::store::Undecided;
use admitd_quota::requests::fractional;
use admitd_quota::requests::model::Eligible;
use admitd_quota::requests::placed::Placed;
use admitd_quota::requests::pod_spec::{PodClaim, Resources};
use admitd_quota::workload::kind::{Assessor, CLAIM_KIND, Role, WorkloadKind};
use admitd_quota::workload::kinds::resource_claim::{ResourceClaim, ResourceClaimTemplate};
use admitd_quota::workload::registry::CountedKinds;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::policy::Context;

pub(super) const VARIABLE: &str = "NVIDIA_VISIBLE_DEVICES";
pub(super) const HARMLESS_VALUES: [&str; 3] = ["", "none", "void"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: Meta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resource_claims: Vec<PodClaim>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    env: Vec<Variable>,
    resources: ContainerResources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerResources {
    #[serde(flatten)]
    amounts: Resources,
    claims: Vec<PodClaim>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Variable {
    name: String,
    value: String,
    value_from: Option<IgnoredAny>,
}

impl Variable {
    fn shows_devices(&self) -> bool {
        self.name == VARIABLE && (self.value_from.is_some() || !HARMLESS_VALUES.contains(&self.value.as_str()))
    }
}

/// The exception that lets in llm-d's launcher Pods, which use the GPUs of another Pod through the variable.
///
/// It names the user who creates them, because any tenant can give a Pod the launchers' label.
pub(super) fn advice_for_launcher(cx: &Context) -> Option<String> {
    cx.object.meta.label(LAUNCHER_LABEL)?;
    let namespace = json!(cx.namespace);
    let user = json!(cx.request.user_info.username);
    Some(format!(
        "; if llm-d's controller made this launcher, an admin can add to the config's exceptions: \
         {{policy: gpu-quota, namespaces: [{namespace}], users: [{user}], \
         objectSelector: {{matchExpressions: [{{key: {LAUNCHER_LABEL}, operator: Exists}}]}}, reason: llm-d launchers}}"
    ))
}

/// The containers of an object that set the variable.
#[derive(Default)]
pub(super) struct Uses {
    pub without_gpus: Vec<Violation>,
    /// The paths of the variable where the container has GPUs, but could see more.
    pub beside_gpus: Vec<String>,
}

pub(super) struct Search<'a> {
    pub counted: &'a CountedKinds,
    pub assessor: Assessor<'a>,
}

impl Search<'_> {
    pub fn run(&self, object: &Object, kind: &WorkloadKind) -> Result<Uses, Undecided> {
        let mut found = Uses::default();
        if !object.spec_text().contains(VARIABLE) {
            return Ok(found);
        }
        match kind.role {
            Role::Pod => self.in_template("", &object.decode()?, &mut found)?,
            Role::Templated(reader) => {
                for pod_set in reader.pod_sets(object)? {
                    let template = decode_tree(&pod_set.path, pod_set.template)?;
                    let path = if pod_set.path == ROOT { "" } else { &pod_set.path };
                    self.in_template(path, &template, &mut found)?;
                }
            }
            Role::Service | Role::Intermediate | Role::ResourceClaim => {}
        }
        Ok(found)
    }

    fn anywhere(&self) -> Placed<'_> {
        self.assessor.gpu_settings.on(Eligible::ALL)
    }

    fn in_template(&self, path: &str, template: &Template, found: &mut Uses) -> Result<(), Undecided> {
        // KAI sets the variable itself.
        if fractional::of_annotations(&template.metadata, self.anywhere()).gpus() > 0 {
            return Ok(());
        }
        let spec = &template.spec;
        for (list, containers) in [
            ("containers", &spec.containers),
            ("initContainers", &spec.init_containers),
        ] {
            for (index, container) in containers.iter().enumerate() {
                let Some(position) = container.env.iter().position(Variable::shows_devices) else {
                    continue;
                };
                let path = join_path(path, &format!("spec.{list}[{index}].env[{position}]"));
                if self.has_gpus(container, spec)? {
                    found.beside_gpus.push(path);
                    continue;
                }
                let message = format!(
                    "{VARIABLE} would give this container GPUs that no quota counts; \
                     ask for them under resources.limits, or set it to void"
                );
                found
                    .without_gpus
                    .push(Violation::new("visible-devices", path, message));
            }
        }
        Ok(())
    }

    fn has_gpus(&self, container: &Container, spec: &Spec) -> Result<bool, Undecided> {
        let ContainerResources { amounts, claims } = &container.resources;
        if amounts
            .charges(self.anywhere())
            .values()
            .any(|charge| charge.gpus() > 0)
        {
            return Ok(true);
        }
        for entry in &spec.resource_claims {
            if claims.iter().any(|claim| claim.name == entry.name) && self.is_for_gpus(entry)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_for_gpus(&self, entry: &PodClaim) -> Result<bool, Undecided> {
        let Assessor { namespace, read, .. } = self.assessor;
        if let (Some(name), Some(claims)) = (&entry.resource_claim_name, self.counted.kind(CLAIM_KIND)) {
            return Ok(read
                .get_from::<ResourceClaim>(claims.source, namespace, name)?
                .is_some());
        }
        let templates = entry.resource_claim_template_name.as_slice();
        Ok(ResourceClaimTemplate::charge_of(templates, Eligible::ALL, self.assessor)?.gpus() > 0)
    }
}
