//! The ways to get GPUs from NVIDIA's container toolkit without asking Kubernetes for them: the variable
//! `NVIDIA_VISIBLE_DEVICES`, and the annotations of its NRI plugin.
//!
//! Many honest manifests set the variable to `all` beside a request for a GPU. There it is removed from the Pod, so
//! that the device plugin's own value holds. Anywhere else it is denied.

use admitd_core::admission::violation::Violation;
use admitd_core::apis::llmd::LAUNCHER_LABEL;
use admitd_core::k8s::json::{child_path, join_path};
use admitd_core::k8s::object::{Meta, Object, ROOT, decode_tree};
use admitd_core::store::Undecided;
use admitd_quota::requests::container::Resources;
use admitd_quota::requests::fractional::{CONTAINER_ANNOTATION, Fractions};
use admitd_quota::requests::model::Eligible;
use admitd_quota::requests::pod_spec::PodClaim;
use admitd_quota::requests::resource_names::is_size;
use admitd_quota::usage::Usage;
use admitd_quota::workload::kind::{Assessor, Role, WorkloadKind};
use admitd_quota::workload::kinds::resource_claim::{ResourceClaim, ResourceClaimTemplate};
use admitd_quota::workload::owner_reference::CLAIM_KIND;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::policy::{Context, Report};

pub(super) const VARIABLE: &str = "NVIDIA_VISIBLE_DEVICES";
pub(super) const HARMLESS_VALUES: [&str; 3] = ["", "none", "void"];
/// The start of the annotations that name CDI devices for the toolkit to add.
pub(super) const CDI_ANNOTATION: &str = "nvidia.cdi.k8s.io";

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
    ephemeral_containers: Vec<Container>,
    resource_claims: Vec<PodClaim>,
    scheduler_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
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

/// The places in an object that would show a container more GPUs than it is charged.
#[derive(Default)]
struct Uses {
    denied: Vec<Violation>,
    beside_gpus: Vec<Place>,
}

/// The variable in a container that asks for GPUs.
#[derive(PartialEq)]
struct Place {
    path: String,
    list: &'static str,
    container: usize,
}

pub(super) struct VisibleDevices<'a> {
    pub cx: &'a Context<'a>,
    pub kind: &'a WorkloadKind,
    pub usage: &'a Usage,
}

