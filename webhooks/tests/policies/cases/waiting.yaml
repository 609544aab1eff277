a controller's Pod waits:
  state:
    - {is: cluster-quota cap, spec: {namespaces: [team], limits: {gpus: 4}}}
    - {is: deployment web, uid: true, spec: {replicas: 2, template: &t2 {spec: &two {containers: [{resources: {limits: {nvidia.com/gpu: 2}}}]}}}}
    - {is: replica-set web-1, uid: true, owner: deployment web, spec: {replicas: 2, template: *t2}}
    - {is: pod a, owner: replica-set web-1, spec: *two}
    - {is: pod b, owner: replica-set web-1, spec: *two}
  base: {is: pod, owner: replica-set web-1, spec: *two}
  cases:
    behind a gate:
      patched: &gated {spec: {schedulingGates: [&ours {name: admitd.dev/quota}]}}
      warned: ["the Pod will wait for room: exceeded quota: Deployment web needs 6 GPUs with this Pod, and 4 are free for it"]
      charge: [0, 0]
    beside the gates that it has:
      new: {spec: {schedulingGates: [&theirs {name: acme.io/later}]}}
      patched: {spec: {schedulingGates: [*theirs, *ours]}}
      warned: [will wait]
    a bare Pod is denied: {new: {owner: null}, denied: ["exceeded quota: Pod x needs 2 GPUs, and 0 are free"]}
    unless it asks to wait: {new: {owner: null, <<: *gated}}
    so is one that names its Node: {new: {spec: {nodeName: a}}, denied: [exceeded quota]}
    and one that could never fit: {new: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 5}}}]}}, denied: ["needs 9 GPUs with this Pod"]}
    also beside a sibling's guarantee:
      state: [{is: cluster-quota sibling, spec: {parent: cap, guaranteed: {gpus: 3}}}]
      denied: [exceeded quota]
    and one that lacks more than room:
      state: [{is: cluster-quota cap, spec: {namespaces: [team], limits: {gpus: 4}, minPriority: high}}]
      denied: [exceeded quota, has priority normal]
    a quota on trial gates nothing:
      state: [{is: cluster-quota cap, spec: {namespaces: [team], limits: {gpus: 4}, mode: warn}}]
      warned: ["in warn mode: exceeded quota"]
    nor does one with an exception:
      config: {exceptions: [{policy: gpu-quota, namespaces: [team], reason: launch}]}
      warned: ["excepted: launch"]
    removing the gate needs room:
      state: [&stored {is: pod, owner: replica-set web-1, spec: {<<: *two, schedulingGates: [*ours]}}]
      old: *gated
      denied: ["Deployment web needs 6 GPUs with this Pod"]
    and with room it passes:
      state: [*stored, {is: pod b, owner: replica-set web-1, spec: *two, status: {phase: Failed}}]
      old: *gated
    removing anyone's last gate needs room to run:
      state: [{is: pod, owner: replica-set web-1, spec: {<<: *two, schedulingGates: [*theirs]}}]
      old: {spec: {schedulingGates: [*theirs]}}
      denied: ["this Pod of Deployment web needs 2 GPUs, and 0 are free … 4 are held by live Pods"]

