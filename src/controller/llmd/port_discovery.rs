//! The `port-discovery` reconciler.

use admitd_webhooks::apis::llmd::{CONFIG_LABEL, Declared, PORT_ANNOTATIONS, PREFIX};
use admitd_webhooks::k8s::core::PODS;
use admitd_webhooks::k8s::names::{is_label_value, port};
use admitd_webhooks::k8s::object::{DecodeError, Labels, Meta, Object};
use admitd_webhooks::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::controller::Builtin;
use crate::controller::runtime::{Context, Declaration, Input, Plan, Reconciler, Stop, Unit, Watched};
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
pub struct PortDiscovery {}

impl Builtin for PortDiscovery {
    const ID: &str = "port-discovery";
    const FOLLOWS: Option<&str> = Some("port-discovery");
}

/// The CRD of one of the two groups of configs.
#[derive(Default, Deserialize)]
struct Crd<const GROUP: usize>;

impl<const GROUP: usize> Watched for Crd<GROUP> {
    const RESOURCE: Resource = CRDS;
    const METADATA_ONLY: bool = true;
}

/// Some labels and annotations.
#[derive(Default, PartialEq, Deserialize)]
struct Marks {
    labels: Labels,
    annotations: Labels,
}

/// A launcher Pod: the marks that our last apply still holds.
#[derive(Default, Deserialize)]
struct Launcher(Marks);

impl Watched for Launcher {
    const RESOURCE: Resource = PODS;
    const METADATA_ONLY: bool = true;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        let tree = object.to_value()?;
        let ours = tree["metadata"]["managedFields"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|entry| entry["manager"] == MANAGER);
        let held = |map: &str, all: &Labels| {
            let fields = ours.map_or(&Value::Null, |entry| &entry["fieldsV1"]["f:metadata"][map]);
            all.iter()
                .filter(|(key, _)| fields.get(format!("f:{key}")).is_some())
                .map(|(k, v)| (k.clone(), v.clone()))
                .collect()
        };
        Ok(Self(Marks {
            labels: held("f:labels", &object.meta.labels),
            annotations: held("f:annotations", &object.meta.annotations),
        }))
    }
}

/// The config and the port that a Pod is serving; `None` if it is not awake.
fn serving(pod: &Meta, declared: &Declared) -> Option<Result<(String, u16), &'static str>> {
    #[derive(Deserialize)]
    struct VllmConfig {
        annotations: Labels,
    }

    let annotation = |name: &str| pod.annotation(&format!("{PREFIX}{name}"));
    let is_awake = !pod.terminating()
        && annotation("requester").is_some()
        && pod.label(&format!("{PREFIX}sleeping")) == Some("false")
        // FMA takes these off just before the sleep.
        && declared.labels.iter().flatten().all(|(key, _)| pod.labels.contains_key(key));
    is_awake.then(|| {
        let port = annotation("server-port")
            .and_then(port)
            .ok_or("its annotation server-port is no port")?;
        let config = annotation("vllm-config").and_then(|text| serde_json::from_str::<VllmConfig>(text).ok());
        let name = config.and_then(|mut config| config.annotations.remove("isc-name"));
        let name = name.filter(|name| !name.is_empty() && is_label_value(name));
        Ok((
            name.ok_or("its annotation vllm-config has no isc-name that can be a label")?,
            port,
        ))
    })
}

impl Reconciler for PortDiscovery {
    fn declare(&self) -> Declaration {
        Declaration::default()
            .reads(Input::each::<Launcher>().labelled(format!("{PREFIX}launcher-config-name")))
            .reads(Input::of::<Crd<0>>().named(CONFIG_CRDS[0]))
            .reads(Input::of::<Crd<1>>().named(CONFIG_CRDS[1]))
            .needs(Permission::new(&PODS, &["patch"]))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let is_installed =
            cx.get::<Crd<0>>("", CONFIG_CRDS[0])?.is_some() || cx.get::<Crd<1>>("", CONFIG_CRDS[1])?.is_some();
        let Some(pod) = cx
            .get::<Launcher>(&unit.namespace, &unit.name)?
            .filter(|_| is_installed)
        else {
            return Ok(());
        };
        let (held, declared) = (&pod.0, Declared::of(&pod.meta));
        let declares_label = declared
            .labels
            .as_ref()
            .is_some_and(|labels| labels.contains_key(CONFIG_LABEL));

        // Leaving a declared key out of the apply would remove it, if we happen to hold it too.
        let mut wanted = Marks {
            labels: held.labels.clone(),
            annotations: held.annotations.clone(),
        };
        wanted.labels.retain(|_, _| declares_label);
        wanted.annotations.retain(|key, _| declared.has_annotation(key));
        match serving(&pod.meta, &declared) {
            Some(Ok((name, port))) => {
                wanted
                    .labels
                    .extend((!declares_label).then(|| (CONFIG_LABEL.into(), name)));
                if !PORT_ANNOTATIONS.iter().any(|key| declared.has_annotation(key)) {
                    wanted
                        .annotations
                        .extend(PORT_ANNOTATIONS.map(|key| (key.into(), port.to_string())));
                }
            }
            Some(Err(fault)) => plan.warn(
                pod.reference(),
                "NotDiscoverable",
                format!("the Pod is awake, but {fault}"),
            ),
            None => {}
        }
        if wanted != *held {
            // One write, so that nobody sees the label of one model with the port of another.
            let marks = [("labels", wanted.labels), ("annotations", wanted.annotations)];
            let metadata: Value = marks
                .into_iter()
                .filter(|(_, map)| !map.is_empty())
                .map(|(key, map)| (key, json!(map)))
                .collect();
            plan.edit(
                pod,
                "",
                Change::Apply {
                    manager: MANAGER,
                    force: true,
                },
                json!({"metadata": metadata}),
            );
        }
        Ok(())
    }
}
