gpuCount:
  state:
    - {is: namespace team, labels: {org: ml}}
    - {is: namespace peer, labels: {org: ml}}
    - {is: quota ops/ml, spec: {selector: {matchLabels: {org: ml}}, gpuCount: 8}}
    - {is: service peer/busy, spec: {replicas: 5, resources: {gpu: 1}}}
    - {is: service outside/busy, spec: {replicas: 9, resources: {gpu: 1}}}
  base: {is: service, spec: {modelRef: m, resources: {gpu: 1}}}
  cases:
    up to the limit: {new: {spec: {replicas: 3}}, warned: [leaves 0 of the 8 GPUs]}
    past it:
      new: {spec: {replicas: 4}}
      denied: ["[gpu-quota] spec: exceeded quota: x needs 4 GPUs, and 3 are free (gpuCount of GPUQuota ops/ml is 8; 5 are used). It would fit with replicas: 3. Other namespaces use 5."]
    every covering quota, in order:
      state: [{is: quota a/own, spec: {namespaceRef: team, gpuCount: 2}}]
      new: {spec: {replicas: 4}}
      denied: ["a/own is 2", "ops/ml is 8"]
    not against itself:
      state: [{is: service, spec: {replicas: 2, resources: {gpu: 1}}}]
      old: {spec: {replicas: 2}}
      new: {spec: {replicas: 3}}
      warned: [leaves 0 of the 8 GPUs]
    shrinking while over: {old: {spec: {replicas: 9}}, new: {spec: {replicas: 8}}}
    numbers do not wrap: {new: {spec: {replicas: 4294967296, resources: {gpu: 4294967296}}}, denied: ["9223372036854775807 GPUs"]}
    a malformed selector stops growth:
      state: [{is: quota ops/unreadable, spec: {selector: {matchExpressions: [{key: org, operator: NotIn}]}, gpuCount: 0}}]
      denied: ["GPUQuota ops/unreadable is unreadable at spec.selector"]
    a scale:
      state: [{is: service, spec: {replicas: 1, resources: {gpu: 2}}}]
      request: {subResource: scale}
      old: {spec: {replicas: 1}}
      new: {spec: {replicas: 2}}
      denied: ["spec.replicas: exceeded quota: x needs 4 GPUs"]
    a scale of what is unknown: {request: {subResource: scale}, old: {}, new: {spec: {replicas: 1}}, denied: ['spec.replicas … "x"']}
    status is never checked: {request: {subResource: status}, old: {}, new: {spec: {replicas: 99}}}
    a Model grows its services:
      state: [{is: service a, spec: {modelRef: m}}, {is: service b, spec: {modelRef: m}}]
      new: {is: model m, spec: {hardware: {gpu: {count: 2}}}}
      denied: ["spec.hardware.gpu: exceeded quota: a, b need 4 GPUs"]
    a runtime grows those that it changes:
      state: [{is: isvc a, spec: {predictor: {model: {runtime: r}}}}, {is: isvc b, spec: {predictor: {model: {runtime: other}}}}]
      new: {is: runtime r, spec: {containers: [{name: kserve-container, resources: {limits: {nvidia.com/gpu: 4}}}]}}
      denied: ["spec: exceeded quota: a needs 4 GPUs"]
    so does a config:
      state: [{is: llm a, spec: {baseRefs: [{name: c}], template: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}}]
      new: {is: llm-config c, spec: {replicas: 4}}
      denied: ["spec: exceeded quota: a needs 4 GPUs"]
    the Kueue label is no way out: {new: {labels: {kueue.x-k8s.io/queue-name: q}, spec: {replicas: 4}}, denied: [gpuCount]}
    unless it is honoured:
      config: &kueue {policies: {gpu-quota: {deferToKueue: true}}}
      new: {labels: {kueue.x-k8s.io/queue-name: q}, spec: {replicas: 4}}
    and leaving the queue starts from nothing:
      config: *kueue
      old: {labels: {kueue.x-k8s.io/queue-name: q}, spec: {replicas: 4}}
      new: {spec: {replicas: 4}}
      denied: [gpuCount]
    Knative needs a maximum:
      new:
        is: isvc
        annotations: {serving.kserve.io/deploymentMode: Knative}
        spec: {predictor: {model: {resources: {limits: {nvidia.com/gpu: 1}}}}, transformer: {}}
      denied: ["spec.predictor.maxReplicas … ops/ml"]

other limits:
  config: {policies: {gpu-quota: {vramPerDeviceGiB: 1}, gpu-sharing: {mode: "off"}}}
  state: [{is: quota, spec: {namespaceRef: team, gpuCount: 8, vramBytes: 2147483648, minPriority: normal}}]
  base: {is: service, spec: {resources: {gpu: 1}}}
  cases:
    VRAM: {new: {spec: {replicas: 3}}, denied: ["3 GiB … vramBytes … 2147483648 … 3221225472 needed"]}
    an unknown device: {config: {}, denied: ["vramBytes … vramPerDeviceGiB"]}
    an unknown seat: {new: {spec: {resources: {gpuSharing: {mode: shared}}}}, denied: ["vramBytes … memoryLimitGiB"]}
    a low priority: {new: {spec: {priority: low}}, denied: ["spec.priority: … low … minPriority … normal"]}
    without GPUs it is free: {new: {spec: {priority: low, replicas: 0}}}
    it may not be lowered: {old: {spec: {priority: low}}, new: {spec: {priority: batch}}, denied: [spec.priority]}
    but may stay: {old: {spec: {priority: low, replicas: 2}}, new: {spec: {priority: low}}}
    KServe's is a label:
      new: {is: llm, labels: {admitd.dev/priority: batch}, spec: {template: {containers: [{resources: {limits: {amd.com/gpu: 1}}}]}}}
      denied: ["metadata.labels[admitd.dev/priority]"]

