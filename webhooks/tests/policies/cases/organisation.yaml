which models a request may be:
  config: &fleet
    policies:
      gpu-quota:
        vramPerDeviceGiB: 16
        models:
          h100: {nodeLabels: &h100 {product: h100, generation: "9"}, memory: 80Gi}
          l4: {nodeLabels: &l4 {product: l4, generation: "8"}, memory: 24Gi}
          slice: {resource: nvidia.com/mig-1g.10gb}
          wafer: {resource: acme.io/wafer, memory: 40Gi}
          h200: {deviceClass: h200.example.com, memory: 141Gi}
  base: {is: pod}
  cases:
    unpinned is the largest: {new: {spec: &two {containers: [{resources: {limits: {nvidia.com/gpu: 2}}}]}}, charge: [2, 160]}
    pinned by a selector: {new: {spec: &onL4 {<<: *two, nodeSelector: {product: l4}}}, charge: [2, 48]}
    by a key that no model lists: {new: {spec: {<<: *two, nodeSelector: {zone: east}}}, charge: [2, 160]}
    to no model: {new: {spec: {<<: *two, nodeSelector: {product: t4}}}, charge: [2, 32]}
    by NotIn:
      new: {spec: {<<: *two, affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: product, operator: NotIn, values: [h100]}]}]}}}}}
      charge: [2, 48]
    by Lt:
      new: {spec: {<<: *two, affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: generation, operator: Lt, values: ["9"]}]}]}}}}}
      charge: [2, 48]
    a term on fields rules nothing out:
      new: {spec: {<<: *two, affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [a]}]}]}}}}}
      charge: [2, 160]
    a model's resource is a GPU: {new: {spec: {containers: [{resources: {limits: {acme.io/wafer: 2}}}]}}, charge: [2, 80]}
    a part is of the largest candidate: {new: {annotations: {gpu-fraction: "0.5"}}, charge: [1, 40]}
    a part of a pinned one: {new: {annotations: {gpu-fraction: "0.5"}, spec: {nodeSelector: *l4}}, charge: [1, 12]}
    a claim by its class:
      new: {is: claim, spec: {devices: {requests: [{firstAvailable: [{deviceClassName: h200.example.com}, {deviceClassName: gpu.nvidia.com, count: 2}]}]}}}
      charge: [2, 160]
    a template by its Pod's placement:
      state: [{is: claim-template one, spec: {spec: {devices: {requests: [{exactly: {deviceClassName: gpu.nvidia.com}}]}}}}]
      new: {spec: {nodeSelector: *l4, resourceClaims: [{resourceClaimTemplateName: one}]}}
      charge: [1, 24]
    a runtime's selector:
      state: [&runtime {is: runtime r, spec: {nodeSelector: *l4, containers: [{name: kserve-container, resources: {limits: {nvidia.com/gpu: 1}}}]}}]
      new: {is: isvc, spec: {predictor: {model: {runtime: r}}}}
      charge: [1, 24]
    under the predictor's own: {state: [*runtime], new: {is: isvc, spec: {predictor: {nodeSelector: *h100, model: {runtime: r}}}}, charge: [1, 80]}
    workers that are not pinned with their head:
      state: [*runtime]
      new: {is: isvc, spec: {predictor: {model: {runtime: r}, workerSpec: {pipelineParallelSize: 2}}}}
      charge: [2, 160]
    a config's selector:
      state: [{is: llm-config small, spec: {template: {nodeSelector: *l4}}}]
      new: {is: llm, spec: {baseRefs: [{name: small}], template: *two}}
      charge: [2, 48]
    an LLMKube service of another vendor:
      state: [{is: model m, spec: {hardware: {gpu: {count: 1, vendor: amd}}}}]
      new: {is: service, spec: {modelRef: m}}
      charge: [1, 16]

