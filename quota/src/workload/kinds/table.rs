//! The kinds that run Pods from templates. A new one is a row here.

use admitd_core::k8s::resource::Resource;

use super::row::{KindRow, one, template};
use super::templated::Kept;
use super::{app_wrapper, jobs, kubeflow, nim, ray, spark};
use crate::workload::demand::Queueing;
use crate::workload::kind::Upgrade;
use crate::workload::pod_sets::Count;
use crate::workload::pod_sets::paths::{Each, Idle, Pods};
use crate::workload::switch::Switch;

/// The controller of a job that MultiKueue runs in another cluster, and that makes no Pods in this one.
const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";
const NOTEBOOK_STOPPED: &str = "kubeflow-resource-stopped";
const SUSPENDED: Idle = Idle::Flag("suspend");
const RUNS_ELSEWHERE: Idle = Idle::Spec("managedBy", MULTIKUEUE);

pub const DEPLOYMENTS: Resource = Resource::built_in("apps", "deployments", "Deployment");
pub const CRON_JOBS: Resource = Resource::built_in("batch", "cronjobs", "CronJob");
pub const ROLLOUTS: Resource = Resource::custom("argoproj.io", "rollouts", "Rollout", &["v1alpha1"]);
pub const TRAIN_JOBS: Resource = Resource::custom("trainer.kubeflow.org", "trainjobs", "TrainJob", &["v1alpha1"]);

pub static TABLE: &[KindRow] = &[
    KindRow {
        owns: &["replicasets.apps"],
        upgrade: Some(Upgrade::Deployment),
        queueing: Some(Queueing::Gates),
        ..replicated(DEPLOYMENTS)
    },
    replicated(Resource::built_in("apps", "replicasets", "ReplicaSet")),
    KindRow {
        // A LeaderWorkerSet's leaders may have no GPUs, and each owns the StatefulSet of its workers.
        kept: Kept::IfOwned,
        queueing: Some(Queueing::Gates),
        ..replicated(Resource::built_in("apps", "statefulsets", "StatefulSet"))
    },
    replicated(Resource::built_in(
        "",
        "replicationcontrollers",
        "ReplicationController",
    )),
    KindRow {
        read: Some(jobs::of_job),
        ..job(
            Resource::built_in("batch", "jobs", "Job"),
            jobs::JOB,
            &[SUSPENDED, RUNS_ELSEWHERE, Idle::Conditions(&["Complete", "Failed"])],
        )
    },
    KindRow {
        has_scale: true,
        upgrade: Some(Upgrade::LeaderWorkerSet),
        switch: Some(Switch::Replicas),
        owns: &["statefulsets.apps"],
        queueing: Some(Queueing::Gates),
        ..KindRow::new(
            Resource::custom(
                "leaderworkerset.x-k8s.io",
                "leaderworkersets",
                "LeaderWorkerSet",
                &["v1"],
            ),
            &[
                template(LEADER, |found| Ok(Count::scaled(found.group.count("replicas")?))),
                template("leaderWorkerTemplate.workerTemplate", |found| {
                    // A leader without a template of its own is one more worker.
                    let size = found.group.count("leaderWorkerTemplate.size")?.max(1);
                    let workers = size - u64::from(found.group.at(LEADER).exists());
                    Ok(Count::scaled(found.group.count("replicas")?).times(workers))
                }),
            ],
        )
    },
    KindRow {
        owns: &["jobs.batch"],
        read: Some(jobs::of_job_set),
        ..job(
            Resource::custom("jobset.x-k8s.io", "jobsets", "JobSet", &["v1alpha2"]),
            jobs::JOB_SET,
            &[SUSPENDED, RUNS_ELSEWHERE, Idle::Conditions(&["Completed", "Failed"])],
        )
    },
    job(
        Resource::custom("ray.io", "rayclusters", "RayCluster", &["v1"]),
        &ray::cluster(""),
        &[SUSPENDED, RUNS_ELSEWHERE],
    ),
    KindRow {
        owns: &["rayclusters.ray.io", "jobs.batch"],
        ..job(
            Resource::custom("ray.io", "rayjobs", "RayJob", &["v1"]),
            ray::JOB,
            &[
                SUSPENDED,
                RUNS_ELSEWHERE,
                Idle::Status("jobDeploymentStatus", &["Complete", "Failed", "ValidationFailed"]),
            ],
        )
    },
    KindRow {
        owns: &["rayclusters.ray.io"],
        upgrade: Some(Upgrade::RayService),
        is_model_service: true,
        ..job(
            Resource::custom("ray.io", "rayservices", "RayService", &["v1"]),
            &ray::cluster("rayClusterConfig"),
            &[SUSPENDED, RUNS_ELSEWHERE, Idle::Flag("rayClusterConfig.suspend")],
        )
    },
    KindRow {
        idle_when: &[Idle::Annotation(NOTEBOOK_STOPPED)],
        switch: Some(Switch::Annotation(NOTEBOOK_STOPPED)),
        owns: &["statefulsets.apps"],
        // The Notebook's labels go to its Pod, which Kueue then gates.
        queueing: Some(Queueing::Gates),
        ..KindRow::new(
            Resource::custom("kubeflow.org", "notebooks", "Notebook", &["v1"]),
            &[template("template", one)],
        )
    },
    KindRow {
        has_scale: true,
        ..kubeflow_job("pytorchjobs", "PyTorchJob", &["v1"], kubeflow::PYTORCH)
    },
    KindRow {
        owns: &["jobs.batch"],
        ..kubeflow_job(
            "mpijobs",
            "MPIJob",
            &["v2beta1", "v1"],
            &kubeflow::roles("mpiReplicaSpecs"),
        )
    },
    kubeflow_job("tfjobs", "TFJob", &["v1"], &kubeflow::roles("tfReplicaSpecs")),
    KindRow {
        has_scale: true,
        ..kubeflow_job("jaxjobs", "JAXJob", &["v1"], &kubeflow::roles("jaxReplicaSpecs"))
    },
    kubeflow_job(
        "xgboostjobs",
        "XGBoostJob",
        &["v1"],
        &kubeflow::roles("xgbReplicaSpecs"),
    ),
    KindRow {
        has_scale: true,
        ..kubeflow_job(
            "paddlejobs",
            "PaddleJob",
            &["v1"],
            &kubeflow::roles("paddleReplicaSpecs"),
        )
    },
    KindRow {
        owns: &["jobsets.jobset.x-k8s.io"],
        // Its Pods are those of its runtime, which `train_job` reads.
        read: Some(|_, _| Ok(Vec::new())),
        ..job(
            TRAIN_JOBS,
            &[],
            &[SUSPENDED, RUNS_ELSEWHERE, Idle::Conditions(&["Complete", "Failed"])],
        )
    },
    KindRow {
        owns: app_wrapper::WRAPPED_KINDS,
        kept: Kept::Always,
        read: Some(app_wrapper::pod_sets),
        ..job(
            Resource::custom("workload.codeflare.dev", "appwrappers", "AppWrapper", &["v1beta2"]),
            &[],
            &[
                SUSPENDED,
                RUNS_ELSEWHERE,
                Idle::Status("phase", &["Succeeded", "Failed"]),
            ],
        )
    },
    KindRow {
        // Its driver Pod, which may have no GPUs, owns the executors.
        kept: Kept::IfOwned,
        read: Some(spark::pod_sets),
        ..job(
            Resource::custom(
                "sparkoperator.k8s.io",
                "sparkapplications",
                "SparkApplication",
                &["v1beta2"],
            ),
            &[],
            &[
                SUSPENDED,
                Idle::Status("applicationState.state", &["COMPLETED", "FAILED"]),
            ],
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
                ..template("template", |task| {
                    Ok(Count::fixed(task.group.number("replicas")?.unwrap_or(0)))
                })
            }],
        )
    },
    KindRow {
        owns: &["replicasets.apps", "deployments.apps"],
        upgrade: Some(Upgrade::ArgoRollout),
        ..replicated(ROLLOUTS)
    },
    KindRow {
        owns: &["deployments.apps", "leaderworkersets.leaderworkerset.x-k8s.io"],
        read: Some(nim::pod_sets),
        starts_whole: false,
        ..KindRow::new(
            Resource::custom("apps.nvidia.com", "nimservices", "NIMService", &["v1alpha1"]),
            &[],
        )
    },
    KindRow::owner_only(
        Resource::custom("argoproj.io", "workflows", "Workflow", &["v1alpha1"]),
        &[],
    ),
    KindRow::owner_only(knative("services", "Service"), &["configurations.serving.knative.dev"]),
    KindRow::owner_only(
        knative("configurations", "Configuration"),
        &["revisions.serving.knative.dev"],
    ),
    KindRow::owner_only(knative("revisions", "Revision"), &["deployments.apps"]),
    KindRow {
        is_counted: false,
        ..KindRow::new(
            Resource::built_in("apps", "daemonsets", "DaemonSet"),
            &[template("template", one)],
        )
    },
    KindRow {
        is_counted: false,
        ..KindRow::new(CRON_JOBS, jobs::CRON_JOB)
    },
];

