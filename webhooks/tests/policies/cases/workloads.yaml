what a Pod has:
  config: {policies: {gpu-quota: {vramPerDeviceGiB: 80}}}
  base: {is: pod}
  cases:
    whole devices: {new: {spec: &two {containers: [{resources: {limits: {nvidia.com/gpu: 2}}}]}}, charge: [2, 160]}
    an AMD partition: {new: {spec: {containers: [{resources: {limits: {amd.com/cpx_nps4: 3}}}]}}, charge: [3, 240]}
    a device class as a resource:
      new: {spec: {containers: [{resources: {limits: {deviceclass.resource.kubernetes.io/gpu.nvidia.com: 2, deviceclass.resource.kubernetes.io/nic: 1}}}]}}
      charge: [2, 160]
    no TPU: {new: {spec: {containers: [{resources: {limits: {google.com/tpu: 4}}}]}}, charge: [0, 0]}
    HAMi by memory: {new: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 2, nvidia.com/gpumem: 3072, nvidia.com/gpumem-percentage: 50}}}]}}, charge: [2, 6]}
    HAMi by part, without a count: {new: {spec: {containers: [{resources: {limits: {nvidia.com/gpumem: 0, nvidia.com/gpumem-percentage: 25}}}]}}, charge: [1, 20]}
    HAMi by cores alone: {new: {spec: {containers: [{resources: {limits: {nvidia.com/gpucores: 30}}}]}}, charge: [1, 80]}
    Volcano goes by the percentage:
      new: {spec: {containers: [{resources: {limits: {volcano.sh/vgpu-number: 1, volcano.sh/vgpu-memory: 1024, volcano.sh/vgpu-memory-percentage: 50}}}]}}
      charge: [1, 40]
    sizes in larger units:
      config: {policies: {gpu-quota: {shareMemoryFactor: 10}}}
      new: {spec: {containers: [{resources: {limits: {nvidia.com/gpumem: 1024}}}]}}
      charge: [1, 10]
    other vendors, without their sizes:
      new: {spec: {containers: [{resources: {limits: {huawei.com/Ascend910B: 1, huawei.com/Ascend910B-memory: 2000, ibm.com/spyre_pf: 2}}}]}}
      charge: [3, 240]
    a size is no GPU, whatever the names say:
      config: {policies: {gpu-quota: {workloads: [pods], gpuResourceNames: [nvidia.com/*]}}}
      new: {spec: {containers: [{resources: {limits: {nvidia.com/gpumem: 1024}}}]}}
      charge: [1, 1]
    Volcano: {new: {spec: {containers: [{resources: {limits: {volcano.sh/vgpu-number: 2, volcano.sh/vgpu-memory: 2048}}}]}}, charge: [2, 4]}
    bytes peak apart from GPUs:
      new:
        spec:
          initContainers: [{resources: {limits: {nvidia.com/gpu: 1}}}]
          containers: [{resources: {limits: {nvidia.com/gpu: 3, nvidia.com/gpumem: 1024}}}]
      charge: [3, 80]
    KAI adds to a request: {new: {annotations: {gpu-fraction: "0.5", gpu-fraction-num-devices: "3"}, spec: *two}, charge: [5, 280]}
    KAI by memory: {new: {annotations: {gpu-memory: "4096", gpu-fraction: "0.5"}}, charge: [1, 4]}
    a fraction of 0 is none: {new: {annotations: {gpu-fraction: "0"}}, charge: [0, 0]}
    an unreadable fraction is a whole device: {new: {annotations: {gpu-fraction: "0x1p-1"}}, charge: [1, 80]}
    finished: {new: {spec: *two, status: {phase: Failed}}, charge: [0, 0]}
    in its grace period: {new: {spec: *two, metadata: {deletionTimestamp: "2099-01-01T00:00:00Z"}}, charge: [2, 160]}
    past it on a Node that is Ready:
      state: [{is: node a, status: {conditions: [{type: Ready, status: "True"}]}}]
      new: &overdue {spec: {<<: *two, nodeName: a}, metadata: {deletionTimestamp: "2001-01-01T00:00:00Z"}}
      charge: [2, 160]
    on one that is not: {state: [{is: node a, status: {conditions: [{type: Ready, status: Unknown}]}}], new: *overdue, charge: [0, 0]}
    on one that is gone: {new: *overdue, charge: [0, 0]}
    a service's shares count:
      new: {is: llm, spec: {template: &share {containers: [{resources: {limits: {nvidia.com/gpumem: 1024}}}]}}}
      charge: [1, 1]
    also where Pods do not:
      config: {policies: {gpu-quota: {workloads: [llminferenceservices.serving.kserve.io]}}}
      new: {is: llm, spec: {template: *share}}
      charge: [1, 1]

what a kind declares:
  base: {is: deployment}
  cases:
    one replica by default: {new: {spec: {template: &t2 {spec: *two}}}, charge: [2, 0]}
    a Job with fewer completions: {new: {is: job, spec: {parallelism: 5, completions: 3, template: *t2}}, charge: [6, 0]}
    a Job that may still fail: {new: {is: job, spec: {template: *t2}, status: {conditions: [{type: Failed, status: "False"}]}}, charge: [2, 0]}
    a finished Job: {new: {is: job, spec: {template: *t2}, status: {conditions: [{type: Complete, status: "True"}]}}, charge: [0, 0]}
    a leader that is a worker: {new: {is: lws, spec: {replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: *t2}}}, charge: [12, 0]}
    a leader of its own: {new: {is: lws, spec: {replicas: 2, leaderWorkerTemplate: {size: 3, leaderTemplate: {spec: {}}, workerTemplate: *t2}}}, charge: [8, 0]}
    a JobSet: {new: {is: job-set, spec: {replicatedJobs: [{replicas: 2, template: {spec: {parallelism: 3, template: *t2}}}]}}, charge: [12, 0]}
    Ray's groups:
      new:
        is: ray
        spec:
          headGroupSpec: {template: *t2}
          workerGroupSpecs:
            - {minReplicas: 2, numOfHosts: 2, template: *t2}
            - {replicas: 9, maxReplicas: 1, template: *t2}
            - {replicas: 9, suspend: true, template: *t2}
            - {template: *t2}
      charge: [12, 0]
    Ray's autoscaler without a bound:
      new: {is: ray, spec: {enableInTreeAutoscaling: true, workerGroupSpecs: [{template: *t2}]}}
      charge: [4294967294, 0]
    a RayJob's submitter: {new: {is: ray-job, spec: {submitterPodTemplate: *t2, rayClusterSpec: {headGroupSpec: {template: *t2}}}}, charge: [4, 0]}
    a finished RayJob: {new: {is: ray-job, spec: {submitterPodTemplate: *t2}, status: {jobDeploymentStatus: Complete}}, charge: [0, 0]}
    a stopped Notebook: {new: {is: notebook, annotations: {kubeflow-resource-stopped: ""}, spec: {template: *t2}}, charge: [0, 0]}
    elastic workers:
      new: {is: pytorch, spec: {elasticPolicy: {maxReplicas: 4, metrics: [{}]}, pytorchReplicaSpecs: &roles {Master: {template: *t2}, worker: {replicas: 2, template: *t2}}}}
      charge: [10, 0]
    without metrics they have no autoscaler: {new: {is: pytorch, spec: {elasticPolicy: {maxReplicas: 4}, pytorchReplicaSpecs: *roles}}, charge: [6, 0]}
    a Job's last Pod: {new: {is: job, spec: {parallelism: 8, completions: 8, template: *t2}, status: {succeeded: 7}}, charge: [2, 0]}
    a JobSet's stages:
      new:
        is: job-set
        spec:
          replicatedJobs:
            - {name: fetch, template: {spec: {template: *t2}}}
            - {name: train, dependsOn: [{name: fetch, status: Complete}], template: {spec: {parallelism: 3, template: *t2}}}
      charge: [6, 0]
    one that waits only until another is ready runs beside it:
      new:
        is: job-set
        spec:
          replicatedJobs:
            - {name: server, template: {spec: {template: *t2}}}
            - {name: train, dependsOn: [{name: server, status: Ready}], template: {spec: {parallelism: 3, template: *t2}}}
      charge: [8, 0]
    an MPIJob: {new: {is: mpi, spec: {mpiReplicaSpecs: {Launcher: {template: {spec: {}}}, Worker: {replicas: 3, template: *t2}}}}, charge: [6, 0]}
    a suspended one: {new: {is: mpi, spec: {runPolicy: {suspend: true}, mpiReplicaSpecs: {Worker: {template: *t2}}}}, charge: [0, 0]}
    a TrainJob has the Pods of its runtime:
      state:
        - &torch
          is: train-runtime torch
          spec:
            mlPolicy: {numNodes: 2}
            template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: {spec: {containers: [{name: node, resources: {limits: {nvidia.com/gpu: 2}}}]}}}}}]}}
      new: {is: train-job, spec: {runtimeRef: {name: torch}}}
      charge: [4, 0]
    under its own numbers:
      state: [*torch]
      new: {is: train-job, spec: {runtimeRef: {name: torch}, trainer: {numNodes: 3, resourcesPerNode: {limits: {nvidia.com/gpu: 8}}}}}
      charge: [24, 0]
    an AppWrapper:
      new: {is: app-wrapper, spec: {components: [{podSets: [{replicas: 3, path: template.spec.template}], template: {spec: {template: *t2}}}]}}
      charge: [6, 0]
    a Rollout: {new: {is: rollout, spec: {replicas: 3, template: *t2}}, charge: [6, 0]}
    a SparkApplication:
      new: {is: spark, spec: {driver: {}, executor: &executors {instances: 3, gpu: {name: nvidia.com/gpu, quantity: 2}}}}
      charge: [6, 0]
    with dynamic allocation:
      new: {is: spark, spec: {executor: *executors, dynamicAllocation: {enabled: true, maxExecutors: 5}}}
      charge: [10, 0]
    a NIMService has a GPU unless it says more: {new: {is: nim, spec: {replicas: 3}}, charge: [3, 0]}
    one on several Nodes:
      new: {is: nim, spec: {resources: {limits: {nvidia.com/gpu: 4}}, multiNode: {parallelism: {pipeline: 2, tensor: 4}}}}
      charge: [8, 0]
    a Workflow is the owner of its steps:
      state: [{is: pod a, owner: workflow x, spec: *two}, {is: pod b, owner: workflow x, spec: *two}]
      new: {is: workflow x, uid: true}
      charge: [4, 0]
    a count that is no quantity:
      state: [{is: quota, spec: {namespaceRef: team, gpuCount: 8}}]
      new: {is: volcano, spec: {tasks: [{replicas: 1, template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: "${GPUS}"}}}]}}}]}}
      denied: [quantity]
    the GPUs of a LimitRange:
      state: [{is: quota, spec: {namespaceRef: team, gpuCount: 8}}, {is: limit-range, spec: {limits: [{type: Container, default: {nvidia.com/gpu: 2}}]}}]
      new: {spec: {replicas: 5, template: {spec: {containers: [{name: main}]}}}}
      denied: ["Deployment x needs 10 GPUs"]
    a Volcano task has no replica by default: {new: {is: volcano, spec: {tasks: [{template: *t2}, {replicas: 2, template: *t2}]}}, charge: [4, 0]}
    a count of the wrong type:
      state: [&eight {is: quota, spec: {namespaceRef: team, gpuCount: 8}}]
      new: {is: volcano, spec: {tasks: [{replicas: "2", template: *t2}]}}
      denied: ["spec.tasks[0].replicas: expected a whole number, found a string"]

own kinds:
  config:
    policies:
      gpu-quota:
        workloads: [pods, trainers.acme.io]
        kinds:
          - resource: trainers.acme.io
            version: v1
            kind: Trainer
            pods: [{template: object.spec.worker, replicas: object.spec.workers + 1}, {template: object.spec.driver, replicas: 2}]
            suspended: object.spec.paused
            finished: object.status.phase == 'Done'
  state: [*eight]
  base: {is: trainer, spec: {worker: *t2}}
  cases:
    are charged: {new: {spec: {workers: 2, driver: *t2}}, denied: ["Trainer x needs 10 GPUs"]}
    absent fields: {charge: [2, 0]}
    suspended: {new: {spec: {workers: 9, paused: true}}, charge: [0, 0]}
    finished: {new: {spec: {workers: 9}, status: {phase: Done}}, charge: [0, 0]}
    an expression that fails:
      new: {spec: {workers: hunter2}}
      denied: ["the config's expression `object.spec.workers + 1` failed"]
      unsaid: [hunter2]
    a Pod reaches it through one without GPUs:
      state: [{is: trainer t, uid: true, spec: {workers: 3, worker: *t2}}, {is: pod driver, uid: true, owner: trainer t}]
      new: {is: pod, owner: pod driver, spec: *two}

roots and links:
  state:
    - *eight
    - {is: deployment web, uid: true, spec: {replicas: 3, template: *t2}}
    - {is: replica-set web-1, uid: true, owner: deployment web, spec: {replicas: 3, template: *t2}}
    - {is: pod a, uid: true, owner: replica-set web-1, spec: *two}
    - {is: pod b, uid: true, owner: replica-set web-1, spec: *two}
  base: {is: pod, owner: replica-set web-1, spec: *two}
  cases:
    a declared Pod under a lowered cap:
      state: [{is: quota, spec: {namespaceRef: team, gpuCount: 6}}, &other {is: job other, spec: {template: *t2}}]
    a surge Pod with room: {state: [&c {is: pod c, uid: true, owner: replica-set web-1, spec: *two}]}
    one without:
      state: [*c, *other]
      patched: &gated {spec: {schedulingGates: [{name: admitd.dev/quota}]}}
      warned: ["Deployment web needs 8 GPUs with this Pod … 2 are used by others). Largest here: Job other (2)."]
    a declared Pod waits for live ones:
      state: [{is: pod stray, spec: {containers: [{resources: {limits: {nvidia.com/gpu: 3}}}]}}]
      patched: *gated
      warned: ["this Pod of Deployment web needs 2 GPUs … 7 are held by live Pods"]
    a Pod is not counted against its own name: {state: [*c, *other], new: {is: pod c}}
    an owner of another group is none:
      state: [*other]
      new: {metadata: {ownerReferences: [{apiVersion: acme.io/v1, kind: ReplicaSet, name: web-1, uid: replica-set web-1, controller: true}]}}
      patched: *gated
      warned: ["Pod x needs 2 GPUs … 8 are used"]
    a chain that loops has no root:
      state:
        - *other
        - {is: replica-set hen, uid: true, owner: replica-set egg, spec: {replicas: 9, template: *t2}}
        - {is: replica-set egg, uid: true, owner: replica-set hen, spec: {replicas: 9, template: *t2}}
      new: {owner: replica-set hen}
      patched: *gated
      warned: ["Pod x needs 2 GPUs … 8 are used"]
    a generated name is given by its prefix:
      state: [*other]
      new: {owner: null, metadata: {generateName: worker-}}
      denied: ["Pod worker-* needs 2 GPUs"]
    other tenants are only a sum:
      state:
        - {is: quota ops/all, spec: {selector: {}, gpuCount: 9}}
        - {is: deployment rival/secret-plan, spec: {template: *t2}}
      new: {owner: null}
      denied: ["ops/all is 9; 8 are used). Largest here: Deployment web (6). Other namespaces use 2."]
    through Knative to a service:
      state:
        - {is: isvc chat, uid: true, spec: {predictor: *two}}
        - {is: knative chat, uid: true, owner: isvc chat}
        - {is: revision chat-1, uid: true, owner: knative chat}
        - {is: deployment chat-1, uid: true, owner: revision chat-1, spec: {template: *t2}}
      new: {owner: deployment chat-1}
    through a leader without GPUs:
      state:
        - {is: lws group, uid: true, spec: {leaderWorkerTemplate: {size: 2, leaderTemplate: {spec: {}}, workerTemplate: *t2}}}
        - {is: stateful-set group, uid: true, owner: lws group}
        - {is: pod group-0, uid: true, owner: stateful-set group, labels: {statefulset.kubernetes.io/pod-name: group-0, leaderworkerset.sigs.k8s.io/name: group}}
        - {is: stateful-set group-0, uid: true, owner: pod group-0, spec: {template: *t2}}
      new: {owner: stateful-set group-0}
    a link is never denied: {new: {is: replica-set, owner: deployment web, spec: {replicas: 99, template: *t2}}, charge: [0, 0]}
    a service is a root whoever owns it:
      new: {is: llm, spec: {replicas: 2, template: *two}}
      denied: ["x needs 4 GPUs … 6 are used"]
    disowning a link is growth beyond its Pods:
      old: &link {is: replica-set web-1, owner: deployment web, spec: {replicas: 3, template: *t2}}
      new: {<<: *link, owner: null}
      denied: ["ReplicaSet web-1 needs 6 GPUs … 6 are used"]
    unless its owner is being deleted:
      state: [{is: deployment web, uid: true, metadata: {deletionTimestamp: "2099-01-01T00:00:00Z"}, spec: {replicas: 3, template: *t2}}]
      old: *link
      new: {<<: *link, owner: null}
    its own Pods are not counted twice:
      state: [{is: deployment web, spec: {replicas: 0, template: *t2}}]
      old: *link
      new: {<<: *link, owner: null}
    minPriority stops no rollout:
      state: [*c, &high {is: quota, spec: {namespaceRef: team, gpuCount: 99, minPriority: high}}, {is: replica-set web-2, uid: true, owner: deployment web, spec: {template: *t2}}]
      new: {owner: replica-set web-2}
    but a Pod that replaces none: {state: [*c, *high], denied: ["Deployment web has priority normal"]}
    a priority that is mistyped:
      state: [{is: quota, spec: {namespaceRef: team, gpuCount: 99, minPriority: low}}]
      new: {owner: null, labels: {admitd.dev/priority: bacth}}
      denied: ["use one of … batch"]
    but a root past twice what it declares:
      state: [*high]
      new: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 9}}}]}}
      denied: ["Deployment web has priority normal"]
    a template can give the priority:
      state: [*high]
      new: {is: job, owner: null, spec: {template: {metadata: {labels: {admitd.dev/priority: high}}, spec: *two}}}
    a budget stops no replacement: {state: [&broke {is: quota, spec: {namespaceRef: team, gpuCount: 99, costBudgetRef: gone}}]}
    but a bare Pod: {state: [*broke], new: {owner: null}, denied: ["Pod x needs more, but TokenBudget team/gone"]}
    a Pod of unknown size cannot hide behind a root:
      state: [{is: quota, spec: {namespaceRef: team, gpuCount: 99, vramBytes: 1024}}, {is: job empty, uid: true, spec: {parallelism: 0, template: *t2}}]
      new: {owner: job empty}
      denied: ["Job empty needs 2 GPUs of unknown size"]
    Kueue answers for the Pods of its roots:
      config: {policies: {gpu-quota: {deferToKueue: true}}}
      state: [*other, {is: job queued, uid: true, labels: {kueue.x-k8s.io/queue-name: q}, spec: {template: *t2}}]
      new: {owner: job queued}
    a share cannot change:
      old: {}
      new: {annotations: {gpu-fraction: "0.5"}}
      denied: ["metadata.annotations.gpu-fraction: a Pod's share of GPUs is counted when it is created"]
    any other update passes: {state: [*c, *other], old: {}, new: {owner: null}}
    kube-system is not guarded:
      state: [{is: quota, spec: {selector: {}, gpuCount: 0}}]
      new: {is: notebook kube-system/x, owner: null, spec: {template: *t2}}

scale:
  state: [{is: quota, spec: {namespaceRef: team, gpuCount: 9}}, {is: deployment, spec: {replicas: 1, template: *t2}}]
  base: {is: deployment}
  cases:
    past the cap:
      request: &scale {subResource: scale}
      old: &one {spec: {replicas: 1}}
      new: &nine {spec: {replicas: 9}}
      denied: ["spec.replicas: exceeded quota: Deployment x needs 18 GPUs"]
    without GPUs: {state: [{is: deployment, spec: {template: {spec: {}}}}], request: *scale, old: *one, new: *nine}
    of a link: {state: [{is: deployment, owner: isvc chat, spec: {template: *t2}}], request: *scale, old: *one, new: *nine}
    only the workers of a PyTorchJob:
      state: [{is: pytorch, spec: {pytorchReplicaSpecs: {Master: {template: *t2}, Worker: {template: *t2}}}}]
      request: *scale
      old: {is: pytorch, <<: *one}
      new: {is: pytorch, <<: *nine}
      denied: ["PyTorchJob x needs 20 GPUs"]
    an autoscaler gets what fits:
      request: &hpa {subResource: scale, userInfo: {username: "system:kube-controller-manager"}}
      old: *one
      new: *nine
      patched: {spec: {replicas: 4}}
      warned: ["the autoscaler gets 4 of 9 replicas: exceeded quota"]
    but never less than it had:
      state: [{is: quota, spec: {namespaceRef: team, gpuCount: 0}}]
      request: *hpa
      old: *one
      new: *nine
      patched: *one
      warned: [the autoscaler gets 1 of 9 replicas]
    and all of it under an exception:
      config: {exceptions: [{policy: gpu-quota, namespaces: [team], reason: launch}]}
      request: *hpa
      old: *one
      new: *nine
      warned: ["needs 18 GPUs … (excepted: launch)"]

warnings about room:
  state: [{is: quota, spec: {namespaceRef: team, gpuCount: 20}}]
  base: {is: deployment, spec: {replicas: 3, template: *t2}}
  cases:
    a tenth is left: {new: {spec: {replicas: 9}}}
    less: {new: {spec: {replicas: 10}}, warned: ["spec: this leaves 0 of the 20 GPUs of GPUQuota team/x free"]}
    a dry run: {request: {dryRun: true}, warned: ["this leaves 14 of the 20 GPUs"]}
    for a model service too: {request: {dryRun: true}, new: {is: llm, spec: {template: *two}}, warned: [leaves 14 of the 20]}
    a rollout without room:
      state: &six [{is: job other, spec: {parallelism: 7, template: *t2}}]
      old: {}
      new: &changed {spec: {template: {metadata: {labels: {v: "2"}}}}}
      warned: ["spec.strategy: the rollout will wait, as it needs 8 GPUs at once, for which GPUQuota team/x has no room"]
    with room: {old: {}, new: *changed}
    one that also scales up: {state: *six, old: {spec: {replicas: 2}}, new: *changed, warned: ["it needs 8 GPUs at once", "this leaves 0"]}
    one from large Pods to small ones:
      state: *six
      old: {}
      new: {spec: {replicas: 6, template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}}}
      warned: ["it needs 11 GPUs at once"]
    with four replicas, one may go: {state: [{is: job other, spec: {parallelism: 6, template: *t2}}], old: {spec: {replicas: 4}}, new: {spec: {replicas: 4, template: {metadata: {labels: {v: "2"}}}}}}
    recreated: {state: &full [{is: job other, spec: {parallelism: 9, template: *t2}}], old: {}, new: {spec: {strategy: {type: Recreate}, template: {metadata: {labels: {v: "2"}}}}}}
    no change to the template: {state: *full, old: {}, new: {spec: {replicas: 2}}}
    a KServe component:
      state: *full
      old: {is: isvc, spec: {predictor: *two}}
      new: {is: isvc, spec: {predictor: {<<: *two, serviceAccountName: other}}}
      warned: ["spec.predictor.deploymentStrategy: the rollout will wait"]
    an LLMInferenceService:
      state: *full
      old: {is: llm, spec: {template: *two, model: {uri: a}}}
      new: {is: llm, spec: {template: *two, model: {uri: b}}}
      warned: ["spec.rolloutStrategy: the rollout will wait"]
    that may take a Pod down:
      state: *full
      old: {is: llm, spec: {template: *two, model: {uri: a}}}
      new: {is: llm, spec: {template: *two, model: {uri: b}, rolloutStrategy: {maxUnavailable: 100%}}}

visible devices:
  state: [{is: quota, spec: {namespaceRef: team, gpuCount: 99}}]
  base: {is: pod, spec: {containers: [{env: [{name: A}, &visible {name: NVIDIA_VISIBLE_DEVICES, value: all}]}]}}
  cases:
    in a Pod: {denied: ["spec.containers[0].env[1]: NVIDIA_VISIBLE_DEVICES would give this container GPUs"]}
    in a Pod of any owner: {new: {owner: job sweep}, denied: ["spec.containers[0].env[1]"]}
    in a root:
      new: &sly {is: job, spec: {template: {spec: {initContainers: [{env: [{name: NVIDIA_VISIBLE_DEVICES, valueFrom: {}}]}]}}}}
      denied: ["spec.template.spec.initContainers[0].env[0]"]
    in one that had it: {old: *sly, new: {<<: *sly, labels: {a: b}}}
    in a link: {new: {<<: *sly, owner: job-set all}}
    none: {new: {spec: {containers: [{env: [{name: NVIDIA_VISIBLE_DEVICES, value: none}]}]}}}
    of two values the last counts: {new: {spec: {containers: [{env: [*visible, {name: NVIDIA_VISIBLE_DEVICES, value: none}]}]}}}
    by the annotation of NVIDIA's NRI plugin:
      new: {annotations: {nvidia.cdi.k8s.io/pod: nvidia.com/gpu=all}, spec: {containers: []}}
      denied: ["the annotation would give this Pod GPUs"]
    in a debug container:
      request: {subResource: ephemeralcontainers}
      old: {spec: {containers: []}}
      new: {spec: {containers: [], ephemeralContainers: [{env: [*visible]}]}}
      denied: ["spec.ephemeralContainers[0].env[0]"]
    beside a GPU it is removed:
      new: {spec: &beside {containers: [{env: [*visible], resources: &oneGpu {limits: {nvidia.com/gpu: 1}}}]}}
      warned: ["spec.containers[0].env[0]: NVIDIA_VISIBLE_DEVICES is removed"]
      patched: {spec: {containers: [{env: [], resources: *oneGpu}]}}
    of which a workload is warned: {new: {is: job, spec: {containers: null, template: {spec: *beside}}}, warned: [will be removed from the Pods]}
    beside a claim for GPUs:
      state: [&quad {is: claim-template quad, spec: {spec: {devices: {requests: [{exactly: {deviceClassName: gpu.nvidia.com, count: 4}}]}}}}]
      new: {spec: {<<: &fromQuad {resourceClaims: [{name: gpu, resourceClaimTemplateName: quad}]}, containers: [&claiming {env: [*visible], resources: {claims: [{name: gpu}]}}]}}
      warned: [is removed]
      patched: {spec: {containers: [{env: [], resources: {claims: [{name: gpu}]}}]}}
    beside a claim for something else: {new: {spec: {<<: *fromQuad, containers: [*claiming]}}, denied: ["would give this container GPUs"]}
    set by KAI:
      new: {annotations: {gpu-fraction: "0.5"}, spec: {schedulerName: kai-scheduler, containers: [&byKai {env: [{name: NVIDIA_VISIBLE_DEVICES, valueFrom: {}}]}]}}
    but not in a second container:
      new: {annotations: {gpu-fraction: "0.5"}, spec: {schedulerName: kai-scheduler, containers: [*byKai, *byKai]}}
      denied: ["spec.containers[1].env[0]"]
    where no quota covers: {new: {is: pod elsewhere/x}}
    turned off: {config: {policies: {gpu-quota: {denyVisibleDevices: false}}}}
    in a launcher of llm-d, with the exception to paste:
      new: &launcher {labels: {dual-pods.llm-d.ai/launcher-config-name: small}}
      request: &controller {userInfo: {username: "system:serviceaccount:team:a-fma-controllers"}}
      denied:
        - >-
          {policy: gpu-quota, namespaces: ["team"], users: ["system:serviceaccount:team:a-fma-controllers"],
          objectSelector: {matchExpressions: [{key: dual-pods.llm-d.ai/launcher-config-name, operator: Exists}]}, reason: llm-d launchers}
    in a launcher, once that is pasted:
      config: &pasted
        exceptions:
          - {policy: gpu-quota, namespaces: ["team"], users: ["system:serviceaccount:team:a-fma-controllers"],
             objectSelector: {matchExpressions: [{key: dual-pods.llm-d.ai/launcher-config-name, operator: Exists}]}, reason: llm-d launchers}
      new: *launcher
      request: *controller
      warned: ["excepted: llm-d launchers"]
    in a tenant's Pod with the launchers' label: {config: *pasted, new: *launcher, denied: ["would give this container GPUs"]}

with no setting:
  state: [{is: quota, spec: {namespaceRef: team, gpuCount: 2}}]
  base: {is: pod}
  cases:
    a Pod: {new: {spec: &eight {containers: [{resources: {limits: {nvidia.com/gpu: 8}}}]}}, denied: ["needs 8 GPUs … gpuCount"]}
    a Deployment: {new: {is: deployment, spec: {template: {spec: *eight}}}, denied: ["needs 8 GPUs … gpuCount"]}
    a Job: {new: {is: job, spec: {template: {spec: *eight}}}, denied: ["needs 8 GPUs … gpuCount"]}

a shorter list of kinds charges each of them alike:
  config: {policies: {gpu-quota: {workloads: [deployments.apps]}}}
  state: [{is: quota, spec: {namespaceRef: team, gpuCount: 2}}, *quad]
  base: {is: deployment, spec: {replicas: 3}}
  cases:
    partitions: {new: {spec: {template: {spec: {containers: [{resources: {limits: {amd.com/cpx_nps4: 1}}}]}}}}, denied: [needs 3 GPUs]}
    shares: {new: {spec: {template: {metadata: {annotations: {gpu-fraction: "0.5"}}, spec: {}}}}, denied: [needs 3 GPUs]}
    claim templates: {new: {spec: {template: {spec: *fromQuad}}}, denied: [needs 12 GPUs]}
