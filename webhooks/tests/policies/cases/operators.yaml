# Writes after which an operator keeps Pods that the manifest no longer shows.

stalling a workload:
  state:
    - &quota {is: quota ops/ml, spec: {namespaceRef: team, gpuCount: 20}}
    - &model {is: model m, spec: {hardware: {gpu: {count: 2}}}}
    - &runtime {is: runtime r, spec: &serves {supportedModelFormats: [{name: onnx, autoSelect: true}], containers: [{name: kserve-container, resources: &two {limits: {nvidia.com/gpu: 2}}}]}}
    - &config {is: llm-config c, spec: {template: &pod {containers: [{name: main, resources: *two}]}}}
  base: {}
  cases:
    a missing Model:
      old: {is: service, spec: {modelRef: m}}
      new: {is: service, spec: {modelRef: gone}}
      denied: ['spec: x would lack Model "gone" … ops/ml']
    suspending in the same write does not help:
      old: {is: service, spec: {modelRef: m}}
      new: {is: service, spec: {modelRef: gone, suspend: true}}
      denied: ['Model "gone"']
    after suspending it does: {old: {is: service, spec: {modelRef: m, suspend: true}}, new: {is: service, spec: {modelRef: gone, suspend: true}}}
    one that was stalled already:
      old: {is: service, spec: {modelRef: lost, resources: {gpu: 1}}}
      new: {is: service, spec: {modelRef: gone, resources: {gpu: 1}}}
    a new one may wait for its Model: {new: {is: service, spec: {modelRef: gone, resources: {gpu: 1}}}}
    outside a quota:
      state: [{<<: *model, is: model free/m}]
      old: {is: service free/x, spec: {modelRef: m}}
      new: {is: service free/x, spec: {modelRef: gone}}
    a missing runtime:
      old: &on-r {is: isvc, spec: {predictor: {model: {runtime: r}}}}
      new: {is: isvc, spec: {predictor: {model: {runtime: gone}}}}
      denied: ['the runtime "gone"']
    a format that nothing serves:
      old: &onnx {is: isvc, spec: {predictor: {onnx: {}}}}
      new: {is: isvc, spec: {predictor: {paddle: {}}}}
      denied: ['the format "paddle"']
    a canary without its runtime:
      old: *on-r
      new: {is: isvc, spec: {predictor: {model: {runtime: r}}, canary: [{predictor: {model: {runtime: gone}}}]}}
      denied: ['the runtime "gone"']
    a missing config:
      old: &on-c {is: llm, spec: {baseRefs: [{name: c}]}}
      new: {is: llm, spec: {baseRefs: [{name: gone}]}}
      denied: ['LLMInferenceServiceConfig "gone"']
    disabling its runtime:
      state: [*on-r]
      old: *runtime
      new: {is: runtime r, spec: {<<: *serves, disabled: true}}
      denied: ['x would lack the runtime "r"']
    taking its format from the runtime:
      state: [*onnx]
      old: *runtime
      new: {is: runtime r, spec: {<<: *serves, supportedModelFormats: []}}
      denied: ['x would lack a runtime for the format "onnx"']
    hiding a cluster runtime behind a disabled one:
      state: [{is: cluster-runtime shared, spec: *serves}, {is: isvc, spec: {predictor: {model: {runtime: shared}}}}]
      new: {is: runtime shared, spec: {disabled: true}}
      denied: ['the runtime "shared"']

deleting what a workload uses:
  state: [*quota, *model, *runtime, *config]
  base: {}
  cases:
    a Model:
      state: [&served {is: service chat, spec: {modelRef: m}}, {<<: *served, is: service code}]
      request: &delete {operation: DELETE}
      new: *model
      denied: ["[gpu-quota] metadata.name: the Model is in use by chat, code … ops/ml"]
    a runtime: {state: [*onnx], request: *delete, new: *runtime, denied: ["the ServingRuntime is in use by x"]}
    a config: {state: [*on-c], request: *delete, new: *config, denied: ["the LLMInferenceServiceConfig is in use by x"]}
    a preset, which stalls nothing but changes the charge:
      state: [&preset {<<: *config, is: llm-config kserve-config-llm-template}, {is: llm, spec: {}}]
      request: *delete
      new: *preset
      denied: [is in use by x]
    a runtime that has a twin: {state: [*on-r, {<<: *runtime, is: cluster-runtime r}], request: *delete, new: *runtime}
    unused: {request: *delete, new: *model}
    its service is suspended: {state: [{is: service, spec: {modelRef: m, suspend: true}}], request: *delete, new: *model}
    its service is being deleted: {state: [{<<: *served, metadata: {deletionTimestamp: "2027-01-01T00:00:00Z"}}], request: *delete, new: *model}
    a Kueue queue is no way out:
      config: {policies: {gpu-quota: {deferToKueue: true}}}
      state: [{<<: *served, labels: {kueue.x-k8s.io/queue-name: q}}]
      request: *delete
      new: *model
      denied: [is in use by chat]
    a workload itself: {state: [*served], request: *delete, new: *served}
    what cannot be judged passes:
      state: [*served]
      request: *delete
      new: {is: model m, spec: {hardware: 7}}
      warned: ["spec.hardware: expected a map"]