const LEADER: &str = "leaderWorkerTemplate.leaderTemplate";

/// The rows of the kinds that quotas count.
pub fn counted_rows() -> impl Iterator<Item = &'static KindRow> {
    TABLE.iter().filter(|row| row.is_counted)
}

/// A kind that runs `spec.replicas` Pods from `spec.template`.
const fn replicated(resource: Resource) -> KindRow {
    const PODS: &[Pods] = &[template("template", |found| {
        Ok(Count::scaled(found.group.count("replicas")?))
    })];
    KindRow {
        has_scale: true,
        starts_whole: false,
        switch: Some(Switch::Replicas),
        ..KindRow::new(resource, PODS)
    }
}

/// A kind that Kueue suspends.
const fn job(resource: Resource, pods: &'static [Pods], idle_when: &'static [Idle]) -> KindRow {
    KindRow {
        idle_when,
        switch: match idle_when {
            [Idle::Flag(field), ..] => Some(Switch::Suspend(field)),
            _ => None,
        },
        queueing: Some(Queueing::Suspension),
        ..KindRow::new(resource, pods)
    }
}

const fn kubeflow_job(
    plural: &'static str,
    kind: &'static str,
    versions: &'static [&'static str],
    pods: &'static [Pods],
) -> KindRow {
    const IDLE_WHEN: &[Idle] = &[
        Idle::Flag("runPolicy.suspend"),
        Idle::Spec("runPolicy.managedBy", MULTIKUEUE),
        Idle::Conditions(&["Succeeded", "Failed"]),
    ];
    job(
        Resource::custom("kubeflow.org", plural, kind, versions),
        pods,
        IDLE_WHEN,
    )
}

const fn knative(plural: &'static str, kind: &'static str) -> Resource {
    Resource::custom("serving.knative.dev", plural, kind, &["v1"])
}