budgets:
  state: [{is: quota ops/q, spec: {namespaceRef: team, gpuCount: 8, costBudgetRef: b}}]
  base: {is: service, spec: {resources: {gpu: 1}}}
  cases:
    only the quota's namespace counts: {state: [{is: budget b, spec: {monthlyLimitUSD: 5}}], denied: ["ops/b … costBudgetRef … does not exist"]}
    some left: {state: [{is: budget ops/b, spec: {monthlyLimitUSD: 5}}]}
    spent: {state: [{is: budget ops/b, spec: {monthlyLimitUSD: 5}, status: {currentSpendUSD: 5.005}}], denied: ["5.00 of $5.00"]}
    marked:
      state: [{is: budget ops/b, spec: {monthlyLimitUSD: 5}, status: {conditions: [{type: BudgetExceeded, status: "True"}]}}]
      denied: [is spent]
    shrinking needs none: {old: {spec: {replicas: 2}}}

gpu-quota-spec:
  base: {is: quota, spec: {namespaceRef: team, gpuCount: 0}}
  cases:
    a tenant's own: {}
    neither: {new: {spec: {namespaceRef: ""}}, denied: ["[gpu-quota-spec] spec: … selector and namespaceRef"]}
    bad fields: {new: {spec: {gpuCount: -1, vramBytes: -1, minPriority: top}}, denied: [spec.gpuCount, spec.vramBytes, spec.minPriority]}
    another namespace: {new: {spec: {namespaceRef: peer}}, denied: ["spec.namespaceRef … adminNamespaces"]}
    by an admin: {new: {spec: {namespaceRef: peer}}, request: {userInfo: {groups: ["kubeadm:cluster-admins"]}}}
    an unchanged spec: {old: {spec: {namespaceRef: peer}}, new: {labels: {a: b}, spec: {namespaceRef: peer}}}
    a bad selector:
      new:
        is: quota llmkube-system/x
        spec: {namespaceRef: null, selector: {matchLabels: {a: "b c"}, matchExpressions: [{key: a, operator: Exists}, {key: a, operator: In}]}}
      denied: [spec.selector.matchLabels, "spec.selector.matchExpressions[1]"]

gpu-sharing:
  state: [{is: model amd, spec: {hardware: {gpu: {count: 2, vendor: amd, resourceName: r, resourceClaims: [{}]}}}}]
  base: {is: service, spec: {modelRef: m, resources: {gpu: 1}}}
  cases:
    a slice: {new: {spec: {resources: {gpuSharing: {mode: partitioned, profile: 1g.5gb}}}}}
    everything wrong with one:
      new: {spec: {modelRef: amd, resources: {gpuSharing: {mode: partitioned, profile: big}}}}
      denied: ["spec.resources.gpu: … partitioned … 2", resourceClaims, amd, resourceName, "gpuSharing.profile … big"]
    no pool: {new: {spec: {resources: {gpuSharing: {mode: shared}}}}, denied: [sharedPoolSelector]}
    a pool:
      config: {policies: {gpu-sharing: {sharedPoolSelector: {pool: shared}}}}
      new: {spec: {resources: {gpuSharing: {mode: shared}}}}
    parallelism:
      new: {spec: {resources: {gpu: 4}, vllmConfig: {tensorParallelSize: 5}, sglangConfig: {tensorParallelSize: 2, dataParallelSize: 3, expertParallelSize: 4}}}
      denied: ["vllmConfig.tensorParallelSize … 5 … 4", "spec.sglangConfig: … 6 … 4"]
    less wrong: {old: {spec: {vllmConfig: {tensorParallelSize: 4}}}, new: {spec: {vllmConfig: {tensorParallelSize: 3}}}}
    more wrong: {old: {spec: {vllmConfig: {tensorParallelSize: 3}}}, new: {spec: {vllmConfig: {tensorParallelSize: 4}}}, denied: ["4"]}

selectors:
  state:
    - {is: namespace team, labels: {org: ml, tier: gold}}
    - {is: quota ops/all, spec: {selector: {}, gpuCount: 0}}
    - {is: quota ops/both, spec: {selector: {matchLabels: {org: ml, tier: gold}}, gpuCount: 0}}
    - {is: quota ops/half, spec: {selector: {matchLabels: {org: ml, tier: tin}}, gpuCount: 0}}
    - {is: quota ops/not-ml, spec: {selector: {matchExpressions: [{key: org, operator: NotIn, values: [ml]}]}, gpuCount: 0}}
  base: {is: service, spec: {resources: {gpu: 1}}}
  cases:
    each that matches: {denied: [ops/all, ops/both]}
    after a relabelling: {state: [{is: namespace team, labels: {org: hr}}], denied: [ops/all, ops/not-ml]}
    after a quota moves: {state: [{is: quota ops/all, spec: {namespaceRef: other, gpuCount: 0}}], denied: [ops/both]}
    a namespace that is not listed: {new: {is: service new/x}, denied: [ops/all, ops/not-ml]}
