//! Objects in shorthand, and judging them.

use admitd_core::admission::hook::Phase;
use admitd_core::admission::review::Review;
use admitd_core::store::{Answers, Need};
use admitd_webhooks::config::Config;
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::engine::{Caller, Engine, Surroundings};
use admitd_webhooks::view::View;
use jiff::Timestamp;
use serde_json::{Value, json};

pub const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// Each as: shorthand, apiVersion, kind, plural.
const TYPES: &str = "
    isvc serving.kserve.io/v1beta1 InferenceService inferenceservices
    llm serving.kserve.io/v1alpha2 LLMInferenceService llminferenceservices
    llm-config serving.kserve.io/v1alpha2 LLMInferenceServiceConfig llminferenceserviceconfigs
    graph serving.kserve.io/v1alpha1 InferenceGraph inferencegraphs
    runtime serving.kserve.io/v1alpha1 ServingRuntime servingruntimes
    cluster-runtime serving.kserve.io/v1alpha1 ClusterServingRuntime clusterservingruntimes
    dsci dscinitialization.opendatahub.io/v2 DSCInitialization dscinitializations
    profile infrastructure.opendatahub.io/v1 HardwareProfile hardwareprofiles
    account nim.opendatahub.io/v1 Account accounts
    service inference.llmkube.dev/v1alpha1 InferenceService inferenceservices
    model inference.llmkube.dev/v1alpha1 Model models
    quota inference.llmkube.dev/v1alpha1 GPUQuota gpuquotas
    cluster-quota admitd.dev/v1alpha1 ClusterGPUQuota clustergpuquotas
    budget finops.infercost.ai/v1alpha1 TokenBudget tokenbudgets
    discovered discovery.open-cluster-management.io/v1 DiscoveredCluster discoveredclusters
    discovery discovery.open-cluster-management.io/v1 DiscoveryConfig discoveryconfigs
    managed cluster.open-cluster-management.io/v1 ManagedCluster managedclusters
    wandb apps.wandb.com/v2 WeightsAndBiases weightsandbiases
    server fma.llm-d.ai/v1alpha1 InferenceServerConfig inferenceserverconfigs
    pool inference.networking.k8s.io/v1 InferencePool inferencepools
    ingress-class networking.k8s.io/v1 IngressClass ingressclasses
    deployment apps/v1 Deployment deployments
    replica-set apps/v1 ReplicaSet replicasets
    stateful-set apps/v1 StatefulSet statefulsets
    job batch/v1 Job jobs
    lws leaderworkerset.x-k8s.io/v1 LeaderWorkerSet leaderworkersets
    job-set jobset.x-k8s.io/v1alpha2 JobSet jobsets
    ray ray.io/v1 RayCluster rayclusters
    ray-job ray.io/v1 RayJob rayjobs
    notebook kubeflow.org/v1 Notebook notebooks
    pytorch kubeflow.org/v1 PyTorchJob pytorchjobs
    volcano batch.volcano.sh/v1alpha1 Job jobs
    knative serving.knative.dev/v1 Service services
    revision serving.knative.dev/v1 Revision revisions
    claim resource.k8s.io/v1 ResourceClaim resourceclaims
    claim-template resource.k8s.io/v1 ResourceClaimTemplate resourceclaimtemplates
    device-class resource.k8s.io/v1 DeviceClass deviceclasses
    train-job trainer.kubeflow.org/v1alpha1 TrainJob trainjobs
    train-runtime trainer.kubeflow.org/v1alpha1 ClusterTrainingRuntime clustertrainingruntimes
    mpi kubeflow.org/v2beta1 MPIJob mpijobs
    app-wrapper workload.codeflare.dev/v1beta2 AppWrapper appwrappers
    rollout argoproj.io/v1alpha1 Rollout rollouts
    workflow argoproj.io/v1alpha1 Workflow workflows
    spark sparkoperator.k8s.io/v1beta2 SparkApplication sparkapplications
    nim apps.nvidia.com/v1alpha1 NIMService nimservices
    ray-service ray.io/v1 RayService rayservices
    cron-job batch/v1 CronJob cronjobs
    limit-range v1 LimitRange limitranges
    node v1 Node nodes
    trainer acme.io/v1 Trainer trainers
    webhooks admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration validatingwebhookconfigurations
    namespace v1 Namespace namespaces
    pod v1 Pod pods
    secret v1 Secret secrets
    config-map v1 ConfigMap configmaps";

