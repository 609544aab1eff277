//! The kinds that run Pods from templates. A new one is a row here.

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use serde_json::Value;

use super::templated::{Kept, TemplatedKind};
use crate::workload::pod_sets::field::Field;
use crate::workload::pod_sets::paths::{Each, Idle, Pods, ReadCount};
use crate::workload::pod_sets::{Count, PodSet, PodSetReader};

pub struct KindRow {
    pub resource: Resource,
    /// The places of the kind's Pod templates. A kind without any only stands between others, and has no hook.
    pub pods: &'static [Pods],
    pub has_scale: bool,
    pub(crate) idle_when: &'static [Idle],
    /// The kinds that its operator makes, Pods aside.
    pub owns: &'static [&'static str],
    pub kept: Kept,
    /// Whether the kind replaces its Pods by a `strategy` that can surge.
    pub surges: bool,
    /// Whether quotas count the kind. If not, they count only what it makes, and the row is for rules on Pod templates.
    pub is_counted: bool,
}

impl KindRow {
    const fn new(resource: Resource, pods: &'static [Pods]) -> Self {
        Self {
            resource,
            pods,
            has_scale: false,
            idle_when: &[],
            owns: &[],
            kept: Kept::WithGpus,
            surges: false,
            is_counted: true,
        }
    }

    /// `spec.template` times `spec.replicas`.
    const fn replicated(group: &'static str, plural: &'static str, kind: &'static str) -> Self {
        const PODS: &[Pods] = &[template("template", |spec, _| {
            Ok(Count::scaled(spec.count("replicas")?))
        })];
        Self {
            has_scale: true,
            ..Self::new(Resource::built_in(group, plural, kind), PODS)
        }
    }

    const fn knative(plural: &'static str, kind: &'static str, owns: &'static [&'static str]) -> Self {
        Self {
            owns,
            kept: Kept::Always,
            ..Self::new(Resource::custom("serving.knative.dev", plural, kind, &["v1"]), &[])
        }
    }

    /// The rows of the kinds that quotas count.
    pub fn counted() -> impl Iterator<Item = &'static Self> {
        TABLE.iter().filter(|row| row.is_counted)
    }

    /// The path and the JSON pointer of each Pod template in `object`.
    pub fn templates_in(&self, object: &Value) -> Vec<(String, String)> {
        let found = self
            .pods
            .iter()
            .flat_map(|pods| pods.find(&object["spec"]).unwrap_or_default());
        let templates = found
            .map(|found| found.template)
            .filter(|template| template.value.is_object());
        templates.map(|template| (template.path, template.pointer)).collect()
    }
}

impl From<&'static KindRow> for TemplatedKind {
    fn from(row: &'static KindRow) -> Self {
        Self {
            resource: &row.resource,
            reader: (!row.pods.is_empty()).then_some(row as &dyn PodSetReader),
            has_scale: row.has_scale,
            surges: row.surges,
            kept: row.kept,
        }
    }
}

impl PodSetReader for KindRow {
    fn pod_sets(&self, object: &Object) -> Result<Vec<PodSet>, DecodeError> {
        let spec: Value = object.spec()?;
        let mut pod_sets = Vec::new();
        for pods in self.pods {
            for found in pods.find(&spec)? {
                pod_sets.push(PodSet {
                    count: pods.count(&found)?,
                    template: found.template.value.clone(),
                    path: found.template.path,
                });
            }
        }
        Ok(pod_sets)
    }