removing replicas:
  state: [*quota]
  base: {is: llm, spec: {template: *pod}}
  cases:
    from several: {old: {spec: {replicas: 6}}, denied: ["spec.replicas: … 6 replicas of x … ops/ml"]}
    from an autoscaler: {old: {spec: {scaling: {maxReplicas: 3}}}, denied: ["spec.replicas: … 3 replicas"]}
    without GPUs: {old: {spec: {template: null, replicas: 6}}, new: {spec: {template: null}}, denied: [spec.replicas]}
    from prefill: {old: {spec: {prefill: {replicas: 2}}}, new: {spec: {prefill: {}}}, denied: ["spec.prefill.replicas: … 2 replicas"]}
    prefill as a whole: {old: {spec: {prefill: {replicas: 2}}}}
    from one: {old: {spec: {replicas: 1}}}
    for an autoscaler: {old: {spec: {replicas: 6}}, new: {spec: {scaling: {maxReplicas: 2}}}}
    while stopping: {old: {spec: {replicas: 6}}, new: {annotations: &stop {serving.kserve.io/stop: "true"}}}
    while starting: {old: {annotations: *stop, spec: {replicas: 6}}}
    from its config:
      state: [{is: llm a, spec: {baseRefs: [{name: c}]}}]
      old: {is: llm-config c, spec: {template: null, replicas: 4}}
      new: {is: llm-config c, spec: {template: null}}
      denied: ["spec.replicas: … 4 replicas of a"]

a Knative split:
  state: [*quota]
  base: {is: isvc, annotations: {serving.kserve.io/deploymentMode: Knative}, spec: {predictor: {maxReplicas: 4, containers: [{resources: *two}]}}}
  cases:
    of equals: {old: {}, new: {spec: {predictor: {canaryTrafficPercent: 5}}}}
    may not hide the larger revision:
      old: {}
      new: {spec: {predictor: {canaryTrafficPercent: 5, maxReplicas: 1}}}
      denied: ["spec.predictor.canaryTrafficPercent: … 8 GPUs … ops/ml"]
    shrinking without one: {old: {spec: {predictor: {canaryTrafficPercent: 5}}}, new: {spec: {predictor: {maxReplicas: 1}}}}
    stopping one: {old: {}, new: {annotations: *stop, spec: {predictor: {canaryTrafficPercent: 5, maxReplicas: 1}}}}

an unreadable quota:
  state: [{is: namespace team, labels: {org: ml}}]
  base: {is: service, spec: {resources: {gpu: 1}}}
  cases:
    denies growth in its namespace:
      state: [&broken {is: quota ops/unreadable, spec: {namespaceRef: team, gpuCount: many}}]
      denied: ["x needs more, but GPUQuota ops/unreadable is unreadable at spec.gpuCount"]
    and in those that it selects:
      state: [{is: quota ops/unreadable, spec: {namespaceRef: 7, selector: {matchLabels: {org: ml}}, gpuCount: 8}}]
      denied: [unreadable at spec.namespaceRef]
    an unknown priority lifts no floor:
      state: [{is: quota ops/unreadable, spec: {namespaceRef: team, gpuCount: 8, minPriority: High}}]
      denied: [unreadable at spec.minPriority]
    but not elsewhere: {state: [*broken], new: {is: service other/x}}
    nor shrinking: {state: [*broken], old: {spec: {replicas: 2}}}

KServe's probe:
  config: {rules: [{id: never, match: {resources: [llminferenceservices.serving.kserve.io]}, cel: "false"}]}
  state: [{is: quota, spec: {namespaceRef: team, gpuCount: 0}}]
  base: {is: llm, metadata: {generateName: chat-validation-}, spec: {template: *pod}}
  cases:
    is not judged: {request: &probe {dryRun: true, userInfo: {username: "system:serviceaccount:kserve:controller"}}}
    a user's dry run is: {request: {dryRun: true}, denied: &both [gpuCount, "[never]"]}
    so is a real create: {request: {<<: *probe, dryRun: false}, denied: *both}
    and another name: {request: *probe, new: {metadata: {generateName: chat-}}, denied: *both}
    and another kind: {request: *probe, new: {is: service, spec: {resources: {gpu: 1}}}, denied: [gpuCount]}
