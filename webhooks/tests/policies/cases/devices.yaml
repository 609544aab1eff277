claims at apply:
  state:
    - {is: quota, spec: {namespaceRef: team, gpuCount: 7}}
    - {is: claim-template quad, spec: {spec: &four {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com, count: 4}}]}}}}
    - {is: pod holder, uid: true, spec: &fromQuad {resourceClaims: [{name: gpu, resourceClaimTemplateName: quad}]}}
  base: {is: claim, spec: *four}
  cases:
    are workloads: {denied: ["ResourceClaim x needs 4 GPUs"]}
    whatever workload owns them: {new: {owner: deployment web}, denied: ["ResourceClaim x needs 4 GPUs"]}
    in a beta version:
      new: {apiVersion: resource.k8s.io/v1beta1, spec: {devices: {requests: [{deviceClassName: gpu.nvidia.com, count: 4}]}}}
      denied: ["ResourceClaim x needs 4 GPUs"]
    admin access takes nothing: {new: {spec: {devices: {requests: [{exactly: {deviceClassName: gpu.nvidia.com, adminAccess: true}}]}}}, charge: [0, 0]}
    all devices:
      new: {spec: {devices: {requests: [{exactly: {deviceClassName: gpu.nvidia.com, allocationMode: All}}]}}}
      denied: ["needs 32 GPUs … give a count"]
    a Pod's own adds nothing: {new: {owner: pod holder}, charge: [0, 0]}
    a site's own class of a GPU driver:
      state: [&large {is: device-class large, spec: {extendedResourceName: acme.io/large, selectors: [{cel: {expression: 'device.driver == "gpu.nvidia.com"'}}]}}]
      new: {spec: &ofLarge {devices: {requests: [{exactly: {deviceClassName: large, count: 4}}]}}}
      denied: ["ResourceClaim x needs 4 GPUs"]
    and its extended resource:
      state: [*large]
      new: {is: pod, spec: {devices: null, containers: [{resources: {limits: {acme.io/large: 4}}}]}}
      denied: ["Pod x needs 4 GPUs"]
    a class of another driver:
      state: [{is: device-class large, spec: {selectors: [{cel: {expression: 'device.driver == "nic.acme.io"'}}]}}]
      new: {spec: *ofLarge}
      charge: [0, 0]
    Gaudi: {new: {spec: {devices: {requests: [{exactly: {deviceClassName: gaudi.intel.com, count: 2}}]}}}, charge: [2, 0]}
    the Pods of a PodGroup share one: {new: {is: pod, spec: {<<: *fromQuad, devices: null, schedulingGroup: {podGroupName: gang}}}, charge: [0, 0]}
    a template that comes late raises its workloads:
      state: [{is: job sweep, spec: {template: {spec: {resourceClaims: [{name: gpu, resourceClaimTemplateName: late}]}}}}]
      new: {is: claim-template late, spec: {devices: null, spec: *four}}
      denied: ["Job sweep needs 4 GPUs"]
    one that is stored is counted once: {new: {is: claim-template quad, spec: {devices: null, spec: *four}}}

the scheduler's allocation:
  config: &fleet
    policies:
      gpu-quota:
        models:
          h100: {nodeLabels: {product: h100}, memory: 80Gi}
          l4: {nodeLabels: {product: l4}, memory: 24Gi}
  state:
    - &big {is: node big, labels: {product: h100, pool: training}, status: &ready {capacity: {nvidia.com/gpu: 8}, conditions: [{type: Ready, status: "True"}]}}
    - &small {is: node small, labels: {product: l4, pool: inference}, status: *ready}
    - {is: cluster-quota cap, spec: {namespaces: [team], limits: {gpus: 3, models: {h100: 0}}}}
    - {is: pod user, uid: true, spec: {resourceClaims: [{name: gpu, resourceClaimName: x}]}}
  base: {is: claim, owner: pod user, spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: unheard-of, count: 2}}]}}}
  cases:
    counts by its driver:
      request: &status {subResource: status}
      old: {}
      new:
        status: &onSmall
          reservedFor: &forUser [{resource: pods, name: user, uid: pod user}]
          allocation:
            devices: &twoDevices {results: [{request: gpu, driver: gpu.nvidia.com, device: gpu-0}, {request: gpu, driver: gpu.nvidia.com, device: gpu-1}]}
            nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [small]}]}]}
    is of its Node's model:
      request: *status
      old: {}
      new:
        status:
          reservedFor: *forUser
          allocation: {devices: *twoDevices, nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [big]}]}]}}
      denied: ["needs 2 … limits.models.h100 of ClusterGPUQuota cap is 0"]
    needs room, whoever owns the claim:
      state: [&first {is: claim first, owner: pod user, status: *onSmall}]
      request: *status
      old: {}
      new: {status: *onSmall}
      denied: ["limits.gpus of ClusterGPUQuota cap is 3"]
    a second Pod adds nothing:
      state: [{is: claim, owner: pod user, status: *onSmall}]
      request: *status
      old: {status: *onSmall}
      new: {status: {<<: *onSmall, reservedFor: [{resource: pods, name: user, uid: pod user}, {resource: pods, name: other, uid: other}]}}
    a network card takes none:
      state: [*first]
      request: *status
      old: {}
      new: {status: {allocation: {devices: {results: [{request: gpu, driver: nic.acme.io, device: a}, {request: gpu, driver: nic.acme.io, device: b}]}}}}
    that of a lost Pod is free:
      state: [*first, &lost {is: pod user, uid: true, metadata: {deletionTimestamp: "2001-01-01T00:00:00Z"}, spec: {nodeName: gone, resourceClaims: [{resourceClaimName: first}]}}]
      new: {is: pod, owner: null, spec: {devices: null, nodeSelector: {product: l4}, containers: [{resources: {limits: {nvidia.com/gpu: 2}}}]}}
    it keeps its finalizer:
      old: &protected {metadata: {finalizers: [resource.kubernetes.io/delete-protection]}, status: *onSmall}
      new: {status: *onSmall}
      denied: ["metadata.finalizers: the claim is allocated"]
    until its Pod no longer counts: {state: [*lost], old: *protected, new: {status: *onSmall}}
    it keeps its Pod as its owner:
      old: {owner: pod user, status: *onSmall}
      new: {owner: null, status: *onSmall}
      denied: ["metadata.ownerReferences: the claim is allocated"]
    without its finalizer it cannot be deleted: {request: {operation: DELETE}, new: {status: *onSmall}, denied: [the claim is allocated]}

