//! The `port-discovery` reconciler.

use admitd_core::apis::llmd::{CONFIG_LABEL, Declared, LAUNCHER_LABEL, PORT_ANNOTATIONS, PREFIX};
use admitd_core::k8s::core::PODS;
use admitd_core::k8s::names::{is_label_value, port};
use admitd_core::k8s::object::{DecodeError, Labels, Meta, Object};
use admitd_core::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::controller::runtime::{Builtin, Context, Declaration, Input, Plan, Reconciler, Stop, Unit, Watched};
use crate::kube::permission::Permission;
use crate::kube::{CRDS, Change};

const MANAGER: &str = "admitd-port-discovery";
const CONFIG_CRDS: [&str; 2] = [
    "inferenceserverconfigs.fma.llm-d.ai",
    "inferenceserverconfigs.inferenceextension.alibabacloud.com",
];

/// Labels each serving llm-d launcher Pod with its config, and annotates it with its port.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[derive(PartialEq)]
pub struct PortDiscovery {}

impl Builtin for PortDiscovery {
    const ID: &str = "port-discovery";
    const FOLLOWS: Option<&str> = Some("port-discovery");
}

/// The CRD of one of the two groups of configs.
#[derive(Debug, Default, Deserialize, Hash)]
struct Crd<const GROUP: usize>;

impl<const GROUP: usize> Watched for Crd<GROUP> {
    const RESOURCE: Resource = CRDS;
    const METADATA_ONLY: bool = true;
}

/// Some labels and annotations.
#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
struct Marks {
    labels: Labels,
    annotations: Labels,
}

/// What a launcher Pod needs. This is worked out at once, since FMA's annotations may be large.
#[derive(Debug, Default, Hash, Deserialize)]
struct Launcher {
    /// The marks to apply, unless it has them.
    change: Option<Marks>,
    /// Why it cannot be marked, though it is awake.
    fault: Option<String>,
}

impl Watched for Launcher {
    const RESOURCE: Resource = PODS;
    const METADATA_ONLY: bool = true;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        let held = held_marks(object)?;
        let declared = Declared::of(&object.meta);
        let mut wanted = held.clone();
        wanted.keep_declared(&declared);
        let mut fault = None;
        if is_awake(&object.meta, &declared) {
            match Server::of(&object.meta) {
                Ok(server) => wanted.add(server, &declared),
                Err(cause) => fault = Some(cause.into()),
            }
        }
        let change = if wanted == held { None } else { Some(wanted) };
        Ok(Self { change, fault })
    }
}

/// The marks that our last apply still holds.
fn held_marks(pod: &Object) -> Result<Marks, DecodeError> {
    let tree = pod.to_value()?;
    let mut entries = tree["metadata"]["managedFields"].as_array().into_iter().flatten();
    let Some(ours) = entries.find(|entry| entry["manager"] == MANAGER) else {
        return Ok(Marks::default());
    };
    let fields = &ours["fieldsV1"]["f:metadata"];
    Ok(Marks {
        labels: managed_entries(&pod.meta.labels, &fields["f:labels"]),
        annotations: managed_entries(&pod.meta.annotations, &fields["f:annotations"]),
    })
}

/// The entries of `map` that a set of `managedFields` lists.
fn managed_entries(map: &Labels, fields: &Value) -> Labels {
    let mut managed = map.clone();
    managed.retain(|key, _| fields.get(format!("f:{key}")).is_some());
    managed
}

fn fma_annotation<'a>(pod: &'a Meta, name: &str) -> Option<&'a str> {
    pod.annotation(&format!("{PREFIX}{name}"))
}

fn is_awake(pod: &Meta, declared: &Declared) -> bool {
    let mut declared_labels = declared.labels.iter().flatten();
    !pod.terminating()
        && fma_annotation(pod, "requester").is_some()
        && pod.label(&format!("{PREFIX}sleeping")) == Some("false")
        // FMA takes these off just before the sleep.
        && declared_labels.all(|(key, _)| pod.labels.contains_key(key))
}

/// What an awake Pod is serving.
struct Server {
    config: String,
    port: u16,
}

impl Server {
    fn of(pod: &Meta) -> Result<Self, &'static str> {
        let port = fma_annotation(pod, "server-port").and_then(port);
        Ok(Self {
            port: port.ok_or("its annotation server-port is no port")?,
            config: config_name(pod).ok_or("its annotation vllm-config has no isc-name that can be a label")?,
        })
    }
}

fn config_name(pod: &Meta) -> Option<String> {
    #[derive(Deserialize)]
    struct VllmConfig {
        annotations: Labels,
    }

    let text = fma_annotation(pod, "vllm-config")?;
    let mut config: VllmConfig = serde_json::from_str(text).ok()?;
    let name = config.annotations.remove("isc-name");
    name.filter(|name| !name.is_empty() && is_label_value(name))
}

fn declares_config_label(declared: &Declared) -> bool {
    let labels = declared.labels.as_ref();
    labels.is_some_and(|labels| labels.contains_key(CONFIG_LABEL))
}

impl Marks {
    /// Leaving a declared key out of the apply would remove it, if we happen to hold it too.
    fn keep_declared(&mut self, declared: &Declared) {
        if !declares_config_label(declared) {
            self.labels.clear();
        }
        self.annotations.retain(|key, _| declared.has_annotation(key));
    }

    /// Adds what FMA does not write itself.
    fn add(&mut self, server: Server, declared: &Declared) {
        if !declares_config_label(declared) {
            self.labels.insert(CONFIG_LABEL.into(), server.config);
        }
        if !PORT_ANNOTATIONS.iter().any(|key| declared.has_annotation(key)) {
            for key in PORT_ANNOTATIONS {
                self.annotations.insert(key.into(), server.port.to_string());
            }
        }
    }

    fn to_patch(&self) -> Value {
        let mut metadata = json!({});
        if !self.labels.is_empty() {
            metadata["labels"] = json!(self.labels);
        }
        if !self.annotations.is_empty() {
            metadata["annotations"] = json!(self.annotations);
        }
        json!({"metadata": metadata})
    }
}

impl Reconciler for PortDiscovery {
    fn declare(&self) -> Declaration {
        Declaration::default()
            .reads(Input::each::<Launcher>().labelled(LAUNCHER_LABEL))
            .reads(Input::of::<Crd<0>>().named(CONFIG_CRDS[0]))
            .reads(Input::of::<Crd<1>>().named(CONFIG_CRDS[1]))
            .needs(Permission::new(&PODS, &["patch"]))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let is_installed =
            cx.get::<Crd<0>>("", CONFIG_CRDS[0])?.is_some() || cx.get::<Crd<1>>("", CONFIG_CRDS[1])?.is_some();
        let Some(pod) = cx.get::<Launcher>(&unit.namespace, &unit.name)? else {
            return Ok(());
        };
        if !is_installed {
            return Ok(());
        }

        if let Some(fault) = &pod.fault {
            let message = format!("the Pod is awake, but {fault}");
            plan.warn(pod.reference(), "NotDiscoverable", message);
        }
        if let Some(wanted) = &pod.change {
            // One write, so that nobody sees the label of one model with the port of another.
            let apply = Change::Apply {
                manager: MANAGER,
                force: true,
            };
            plan.edit(pod, "", apply, wanted.to_patch());
        }
        Ok(())
    }
}