impl VisibleDevices<'_> {
    /// Takes the variable out of each container of a new Pod that asks for GPUs. `None` if none has it.
    pub fn without_variable(&self, report: &mut Report) -> Result<Option<Value>, Undecided> {
        let places = self.find(self.cx.object)?.beside_gpus;
        if places.is_empty() {
            return Ok(None);
        }
        let mut pod = self.cx.object.to_value()?;
        for Place { path, list, container } in places {
            if let Some(Value::Array(env)) = pod.pointer_mut(&format!("/spec/{list}/{container}/env")) {
                env.retain(|variable| variable["name"] != VARIABLE);
            }
            report.warn(
                path,
                format!("{VARIABLE} is removed, since it may show this container more GPUs than it is charged for"),
            );
        }
        Ok(Some(pod))
    }

    /// Reports the uses that the write adds.
    pub fn check(&self, report: &mut Report) -> Result<(), Undecided> {
        let is_pod = matches!(self.kind.role, Role::Pod);
        if !is_pod && self.usage.counted().has_counted_owner(&self.cx.object.meta) {
            return Ok(());
        }
        let mut found = self.find(self.cx.object)?;
        if found.denied.is_empty() && found.beside_gpus.is_empty() {
            return Ok(());
        }
        let old = self.cx.old.and_then(|old| self.find(old).ok()).unwrap_or_default();
        found.denied.retain(|violation| !old.denied.contains(violation));
        for mut violation in found.denied {
            violation.message += &advice_for_launcher(self.cx).unwrap_or_default();
            report.violations.push(violation);
        }
        let problem = format!("{VARIABLE} may show this container more GPUs than it is charged for");
        for Place { path, .. } in found
            .beside_gpus
            .into_iter()
            .filter(|place| !old.beside_gpus.contains(place))
        {
            match is_pod {
                true => report.require_patch(path, format!("{problem}; remove it")),
                false => report.warn(path, format!("{problem}, and will be removed from the Pods")),
            }
        }
        Ok(())
    }

    fn find(&self, object: &Object) -> Result<Uses, Undecided> {
        let mut found = Uses::default();
        let text = object.spec_text();
        let has_annotation = object
            .meta
            .annotations
            .keys()
            .any(|key| key.starts_with(CDI_ANNOTATION));
        if !has_annotation && !text.contains(VARIABLE) && !text.contains(CDI_ANNOTATION) {
            return Ok(found);
        }
        match self.kind.role {
            Role::Pod => self.find_in("", &object.decode()?, &mut found)?,
            Role::Templated(reader) => {
                for pod_set in reader.pod_sets(object)? {
                    let path = if pod_set.path == ROOT { "" } else { &pod_set.path };
                    self.find_in(path, &decode_tree(path, pod_set.template)?, &mut found)?;
                }
            }
            Role::Service | Role::Intermediate | Role::ResourceClaim => {}
        }
        Ok(found)
    }

    fn find_in(&self, path: &str, Template { metadata, spec }: &Template, found: &mut Uses) -> Result<(), Undecided> {
        let mut deny = |path: String, what: &str, alternative: &str| {
            let message =
                format!("{what} GPUs that no quota counts; ask for them under resources.limits, or {alternative}");
            found.denied.push(Violation::new("visible-devices", path, message));
        };
        for key in metadata
            .annotations
            .keys()
            .filter(|key| key.starts_with(CDI_ANNOTATION))
        {
            deny(
                join_path(path, &child_path("metadata.annotations", key)),
                "the annotation would give this Pod",
                "remove it",
            );
        }
        let with_fraction = container_with_fraction(metadata, spec);
        for (list, containers) in [
            ("containers", &spec.containers),
            ("initContainers", &spec.init_containers),
            ("ephemeralContainers", &spec.ephemeral_containers),
        ] {
            for (index, container) in containers.iter().enumerate() {
                // Of two entries of one name, the last holds.
                let Some((position, variable)) = container
                    .env
                    .iter()
                    .enumerate()
                    .rfind(|(_, variable)| variable.name == VARIABLE)
                else {
                    continue;
                };
                let has_fraction = with_fraction.is_some_and(|own| std::ptr::eq(own, container));
                let is_harmless = match variable.value_from {
                    // KAI refers to a ConfigMap in which it names the device. Without it, the ConfigMap would be the tenant's.
                    Some(_) => has_fraction && !["", "default-scheduler"].contains(&&*spec.scheduler_name),
                    None => HARMLESS_VALUES.contains(&&*variable.value),
                };
                let path = join_path(path, &format!("spec.{list}[{index}].env[{position}]"));
                if is_harmless {
                    continue;
                }
                if has_fraction || self.has_gpus(container, spec)? {
                    found.beside_gpus.push(Place {
                        path,
                        list,
                        container: index,
                    });
                } else {
                    deny(path, &format!("{VARIABLE} would give this container"), "set it to void");
                }
            }
        }
        Ok(())
    }

    fn has_gpus(&self, container: &Container, spec: &Spec) -> Result<bool, Undecided> {
        let ContainerResources { amounts, claims } = &container.resources;
        if amounts
            .effective()
            .iter()
            .any(|(name, count)| count > 0 && (is_size(name) || self.usage.hardware().is_gpu(name)))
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
        let Context { namespace, read, .. } = *self.cx;
        let hardware = self.usage.hardware();
        let anywhere = hardware.on(Eligible::ALL);
        if let (Some(name), Some(claims)) = (&entry.resource_claim_name, self.usage.counted().kind(CLAIM_KIND)) {
            let claim = read.get_from::<ResourceClaim>(claims.source, namespace, name)?;
            return Ok(claim.is_some_and(|claim| !claim.requests.charge(anywhere).is_zero()));
        }
        let templates = entry.resource_claim_template_name.as_slice();
        Ok(!ResourceClaimTemplate::charge_of(
            templates,
            anywhere,
            Assessor {
                namespace,
                hardware,
                read,
            },
        )?
        .is_zero())
    }
}

/// The one container that gets the fractional GPU of the Pod's annotations.
fn container_with_fraction<'a>(metadata: &Meta, spec: &'a Spec) -> Option<&'a Container> {
    let name = metadata.annotation(CONTAINER_ANNOTATION);
    let mut containers = spec.containers.iter().chain(&spec.init_containers);
    containers
        .find(|container| name.is_none_or(|name| name == container.name))
        .filter(|_| Fractions::of_annotations(metadata).count > 0)
}

/// The exception that lets in llm-d's launcher Pods, which use the GPUs of another Pod through the variable.
///
/// It names the user who creates them, because any tenant can give a Pod the launchers' label.
fn advice_for_launcher(cx: &Context) -> Option<String> {
    cx.object.meta.label(LAUNCHER_LABEL)?;
    let namespace = json!(cx.namespace);
    let user = json!(cx.request.user_info.username);
    Some(format!(
        "; if llm-d's controller made this launcher, an admin can add to the config's exceptions: \
         {{policy: gpu-quota, namespaces: [{namespace}], users: [{user}], \
         objectSelector: {{matchExpressions: [{{key: {LAUNCHER_LABEL}, operator: Exists}}]}}, reason: llm-d launchers}}"
    ))
}