limits by model:
  config: *fleet
  state: [&noH100 {is: cluster-quota cap, spec: {namespaces: [team], limits: {models: {h100: 0, slice: 20}}}}]
  base: {is: pod}
  cases:
    the denial offers a selector:
      new: {spec: *two}
      denied: ['Pod x needs 2 GPUs that may be h100 … limits.models.h100 of ClusterGPUQuota cap is 0 … It would fit on l4 with nodeSelector: {"generation":"8","product":"l4"}']
    and that fits: {new: {spec: {<<: *two, nodeSelector: *l4}}}
    a share is no way around:
      new: {spec: {containers: [{resources: {limits: {volcano.sh/vgpu-number: 1}}}]}}
      denied: ["needs 1 GPU that may be h100"]
    LLMKube's slices:
      new: {is: service, spec: {replicas: 21, resources: {gpu: 1, gpuSharing: {mode: partitioned, profile: 1g.10gb}}}}
      denied: ["x needs 21 slice GPUs … It would fit with replicas: 20."]
    a model that the config has lost stops growth:
      config: {}
      new: {spec: *two}
      denied: ['ClusterGPUQuota cap limits the model "h100", "slice", which the config does not have']

what would fit:
  config: *fleet
  state: [{is: cluster-quota cap, spec: {namespaces: [team], limits: {gpus: 9, memory: 1Ti}, contact: "#gpus"}}]
  base: {is: isvc}
  cases:
    fewer replicas:
      old: {spec: {predictor: {<<: *onL4, maxReplicas: 4}}}
      new: {spec: {predictor: {<<: *onL4, maxReplicas: 5}}}
      denied: ["(2 GPUs × maxReplicas 5) … It would fit with maxReplicas: 4. Ask #gpus."]
    not fewer than minReplicas:
      new: {spec: {predictor: {<<: *onL4, minReplicas: 5, maxReplicas: 6}}}
      denied: ["(2 GPUs × maxReplicas 6) … 0 are used). Ask"]
    what every quota has room for:
      state: [{is: quota, spec: {namespaceRef: team, gpuCount: 5}}]
      new: {is: job, spec: {parallelism: 5, template: {spec: *onL4}}}
      denied: ["ClusterGPUQuota cap is 9 … with parallelism: 2", "GPUQuota team/x is 5 … with parallelism: 2"]
    sizes in GiB:
      state: [{is: quota, spec: {namespaceRef: team, gpuCount: 9, vramBytes: 107374182400}}]
      new: {spec: {predictor: *two}}
      denied: ["needs 160 GiB of VRAM, and 100 GiB are free … It would fit on l4"]

the tree:
  config: *fleet
  state:
    - {is: cluster-quota company, spec: {limits: {gpus: 10}}}
    - {is: cluster-quota unit, spec: {parent: company}}
    - {is: cluster-quota ours, spec: {parent: unit, namespaces: [team]}}
  base: {is: deployment, spec: {replicas: 3, template: {spec: *onL4}}}
  cases:
    a guarantee is held in every ancestor:
      state: [&theirs {is: cluster-quota theirs, spec: {parent: unit, guaranteed: {gpus: 5}}}]
      denied: ["needs 6 GPUs … 5 are free (limits.gpus of ClusterGPUQuota company is 10; 0 are used, 5 guaranteed to others). It would fit with replicas: 2"]
    a Pod is held to it too:
      state: [*theirs, {is: deployment web, uid: true, spec: {replicas: 3, template: {spec: *onL4}}}, {is: pod a, spec: *two}, {is: pod b, spec: *two}]
      new: {is: pod, owner: deployment web, spec: *onL4}
      patched: {spec: {schedulingGates: [{name: admitd.dev/quota}]}}
      warned: ["this Pod of Deployment web needs 2 GPUs … 4 are held by live Pods, 5 guaranteed to others"]
    an autoscaler gets what is not guaranteed:
      state: [*theirs, {is: deployment, spec: {replicas: 1, template: {spec: *onL4}}}]
      request: {subResource: scale, userInfo: {username: "system:kube-controller-manager"}}
      old: {spec: {replicas: 1}}
      patched: {spec: {replicas: 2}}
      warned: [the autoscaler gets 2 of 3 replicas]
    a namespace of two siblings is held twice:
      state: [{is: cluster-quota twin, spec: {parent: unit, namespaces: [te*]}}]
      denied: ["ClusterGPUQuota company is 10"]
    an unreadable ancestor denies, even in warn mode:
      state: [{is: cluster-quota unreadable, spec: {mode: warn, limits: {gpus: many}}}, {is: cluster-quota company, spec: {parent: unreadable}}]
      denied: ["ClusterGPUQuota unreadable is unreadable at spec.limits.gpus"]
    a floor:
      state: [{is: cluster-quota unit, spec: {parent: company, minPriority: high}}]
      denied: ["minPriority of ClusterGPUQuota unit is high"]
    a rollout is warned of without surge:
      state: [{is: cluster-quota company, spec: {limits: {gpus: 6}}}, {is: deployment, spec: {replicas: 3, template: {spec: *onL4}}}]
      old: {}
      new: &next {spec: {template: {metadata: {labels: {version: "2"}}}}}
      warned: ["the rollout will wait, as it needs 8 GPUs at once, for which ClusterGPUQuota company has no room"]
    and not with it:
      state: [{is: cluster-quota company, spec: {limits: {gpus: 6}, surge: {gpus: 2}}}, {is: deployment, spec: {replicas: 3, template: {spec: *onL4}}}]
      old: {}
      new: *next