the Nodes that exist:
  config: *fleet
  state: [*big, *small]
  base: {is: pod, spec: &two {containers: [{resources: {limits: {nvidia.com/gpu: 2}}}]}}
  cases:
    a bound Pod is of its Node's model: {new: {spec: {nodeName: small}}, charge: [2, 48]}
    whatever its selector says: {new: {spec: {nodeName: big, nodeSelector: {product: l4}}}, charge: [2, 160]}
    any label of the Nodes pins a model: {new: {spec: {nodeSelector: {pool: inference}}}, charge: [2, 48]}
    unless a Node of another has it too:
      state: [{is: node odd, labels: {product: h100, pool: inference}, status: *ready}]
      new: {spec: {nodeSelector: {pool: inference}}}
      charge: [2, 160]
    a slice is a part of its card:
      state: [&one {is: cluster-quota cap, spec: {namespaces: [team], limits: {models: {h100: 1}}}}]
      new: {spec: {containers: [{resources: {limits: {nvidia.com/mig-1g.10gb: 7}}}]}}
      warned: [leaves 0 of the 1 h100]
    and too many are more than one:
      state: [*one]
      new: {spec: {containers: [{resources: {limits: {nvidia.com/mig-3g.40gb: 3}}}]}}
      denied: [limits.models.h100 of ClusterGPUQuota cap is 1]
    a share needs a scheduler:
      state: [*one]
      new: {spec: {nodeName: small, containers: [{resources: {limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 1}}}]}}
      denied: ["spec.nodeName: a Pod that names its Node skips the scheduler"]
    also if the Pod poses as a stored one:
      state: [*one]
      new: {metadata: {resourceVersion: "+1"}, spec: {nodeName: small, containers: [{resources: {limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 1}}}]}}
      denied: [skips the scheduler]

a second, forced delete:
  state:
    - *big
    - {is: quota, spec: {namespaceRef: team, gpuCount: 8}}
    - &stopping {is: pod, metadata: {deletionTimestamp: "2027-01-16T08:00:00Z", deletionGracePeriodSeconds: 86400}, spec: {<<: *two, nodeName: big}}
  base: *stopping
  cases:
    is denied: {request: &force {operation: DELETE, options: {gracePeriodSeconds: 0}}, denied: ["uncounted for 86400 s more"]}
    with any shorter period: {request: {operation: DELETE, options: {gracePeriodSeconds: 30}}, denied: [first grace period]}
    in the last two minutes it passes: {request: *force, new: {metadata: {deletionTimestamp: "2027-01-15T08:01:59Z"}}}
    on a Node that is not Ready: {state: [{is: node big}], request: *force}
    from the Node: {request: {<<: *force, userInfo: {username: "system:node:big"}}}
    from another: {request: {<<: *force, userInfo: {username: "system:node:small"}}, denied: [first grace period]}
    from an administrator: {request: {<<: *force, userInfo: {groups: ["system:masters"]}}}
    without GPUs: {request: *force, new: {spec: {containers: []}}}

an overrun stays with its team:
  state:
    - {is: cluster-quota unit, spec: {limits: {gpus: 8}}}
    - {is: cluster-quota ours, spec: {parent: unit, namespaces: [team]}}
    - {is: cluster-quota theirs, spec: {parent: unit, namespaces: [rival], limits: {gpus: 4}}}
    - {is: deployment rival/huge, spec: {replicas: 500, template: {spec: *two}}}
  base: {is: pod, spec: *two}
  cases:
    the sibling has its room: {}
    the team has none: {new: {is: pod rival/x}, denied: [ClusterGPUQuota theirs is 4]}
    what really runs counts in whole:
      state: [{is: pod rival/a, spec: {containers: [{resources: {limits: {nvidia.com/gpu: 7}}}]}}]
      denied: [ClusterGPUQuota unit is 8]
