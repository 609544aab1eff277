//! The `ray-tls` policy.

mod init_container;

use admitd_core::admission::hook::Hook;
use admitd_core::admission::review::Operation;
use admitd_core::apis::kserve::ISVC_LABEL;
use admitd_core::apis::platform::Platform;
use admitd_core::k8s::core::{CONFIG_MAPS, PODS};
use admitd_core::k8s::json::push;
use admitd_core::k8s::object::{DecodeError, Labels, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::selector::{Requirement, Selector};
use admitd_core::store::{Projection, Undecided};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

pub use self::init_container::INIT_CONTAINER;
use self::init_container::{FILES_PATH, FILES_VOLUME, RAY_CONTAINERS, SECRET_VOLUME};
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report, Revision};

/// The Secret in which the `ray-tls` reconciler puts the CA and each Pod's certificate.
pub const SECRET: &str = "ray-tls";

const PARAMETERS: &str = "odh-model-controller-parameters";

/// Gives the Pods of multi-node KServe models an init container that fetches their Ray certificate.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RayTls {
    /// The init container's image; it needs only a POSIX shell. Default: ray-tls-generator-image
    /// of the ConfigMap odh-model-controller-parameters.
    image: String,
}

impl Builtin for RayTls {
    const ID: &str = "ray-tls";
}

/// The labels of a Pod that may run Ray.
pub fn selector() -> Selector {
    let requirements = [
        Requirement::new(ISVC_LABEL, "Exists", []),
        Requirement::new("control-plane", "DoesNotExist", []),
    ];
    Selector {
        match_expressions: requirements.into(),
        ..Selector::default()
    }
}

/// What a Pod's `spec` says about Ray.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    volumes: Vec<Volume>,
}

impl PodSpec {
    /// Whether it runs Ray with TLS.
    pub fn wants_tls(&self) -> bool {
        let turns_on = |variable: &Variable| variable.name == "RAY_USE_TLS" && variable.value != "0";
        self.containers
            .iter()
            .any(|container| container.runs_ray() && container.env.iter().any(turns_on))
    }

    fn has_init_container(&self) -> bool {
        self.init_containers
            .iter()
            .any(|container| container.name == INIT_CONTAINER)
    }

    /// The index of the volume `name`.
    fn volume_index(&self, name: &str) -> Option<usize> {
        self.volumes.iter().position(|volume| volume.name == name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    env: Vec<Variable>,
    volume_mounts: Vec<Mount>,
}

impl Container {
    fn runs_ray(&self) -> bool {
        RAY_CONTAINERS.contains(&self.name.as_str())
    }

    fn mounts_files(&self) -> bool {
        let is_at_files_path = |mount: &Mount| mount.mount_path.trim_end_matches('/') == FILES_PATH;
        self.volume_mounts.iter().any(is_at_files_path)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable {
    name: String,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mount {
    mount_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    empty_dir: Option<IgnoredAny>,
    secret: SecretVolume,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SecretVolume {
    secret_name: String,
}

/// The ConfigMap in which Open Data Hub names its images.
#[derive(Deserialize)]
struct Parameters {
    #[serde(default)]
    data: Labels,
}

impl Projection for Parameters {
    const RESOURCE: Resource = CONFIG_MAPS;
    const WATCHED: bool = false;
    const ONLY_NAMED: Option<&str> = Some(PARAMETERS);

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.decode()
    }
}

impl RayTls {
    fn image<'a>(&'a self, cx: &Context<'a>) -> Result<Option<&'a str>, Undecided> {
        if !self.image.is_empty() {
            return Ok(Some(&self.image));
        }
        let mut namespaces = vec![cx.own_namespace];
        namespaces.extend(Platform::namespaces(cx.read)?);
        for namespace in namespaces {
            if let Some(parameters) = cx.read.get::<Parameters>(namespace, PARAMETERS)?
                && let Some(image) = parameters.data.get("ray-tls-generator-image")
                && !image.is_empty()
            {
                return Ok(Some(image));
            }
        }
        Ok(None)
    }

    fn spec_with_tls(&self, cx: &Context, report: &mut Report) -> Result<Option<Value>, Undecided> {
        let spec: PodSpec = cx.object.spec()?;
        if !spec.wants_tls() || spec.has_init_container() {
            return Ok(None);
        }
        let Some(image) = self.image(cx)? else {
            let message =
                "Ray's TLS needs an init container, and no image is set; ask an admin to set policies.ray-tls.image";
            report.deny("no-image", "spec.initContainers", message);
            return Ok(None);
        };
        let mut tree = cx.object.spec()?;
        add_files_volume(&mut tree, &spec, report);
        add_secret_volume(&mut tree, &spec, report);
        mount_files(&mut tree, &spec);
        let init_container = init_container::build(cx.object, image)?;
        push(&mut tree, &["initContainers"], init_container);
        Ok(Some(tree))
    }
}

impl Policy for RayTls {
    fn declare(&self) -> Declaration {
        let declaration = Declaration::new([Hook::mutate(PODS).only(Operation::Create).selecting(selector())]);
        if self.image.is_empty() {
            declaration.reading::<Platform>().reading::<Parameters>()
        } else {
            declaration
        }
    }

    fn mutate(&self, cx: &Context, report: &mut Report) -> Result<Option<Revision>, Undecided> {
        Ok(self.spec_with_tls(cx, report)?.map(Revision::Spec))
    }
}

fn add_files_volume(tree: &mut Value, spec: &PodSpec, report: &mut Report) {
    let Some(index) = spec.volume_index(FILES_VOLUME) else {
        push(tree, &["volumes"], json!({"name": FILES_VOLUME, "emptyDir": {}}));
        return;
    };
    if spec.volumes[index].empty_dir.is_none() {
        let message = format!("volume {FILES_VOLUME} is kept, but is not an emptyDir");
        report.warn(format!("spec.volumes[{index}]"), message);
    }
}

fn add_secret_volume(tree: &mut Value, spec: &PodSpec, report: &mut Report) {
    let Some(index) = spec.volume_index(SECRET_VOLUME) else {
        let volume = json!({"name": SECRET_VOLUME, "secret": {"secretName": SECRET}});
        push(tree, &["volumes"], volume);
        return;
    };
    if spec.volumes[index].secret.secret_name != SECRET {
        let message = format!("volume {SECRET_VOLUME} is kept, but is not the Secret {SECRET}");
        report.warn(format!("spec.volumes[{index}]"), message);
    }
}

/// Mounts the certificate's files in each Ray container that has nothing at their path.
fn mount_files(tree: &mut Value, spec: &PodSpec) {
    for (index, container) in spec.containers.iter().enumerate() {
        if !container.runs_ray() || container.mounts_files() {
            continue;
        }
        if let Some(own) = tree["containers"].get_mut(index) {
            let mount = json!({"name": FILES_VOLUME, "mountPath": FILES_PATH});
            push(own, &["volumeMounts"], mount);
        }
    }
}