defaults and trials:
  config: *fleet
  state: [{is: cluster-quota fallback, spec: {default: true, limits: {gpus: 3}}}]
  base: {is: pod, spec: *two}
  cases:
    each namespace has its own: {state: [{is: pod other/a, spec: *two}]}
    and no more: {state: [{is: pod a, spec: *two}], denied: ["limits.gpus of ClusterGPUQuota fallback is 3; 2 are used"]}
    narrowed to other namespaces:
      state: [{is: pod a, spec: *two}, {is: cluster-quota fallback, spec: {default: true, namespaces: [dev-*], limits: {gpus: 3}}}]
    an administrator's limit takes its place:
      state: [{is: pod a, spec: *two}, {is: cluster-quota own, spec: {namespaces: [team], limits: {gpus: 4}}}]
      warned: [leaves 0]
    a tenant's own quota does not:
      state: [{is: pod a, spec: *two}, {is: quota, spec: {namespaceRef: team, gpuCount: 99}}]
      denied: [ClusterGPUQuota fallback is 3]
    nor does one without a limit:
      state: [{is: pod a, spec: *two}, {is: cluster-quota own, spec: {namespaces: [team]}}]
      denied: [ClusterGPUQuota fallback is 3]
    nor a trial:
      state: [{is: pod a, spec: *two}, {is: cluster-quota trial, spec: {namespaces: [team], mode: warn, limits: {gpus: 9}}}]
      denied: [ClusterGPUQuota fallback is 3]
    a trial warns:
      state: [&trial {is: cluster-quota trial, spec: {namespaces: [team], mode: warn, limits: {gpus: 1}}}]
      warned: ["spec: in warn mode: exceeded quota: Pod x needs 2 GPUs, and 1 is free (limits.gpus of ClusterGPUQuota trial is 1"]
    also of visible devices:
      state: [*trial, {is: cluster-quota fallback, spec: {default: true, namespaces: [dev-*]}}]
      new: {spec: {containers: [{env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]}]}}
      warned: ["would give this container GPUs that no quota counts"]