/// An object of a known type.
#[derive(Clone, Debug)]
pub struct Thing {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub json: Value,
}

/// The rest of the row of [`TYPES`] that starts with `shorthand`.
fn type_of(shorthand: &str) -> [&'static str; 3] {
    for line in TYPES.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        if let [first, api_version, kind, plural] = words[..]
            && first == shorthand
        {
            return [api_version, kind, plural];
        }
    }
    panic!("no type has the shorthand {shorthand}")
}

/// Expands `{is: "isvc team/chat", labels: …, spec: …}`. The default is `team/x`.
///
/// `uid: true` makes `is` its uid too, and `owner: "deployment web"` refers to an object that has such a uid.
pub fn thing(mut short: Value) -> Thing {
    let fields = short.as_object_mut().unwrap();
    let is = fields.remove("is").unwrap();
    let is = is.as_str().unwrap();
    let (shorthand, key) = is.split_once(' ').unwrap_or((is, "x"));
    let (namespace, name) = key.split_once('/').unwrap_or(("team", key));
    let [api_version, kind, plural] = type_of(shorthand);
    let mut json = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}});
    if ["cluster-quota", "node", "device-class", "train-runtime"].contains(&shorthand) {
        json["metadata"]["namespace"] = "".into();
    }
    for map in ["labels", "annotations"] {
        json_patch::merge(&mut json, &json!({"metadata": {map: fields.remove(map)}}));
    }
    if fields.remove("uid").is_some() {
        json["metadata"]["uid"] = is.into();
    }
    if let Some(Value::String(owner)) = fields.remove("owner") {
        let (shorthand, name) = owner.split_once(' ').unwrap();
        let [api_version, kind, _] = type_of(shorthand);
        let reference =
            json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": owner, "controller": true});
        json["metadata"]["ownerReferences"] = json!([reference]);
    }
    json_patch::merge(&mut json, &short);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    Thing {
        group,
        version,
        kind,
        plural,
        json,
    }
}

impl Thing {
    /// The review that writes it; `extra` is merged into the request.
    pub fn review(&self, old: Option<&Value>, extra: &Value) -> Value {
        let mut request = json!({
            "uid": "1",
            "resource": {"group": self.group, "version": self.version, "resource": self.plural},
            "namespace": self.json["metadata"]["namespace"].as_str().unwrap_or("team"),
            "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
            "userInfo": {"username": "alice"},
            "object": self.json,
            "oldObject": old,
        });
        if extra.is_object() {
            json_patch::merge(&mut request, extra);
        }
        if request["operation"] == "DELETE" {
            request["oldObject"] = request["object"].take();
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
    }
}

pub fn engine(config: Value) -> Engine {
    Engine::new(Config::parse(config).unwrap(), "admitd-system")
}

pub fn view(engine: &Engine, state: &[Thing]) -> View {
    let mut view = View::for_files(engine.view_spec());
    view.pass_time(NOW);
    for thing in state {
        let outcome = view.insert(thing.group, thing.kind, &thing.json.to_string());
        let is_meant_to_fail = thing.json["metadata"]["name"] == "unreadable";
        assert_eq!(outcome.is_err(), is_meant_to_fail, "{}", thing.json);
    }
    view
}

pub fn evaluate(
    engine: &Engine,
    phase: Phase,
    review: &Value,
    view: &View,
    answers: &Answers,
) -> Result<Verdict, Need> {
    let body = review.to_string();
    let review = Review::parse(body.as_bytes()).unwrap();
    let around = Surroundings {
        view,
        answers,
        now: NOW,
        caller: Caller::Authenticated,
    };
    engine.evaluate(engine.everything(phase), &review.request, around)
}

/// Both phases, as the API server runs them. Also checks what must hold of every patch.
pub fn admit(engine: &Engine, review: Value, view: &View) -> (Verdict, Value) {
    let admitted = engine.admit(review.clone(), view, NOW);
    let admitted = admitted.unwrap_or_else(|cause| panic!("{cause}: {review}"));
    (admitted.verdict, admitted.object)
}