    fn is_idle(&self, object: &Object) -> Result<bool, DecodeError> {
        for sign in self.idle_when {
            if sign.is_met(object)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn paths(&self) -> Option<&'static [Pods]> {
        Some(self.pods)
    }
}

pub static TABLE: &[KindRow] = &[
    KindRow {
        owns: &["replicasets.apps"],
        surges: true,
        ..KindRow::replicated("apps", "deployments", "Deployment")
    },
    KindRow::replicated("apps", "replicasets", "ReplicaSet"),
    KindRow {
        // A LeaderWorkerSet's leaders may have no GPUs, and each owns the StatefulSet of its workers.
        kept: Kept::IfOwned,
        ..KindRow::replicated("apps", "statefulsets", "StatefulSet")
    },
    KindRow::replicated("", "replicationcontrollers", "ReplicationController"),
    KindRow {
        idle_when: &[Idle::Flag("suspend"), Idle::Conditions(&["Complete", "Failed"])],
        ..KindRow::new(
            Resource::built_in("batch", "jobs", "Job"),
            &[template("template", |spec, _| {
                Ok(Count::fixed(job_pods(spec)?).called("parallelism"))
            })],
        )
    },
    KindRow {
        has_scale: true,
        owns: &["statefulsets.apps"],
        ..KindRow::new(
            Resource::custom(
                "leaderworkerset.x-k8s.io",
                "leaderworkersets",
                "LeaderWorkerSet",
                &["v1"],
            ),
            &[
                template(LEADER, |spec, _| Ok(Count::scaled(spec.count("replicas")?))),
                template("leaderWorkerTemplate.workerTemplate", lws_workers),
            ],
        )
    },
    KindRow {
        idle_when: &[Idle::Flag("suspend"), Idle::Conditions(&["Completed", "Failed"])],
        owns: &["jobs.batch"],
        ..KindRow::new(
            Resource::custom("jobset.x-k8s.io", "jobsets", "JobSet", &["v1alpha2"]),
            &[Pods {
                each: Each::ItemOf("replicatedJobs"),
                ..template("template.spec.template", replicated_job)
            }],
        )
    },
    KindRow {
        idle_when: &[Idle::Flag("suspend")],
        ..KindRow::new(
            Resource::custom("ray.io", "rayclusters", "RayCluster", &["v1"]),
            &[ray_head(""), ray_workers("")],
        )
    },
    KindRow {
        idle_when: &[
            Idle::Flag("suspend"),
            Idle::Status("jobDeploymentStatus", &["Complete", "Failed", "ValidationFailed"]),
        ],
        owns: &["rayclusters.ray.io", "jobs.batch"],
        ..KindRow::new(
            Resource::custom("ray.io", "rayjobs", "RayJob", &["v1"]),
            &[
                ray_head("rayClusterSpec"),
                ray_workers("rayClusterSpec"),
                template("submitterPodTemplate", one),
            ],
        )
    },
    KindRow {
        idle_when: &[Idle::Flag("suspend")],
        owns: &["rayclusters.ray.io"],
        ..KindRow::new(
            Resource::custom("ray.io", "rayservices", "RayService", &["v1"]),
            &[ray_head("rayClusterConfig"), ray_workers("rayClusterConfig")],
        )
    },
    KindRow {
        idle_when: &[Idle::Annotation("kubeflow-resource-stopped")],
        owns: &["statefulsets.apps"],
        ..KindRow::new(
            Resource::custom("kubeflow.org", "notebooks", "Notebook", &["v1"]),
            &[template("template", one)],
        )
    },
    KindRow {
        has_scale: true,
        idle_when: &[
            Idle::Flag("runPolicy.suspend"),
            Idle::Conditions(&["Succeeded", "Failed"]),
        ],
        ..KindRow::new(
            Resource::custom("kubeflow.org", "pytorchjobs", "PyTorchJob", &["v1"]),
            &[Pods {
                each: Each::ValueOf("pytorchReplicaSpecs"),
                ..template("template", pytorch_replicas)
            }],
        )
    },
    KindRow {
        idle_when: &[Idle::Status(
            "state.phase",
            &["Completed", "Failed", "Terminated", "Aborted"],
        )],
        ..KindRow::new(
            Resource::custom("batch.volcano.sh", "jobs", "Job", &["v1alpha1"]),
            &[Pods {
                each: Each::ItemOf("tasks"),
                ..template("template", |task, _| {
                    Ok(Count::fixed(task.number("replicas")?.unwrap_or(0)))
                })
            }],
        )
    },
    KindRow {
        is_counted: false,
        ..KindRow::new(
            Resource::built_in("apps", "daemonsets", "DaemonSet"),
            &[template("template", one)],
        )
    },
    KindRow {
        is_counted: false,
        ..KindRow::new(
            Resource::built_in("batch", "cronjobs", "CronJob"),
            &[template("jobTemplate.spec.template", one)],
        )
    },
    KindRow::knative("services", "Service", &["configurations.serving.knative.dev"]),
    KindRow::knative("configurations", "Configuration", &["revisions.serving.knative.dev"]),
    KindRow::knative("revisions", "Revision", &["deployments.apps"]),
];

const LEADER: &str = "leaderWorkerTemplate.leaderTemplate";

const fn template(template: &'static str, count: ReadCount) -> Pods {
    Pods {
        under: "",
        each: Each::Itself,
        template,
        count,
    }
}

const fn ray_head(under: &'static str) -> Pods {
    Pods {
        under,
        ..template("headGroupSpec.template", one)
    }
}

const fn ray_workers(under: &'static str) -> Pods {
    Pods {
        under,
        each: Each::ItemOf("workerGroupSpecs"),
        ..template("template", ray_group)
    }
}

fn one(_: &Field, _: &Field) -> Result<Count, DecodeError> {
    Ok(Count::fixed(1))
}

fn job_pods(spec: &Field) -> Result<u64, DecodeError> {
    let completions = spec.number("completions")?.unwrap_or(u64::MAX);
    Ok(spec.count("parallelism")?.min(completions))
}

fn replicated_job(job: &Field, _: &Field) -> Result<Count, DecodeError> {
    Ok(Count::fixed(job.count("replicas")?).times(job_pods(&job.at("template.spec"))?))
}

/// The number of a LeaderWorkerSet's workers. A leader without a template of its own is one more worker.
fn lws_workers(spec: &Field, _: &Field) -> Result<Count, DecodeError> {
    let size = spec.count("leaderWorkerTemplate.size")?.max(1);
    let workers = size - u64::from(spec.at(LEADER).exists());
    Ok(Count::scaled(spec.count("replicas")?).times(workers))
}

fn ray_group(group: &Field, cluster: &Field) -> Result<Count, DecodeError> {
    let min = group.number("minReplicas")?.unwrap_or(0);
    let max = group.number("maxReplicas")?.unwrap_or(i32::MAX.unsigned_abs().into());
    let count = if group.flag("suspend")? {
        Count::fixed(0)
    } else if cluster.flag("enableInTreeAutoscaling")? {
        Count::fixed(min.min(max)).up_to(max)
    } else {
        Count::fixed(group.number("replicas")?.unwrap_or(0).max(min).min(max))
    };
    Ok(count.times(group.count("numOfHosts")?))
}

fn pytorch_replicas(role: &Field, spec: &Field) -> Result<Count, DecodeError> {
    let replicas = role.count("replicas")?;
    if !role.key.eq_ignore_ascii_case("Worker") {
        return Ok(Count::fixed(replicas));
    }
    Ok(Count::scaled(replicas).up_to(spec.number("elasticPolicy.maxReplicas")?.unwrap_or(0)))
}