a ClusterGPUQuota's spec:
  config: *fleet
  state:
    - {is: cluster-quota unit, spec: {limits: {gpus: 10}}}
    - {is: cluster-quota sibling, spec: {parent: unit, namespaces: [shared], guaranteed: {gpus: 6}}}
  base: {is: cluster-quota}
  cases:
    every fault at once:
      new: {spec: {namespaces: ["a*b"], limits: {memory: 80GB, models: {h10: 1}}, surge: {gpus: -1}, raises: [{memory: 1Gi, until: Friday}]}}
      denied:
        - 'spec.limits.memory: "80GB" is no quantity'
        - "spec.surge.gpus: -1 is negative"
        - "spec.namespaces[0]: … is neither a namespace's name nor a prefix"
        - "spec.raises[0].until: … write it like 2027-01-08T00:00:00Z"
        - "spec.raises[0].reason: it is missing"
        - 'spec.limits.models.h10: the config has no model "h10"; did you mean "h100"?'
    its own parent: {new: {spec: {parent: x}}, denied: ["spec.parent: that makes a cycle, x → x"]}
    too deep:
      state:
        - {is: cluster-quota l3, spec: {parent: sibling}}
        - {is: cluster-quota l4, spec: {parent: l3}}
        - {is: cluster-quota l5, spec: {parent: l4}}
        - {is: cluster-quota l6, spec: {parent: l5}}
        - {is: cluster-quota l7, spec: {parent: l6}}
        - {is: cluster-quota l9, spec: {parent: x}}
      new: {spec: {parent: l7}}
      denied: ["spec.parent: that makes the tree over 8 deep"]
    a limit below the children's guarantees:
      old: {is: cluster-quota unit, spec: {limits: {gpus: 10}}}
      new: {is: cluster-quota unit, spec: {limits: {gpus: 5}}}
      denied: ["spec.limits.gpus: 5 is less than the 6 that its children are guaranteed"]
    a guarantee that is lowered, but not enough:
      state: [{is: cluster-quota, spec: &nine {parent: unit, guaranteed: {gpus: 9}}}]
      old: {spec: *nine}
      new: {spec: {parent: unit, guaranteed: {gpus: 8}}}
    a guarantee two levels down:
      state: [&middle {is: cluster-quota middle, spec: {parent: unit}}]
      new: {spec: {parent: middle, guaranteed: {gpus: 5}}}
      denied: ["spec.guaranteed.gpus: with this, 11 is guaranteed to the children of unit, whose limits.gpus is 10"]
      warned: [unit has no room]
    one that fits there: {state: [*middle], new: {spec: {parent: middle, guaranteed: {gpus: 4}}}}
    one inside that of its parent:
      new: {spec: {parent: sibling, guaranteed: {gpus: 6}}}
    a branch that brings its guarantees along:
      state: [{is: cluster-quota leaf, spec: {parent: x, guaranteed: {gpus: 5}}}]
      old: {}
      new: {spec: {parent: unit}}
      denied: ["11 is guaranteed to the children of unit"]
    a guarantee that another measure can take:
      new: {spec: {parent: unit, guaranteed: {models: {h100: 2}}}}
      warned: ["spec.guaranteed: others can fill limits.gpus of unit"]
    a guarantee under a full parent:
      state: [{is: deployment shared/web, spec: {replicas: 5, template: {spec: *two}}}]
      new: {spec: {parent: unit, guaranteed: {gpus: 4}}}
      warned: ["spec.guaranteed.gpus: unit has no room for it now"]
    slips:
      new:
        spec:
          limits: {memory: 640}
          raises: [{memory: 1Gi, until: "2020-01-01T00:00:00Z", reason: r}, {gpus: 1, until: "2099-01-01T00:00:00Z", reason: r}]
      warned: ["spec.limits.memory: that is 640 bytes", "spec.raises[0]: it has ended", "spec.raises[1]: it adds nothing"]
    a default with a parent:
      new: {spec: {default: true, parent: unit}}
      denied: ["spec.parent: a default quota applies to each namespace on its own"]
    a sibling's namespace:
      new: {spec: {parent: unit, namespaces: [shared]}}
      warned: ["its sibling sibling covers the namespace shared too"]
    a default over the GPU operator:
      state: [{is: namespace gpu-operator}]
      new: {spec: {default: true}}
      warned: ["it covers the namespace gpu-operator, whose Pods it may deny"]