room is kept for Pods that wait:
  state:
    - {is: cluster-quota pool, spec: {namespaces: [team, rival], limits: {gpus: 8}}}
    - {is: pod rival/holder, spec: {containers: [{resources: {limits: {nvidia.com/gpu: 5}}}]}}
  base: {is: pod, spec: *two}
  cases:
    from a later Pod:
      state: [&large {is: pod large, metadata: {creationTimestamp: "2027-01-01T00:00:00Z"}, spec: &fourGated {schedulingGates: [*ours], containers: [{resources: {limits: {nvidia.com/gpu: 4}}}]}}]
      denied: ["Pod x needs 2 GPUs, and 0 are free … 5 are used, 4 kept for Pods that wait"]
    which waits too if it has a controller:
      state: [*large]
      new: {owner: workflow steps}
      patched: *gated
      warned: [4 kept for Pods that wait]
    and cannot take its own gate off:
      state: [*large, {is: pod, spec: {<<: *two, schedulingGates: [*ours]}}]
      old: *gated
      denied: [4 kept for Pods that wait]
    not from one of a higher priority: {state: [*large], new: {labels: {admitd.dev/priority: high}}}
    nor from one that its workload declares:
      state: [*large, {is: job sweep, uid: true, spec: {template: *t2}}]
      new: {owner: job sweep}
    nor for a Pod that could never fit:
      state: [{is: pod huge, spec: {schedulingGates: [*ours], containers: [{resources: {limits: {nvidia.com/gpu: 9}}}]}}]
    nor for a neighbour's Pod that nothing declares: {state: [{is: pod rival/forged, spec: *fourGated}]}
    nor for one of a neighbour's rollout, which may never end:
      state:
        - {is: pod rival/holder, spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}
        - &api {is: deployment rival/api, metadata: {uid: deployment api}, spec: {template: &t4 {spec: &four {containers: [{resources: {limits: {nvidia.com/gpu: 4}}}]}}}}
        - {is: replica-set rival/api-1, metadata: {uid: replica-set api-1}, owner: deployment api, spec: {template: *t4}}
        - {is: replica-set rival/api-2, metadata: {uid: replica-set api-2}, owner: deployment api, spec: {template: *t4}}
        - {is: pod rival/old, owner: replica-set api-1, spec: *four}
        - {is: pod rival/new, owner: replica-set api-2, spec: *fourGated}
    nor from a rollout:
      state:
        - *large
        - {is: deployment web, uid: true, spec: {template: &t1 {spec: &one {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}}}
        - {is: replica-set web-1, uid: true, owner: deployment web, spec: {template: *t1}}
        - {is: replica-set web-2, uid: true, owner: deployment web, spec: {template: *t1}}
        - {is: pod old, owner: replica-set web-1, spec: *one}
      new: {owner: replica-set web-2, spec: *one}
    but for one that a neighbour declares:
      state:
        - *api
        - &declared {is: pod rival/new, owner: deployment api, metadata: {creationTimestamp: "2027-01-01T00:00:00Z"}, spec: *fourGated}
        - &sweep {is: job sweep, uid: true, spec: {template: *t2}}
      new: {owner: job sweep}
      patched: *gated
      warned: ["5 are held by live Pods, 4 kept for Pods that wait"]
    unless that waits for a quota of its own:
      state: [*api, *declared, *sweep, {is: cluster-quota theirs, spec: {namespaces: [rival], limits: {gpus: 5}}}]
      new: {owner: job sweep}

a CronJob:
  state: [{is: cluster-quota cap, spec: {namespaces: [team], limits: {gpus: 4}}}, {is: pod full, spec: *four}]
  base: {is: cron-job, spec: {jobTemplate: {spec: {template: *t4}}}}
  cases:
    needs no room now: {}
    but must fit some day:
      new: &twice {spec: {jobTemplate: {spec: {parallelism: 2}}}}
      denied: ["spec.jobTemplate: exceeded quota: each Job of CronJob x needs 8 GPUs, and could never start"]
    unless it is suspended: {new: {spec: {suspend: true, jobTemplate: {spec: {parallelism: 2}}}}}
    or was as large before: {old: *twice, new: {<<: *twice, labels: {a: b}}}

upgrades that need more Pods:
  state: [{is: cluster-quota cap, spec: {namespaces: [team], limits: {gpus: 6}}}]
  base: {is: ray-service}
  cases:
    a RayService starts a second cluster:
      old: &ray {spec: {rayClusterConfig: {workerGroupSpecs: [{replicas: 2, template: *t2}]}}}
      new: {spec: {rayClusterConfig: &next {rayVersion: "3", workerGroupSpecs: [{replicas: 2, template: *t2}]}}}
      warned: ["spec.upgradeStrategy: the rollout will wait, as it needs 8 GPUs at once"]
    unless it is told not to: {old: *ray, new: {spec: {upgradeStrategy: {type: None}, rayClusterConfig: *next}}}
    or only scales: {old: *ray, new: {spec: {rayClusterConfig: {workerGroupSpecs: [{replicas: 1, template: *t2}]}}}}
    a LeaderWorkerSet stops a group first:
      old: &groups {is: lws, spec: {leaderWorkerTemplate: {size: 2, workerTemplate: *t2}}}
      new: {is: lws, spec: {leaderWorkerTemplate: &nextGroup {size: 2, workerTemplate: &nextPod {metadata: {labels: {v: "2"}}, spec: *two}}}}
    unless none may be unavailable:
      old: *groups
      new: {is: lws, spec: {leaderWorkerTemplate: *nextGroup, rolloutStrategy: {rollingUpdateConfiguration: {maxSurge: 1, maxUnavailable: 0}}}}
      warned: ["spec.rolloutStrategy: the rollout will wait, as it needs 8 GPUs at once"]
    a blue-green Rollout:
      old: {is: rollout, spec: {replicas: 2, template: *t2}}
      new: {is: rollout, spec: {replicas: 2, template: *nextPod, strategy: {blueGreen: {activeService: web}}}}
      warned: ["it needs 8 GPUs at once … all new Pods start before the old ones stop"]

beside Kueue:
  config: {policies: {gpu-quota: {deferToKueue: true}}}
  state: [{is: cluster-quota cap, spec: {namespaces: [team], limits: {gpus: 4}}}]
  base: {is: deployment, spec: {replicas: 9, template: *t2}}
  cases:
    a Deployment in a queue holds nothing: {new: {labels: &queue {kueue.x-k8s.io/queue-name: q}}, charge: [0, 0]}
    nor does one whose Pods are: {new: {spec: {template: {metadata: {labels: *queue}}}}, charge: [0, 0]}
    nor a Pod behind its gate:
      new: {is: pod, labels: *queue, spec: {<<: *two, replicas: null, template: null, schedulingGates: [{name: kueue.x-k8s.io/admission}]}}
      charge: [0, 0]
    it manages no ReplicaSet: {new: {is: replica-set, labels: *queue}, denied: [ReplicaSet x needs 18 GPUs]}
    a Job in another cluster takes no room here:
      new: {is: job, spec: {parallelism: 9, managedBy: kueue.x-k8s.io/multikueue}}
      charge: [0, 0]

the words of a denial:
  config: {policies: {gpu-quota: {models: {h100: {nodeLabels: {product: h100}}, l4: {nodeLabels: {product: l4}}, mi300x: {resource: amd.com/gpu}}}}}
  state:
    - {is: cluster-quota pool, spec: {namespaces: [team, rival], limits: {models: {h100: 12}}, contact: "#gpus"}}
    - {is: pod on-amd, spec: &amd {containers: [{resources: {limits: {amd.com/gpu: 8}}}]}}
    - {is: pod rival/on-amd, spec: *amd}
    - {is: pod detector, spec: *four}
    - {is: pod rival/secret, spec: *two}
  base: {is: deployment, spec: {replicas: 4, template: *t2}}
  cases:
    have only what bears on the limit:
      denied:
        - >-
          spec: exceeded quota: Deployment x needs 8 GPUs that may be h100 (2 GPUs × replicas 4), and 6 are free
          (limits.models.h100 of ClusterGPUQuota pool is 12; 6 are used). It would fit with replicas: 3, or on l4 with
          nodeSelector: {"product":"l4"}. Largest here: Pod detector (4). Other namespaces use 2. Ask #gpus.
    and no advice that cannot be followed:
      new: {is: job, spec: {replicas: null, template: {spec: {nodeSelector: {product: h100}, containers: [{resources: {limits: {nvidia.com/gpu: 8}}}]}}}}
      denied: ["Job x needs 8 h100 GPUs, and 6 are free … 6 are used). Largest here"]