a monthly budget:
  config: &priced {policies: {gpu-quota: {models: {h100: {nodeLabels: *h100, hourlyCost: 3}}}}}
  state:
    - &web {is: deployment web, uid: true, spec: {replicas: 2, template: &webPod {spec: *two}}}
    - {is: replica-set web-1, uid: true, owner: deployment web, spec: {replicas: 2, template: *webPod}}
    - {is: pod web-1-a, owner: replica-set web-1, spec: *two}
  base: {is: pod, spec: *two}
  cases:
    under four fifths says nothing:
      state: [{is: cluster-quota cap, spec: &budget {namespaces: [team], budget: {gpuHours: 100, cost: 250.5}}, status: {spent: {month: 2027-01, gpuHours: 79.9, cost: 200}}}]
    from there growth is warned:
      state: [{is: cluster-quota cap, spec: *budget, status: {spent: {month: 2027-01, gpuHours: 80}}}]
      warned: ["budget.gpuHours of ClusterGPUQuota cap is 100, and 80.00 is spent in 2027-01; once all is, nothing can grow until 2027-02-01"]
    either number stops it:
      state: [&spent {is: cluster-quota cap, spec: *budget, status: {spent: {month: 2027-01, gpuHours: 83.5, cost: 250.5}}}]
      denied: ["Pod x needs 2 GPUs, up from 0, but budget.cost of ClusterGPUQuota cap is 250.5, and 250.50 is spent in 2027-01; wait until 2027-02-01"]
    a replacement passes: {state: [*spent], new: {owner: replica-set web-1}}
    so does the Pod of a rollout:
      state: [*spent, &second {is: pod web-1-b, owner: replica-set web-1, spec: *two}, {is: replica-set web-2, uid: true, owner: deployment web, spec: {template: *webPod}}]
      new: {owner: replica-set web-2}
    but none that only names the owner:
      state: [*spent, *second]
      new: {owner: replica-set web-1}
      denied: ["Deployment web needs 6 GPUs, up from 4, but budget.cost"]
    or another Pod as its owner:
      state: [*spent, {<<: *second, uid: true}]
      new: {owner: pod web-1-b}
      denied: ["Deployment web needs 6 GPUs, up from 4, but budget.cost"]
    or that replaces a Pod which was relabelled away:
      state: [*spent, {is: pod web-1-b, spec: *two}]
      new: {owner: replica-set web-1}
      denied: ["Deployment web needs more GPUs beside the Pods that were taken away from it, but budget.cost"]
    so does a move to a smaller model:
      config: *fleet
      state: [*spent]
      old: &onH100 {is: deployment api, spec: {replicas: 1, template: {spec: {<<: *two, nodeSelector: *h100}}}}
      new: &onL4 {is: deployment api, spec: {replicas: 1, template: {spec: {<<: *two, nodeSelector: *l4}}}}
    but none to a larger:
      {config: *fleet, state: [*spent], old: *onL4, new: *onH100, denied: ["Deployment api needs larger GPUs, but budget.cost"]}
    a parent's binds its children:
      state: [{<<: *spent, spec: {budget: {cost: 1}}}, {is: cluster-quota child, spec: {parent: cap, namespaces: [team]}}]
      denied: [budget.cost of ClusterGPUQuota cap is 1]
    in warn mode: {state: [{<<: *spent, spec: {<<: *budget, mode: warn}}], warned: ["in warn mode: Pod x needs … budget.cost"]}
    last month's use is past:
      state: [{is: cluster-quota cap, spec: *budget, status: {spent: {month: 2026-12, gpuHours: 500}}}]
    a budget of nothing is spent: {state: [{is: cluster-quota cap, spec: {namespaces: [team], budget: {gpuHours: 0}}}], denied: [budget.gpuHours]}

a budget as it is written:
  config: *priced
  base: {is: cluster-quota cap}
  cases:
    in both: {new: {spec: *budget}}
    negative: {new: {spec: {budget: {cost: -1}}}, denied: ["spec.budget.cost: -1 is negative"]}
    in money with no price: {config: *fleet, new: {spec: *budget}, warned: ["spec.budget: it never runs out: no model has a price"]}
    with no meter: {config: {policies: {gpu-quota: {workloads: [jobs.batch]}}}, new: {spec: *budget}, warned: ["it never runs out: Pods are not counted", "so they can pass this quota"]}
