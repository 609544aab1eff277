LLMKube:
  config: &sized {policies: {gpu-quota: {vramPerDeviceGiB: 80}, gpu-sharing: {mode: "off"}}}
  state: [{is: model big, spec: {hardware: {gpu: {count: 4}}}}, {is: model small, spec: {hardware: {gpu: {memory: 6Gi}}}}]
  base: {is: service, spec: {modelRef: small, resources: {gpu: 1}}}
  cases:
    one replica by default: {charge: [1, 80]}
    the Model's count wins: {new: {spec: {modelRef: big, replicas: 2}}, charge: [8, 640]}
    the larger of replicas and the maximum: {new: {spec: {replicas: 3, autoscaling: {maxReplicas: 2}}}, charge: [3, 240]}
    suspended: {new: {spec: {suspend: true}}, charge: [0, 0]}
    a slice: {new: {spec: {replicas: 2, resources: {gpuSharing: {mode: partitioned, profile: " 3g.20gb"}}}}, charge: [2, 40]}
    a seat with a limit: {new: {spec: {resources: {gpuSharing: {mode: shared, memoryLimitGiB: 5}}}}, charge: [1, 5]}
    a seat of the Model's size: {new: {spec: {resources: {gpuSharing: {mode: shared}}}}, charge: [1, 6]}

InferenceService:
  config: *sized
  state:
    - is: runtime two
      spec:
        supportedModelFormats: [{name: onnx, autoSelect: true}]
        containers: [{name: kserve-container, resources: {limits: {nvidia.com/gpu: 2}}}]
    - is: cluster-runtime three
      spec:
        supportedModelFormats: [{name: onnx, autoSelect: true}]
        containers: [{name: kserve-container, resources: {limits: {amd.com/gpu: 3}}}]
    - is: runtime disabled
      spec:
        disabled: true
        supportedModelFormats: [{name: onnx, autoSelect: true}]
        containers: [{name: kserve-container, resources: {limits: {nvidia.com/gpu: 9}}}]
    - is: runtime multi
      spec:
        containers: [{name: kserve-container, resources: {requests: {nvidia.com/gpu: 4}}}]
        workerSpec: {pipelineParallelSize: 2, containers: [{name: worker-container, resources: {requests: {nvidia.com/gpu: 3}}}]}
  base: {is: isvc}
  cases:
    limits win, and round up:
      new: {spec: {predictor: {maxReplicas: 3, model: {resources: {limits: {nvidia.com/gpu: 1500m}, requests: {nvidia.com/gpu: 9}}}}}}
      charge: [6, 480]
    slices have their own size:
      new: {spec: {predictor: {containers: [{resources: {requests: {nvidia.com/mig-1g.10gb: 2, example.com/fpga: 5}}}]}}}
      charge: [2, 20]
    an init container runs beside a sidecar:
      new:
        spec:
          predictor: {}
          transformer:
            containers: [{name: a, resources: {limits: {nvidia.com/gpu: 1}}}]
            initContainers:
              - {name: b, restartPolicy: Always, resources: {limits: {nvidia.com/gpu: 2}}}
              - {name: c, resources: {limits: {nvidia.com/gpu: 2}}}
          explainer: {art: {resources: {limits: {nvidia.com/gpu: 1}}}}
      charge: [5, 400]
    a named runtime: {new: {spec: {predictor: {model: {runtime: two}}}}, charge: [2, 160]}
    the model overlays it: {new: {spec: {predictor: {model: {runtime: two, resources: {limits: {nvidia.com/gpu: 0}}}}}}, charge: [0, 0]}
    the dearest that could be chosen: {new: {spec: {predictor: {onnx: {}}}}, charge: [3, 240]}
    canaries come on top:
      new: {spec: {predictor: {minReplicas: 4, model: {runtime: two}}, canary: [{trafficPercent: 30}, {predictor: {minReplicas: 1, model: {runtime: three}}}]}}
      charge: [15, 1200]
    stopped, but for one component:
      new:
        annotations: {serving.kserve.io/stop: "TRUE"}
        spec:
          predictor: {model: {runtime: two}}
          transformer: {annotations: {serving.kserve.io/stop: "no"}, containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}
      charge: [1, 80]
    nodes that hold it all: {new: {spec: {predictor: {model: {runtime: multi}, workerSpec: {}}}}, charge: [2, 160]}
    whole workers: {new: {spec: {predictor: {model: {runtime: multi}, workerSpec: {tensorParallelSize: 4}}}}, charge: [10, 800]}
    replicas repeat only the head:
      new: {spec: {predictor: {minReplicas: 3, model: {runtime: multi}, workerSpec: {tensorParallelSize: 4}}}}
      charge: [18, 1440]
    a head that holds it all: {new: {spec: {predictor: {minReplicas: 2, model: {runtime: multi}, workerSpec: {}}}}, charge: [4, 320]}
    a head without requests:
      new: {spec: {predictor: {minReplicas: 2, model: {}, workerSpec: {tensorParallelSize: 4, containers: [{resources: {requests: {nvidia.com/gpu: 2}}}]}}}}
      charge: [6, 480]
    workers without requests:
      new: {spec: {predictor: {minReplicas: 2, model: {resources: {requests: {nvidia.com/gpu: 3}}}, workerSpec: {tensorParallelSize: 4}}}}
      charge: [7, 560]
    the mp backend:
      state: [{is: runtime mp, spec: {annotations: {multinode/executor-backend: mp}, workerSpec: {pipelineParallelSize: 3}}}]
      new: {spec: {predictor: {minReplicas: 2, model: {runtime: mp}, workerSpec: {tensorParallelSize: 2}}}}
      charge: [8, 640]
    Knative reads no workerSpec:
      new: {annotations: &knative {serving.kserve.io/deploymentMode: Knative}, spec: {predictor: {maxReplicas: 2, model: {runtime: two}, workerSpec: {tensorParallelSize: 8}}}}
      charge: [4, 320]
    without an autoscaler there is no maximum:
      new: {annotations: {serving.kserve.io/autoscalerClass: none}, spec: {predictor: {minReplicas: 2, maxReplicas: 9, model: {runtime: two}}}}
      charge: [4, 320]
    a component's own class wins:
      new:
        annotations: {serving.kserve.io/autoscalerClass: none}
        spec: {predictor: {annotations: {serving.kserve.io/autoscalerClass: hpa}, maxReplicas: 3, model: {runtime: two}}}
      charge: [6, 480]
    Knative scales whatever the class:
      new: {annotations: {<<: *knative, serving.kserve.io/autoscalerClass: none}, spec: {predictor: {maxReplicas: 3, model: {runtime: two}}}}
      charge: [6, 480]
    one component stopped:
      new: {spec: {predictor: {annotations: {serving.kserve.io/stop: "true"}, model: {runtime: two}}, explainer: {art: {resources: {limits: {nvidia.com/gpu: 1}}}}}}
      charge: [1, 80]
    a canary runs at least one Pod:
      new: {spec: {predictor: {model: {runtime: two}}, canary: [{trafficPercent: 0}, {predictor: {minReplicas: 0}}]}}
      charge: [6, 480]
    overhead adds, also in a canary:
      new: {spec: {predictor: {overhead: {nvidia.com/gpu: 1}, model: {runtime: two}}, canary: [{predictor: {overhead: {amd.com/gpu: 1}}}]}}
      charge: [7, 560]
    a split runs two revisions: {new: {annotations: *knative, spec: &split {predictor: {maxReplicas: 2, canaryTrafficPercent: 0, model: {runtime: two}}}}, charge: [8, 640]}
    but only under Knative: {new: {spec: *split}, charge: [4, 320]}
    and not at 100: {new: {annotations: *knative, spec: {predictor: {maxReplicas: 2, canaryTrafficPercent: 100, model: {runtime: two}}}}, charge: [4, 320]}
    the mode in the status wins: {new: {annotations: *knative, spec: *split, status: {deploymentMode: RawDeployment}}, charge: [4, 320]}
    an unknown mode falls to KServe's ConfigMap:
      state: [&serverless {is: config-map kserve/inferenceservice-config, data: {deploy: '{"defaultDeploymentMode": "Serverless"}'}}]
      new: {annotations: {serving.kserve.io/deploymentMode: knative}, spec: *split}
      charge: [8, 640]
    the annotation wins over it: {state: [*serverless], new: {annotations: {serving.kserve.io/deploymentMode: Standard}, spec: *split}, charge: [4, 320]}
    a tenant's ConfigMap says nothing: {state: [{<<: *serverless, is: config-map inferenceservice-config}], new: {spec: *split}, charge: [4, 320]}
    a broken ConfigMap falls to the setting:
      config: {policies: {gpu-quota: {kserveDeploymentMode: Knative}}}
      state: [{is: config-map kserve/inferenceservice-config, data: {deploy: "{"}}]
      new: {spec: *split}
      charge: [8, 0]
    the ConfigMap of Open Data Hub:
      state: [{is: dsci, spec: {}}, {<<: *serverless, is: config-map opendatahub/inferenceservice-config}]
      new: {spec: *split}
      charge: [8, 640]
    a kind that is not counted:
      config: {policies: {gpu-quota: {workloads: [inferenceservices.inference.llmkube.dev]}}}
      new: {spec: {predictor: {model: {runtime: two}}}}
      charge: [0, 0]

LLMInferenceService:
  config: *sized
  state:
    - {is: llm-config kserve/base, spec: {replicas: 2, template: &two {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 2}}}]}}}
    - {is: llm-config kserve/shadowed, spec: {replicas: 9}}
    - {is: llm-config shadowed, spec: {replicas: 3}}
  base: {is: llm}
  cases:
    later configs win, and local ones: {new: {spec: {baseRefs: [{name: base}, {name: shadowed}, {name: gone}]}}, charge: [6, 480]}
    the service's own spec last: {new: {spec: {baseRefs: [{name: base}], replicas: 0}}, charge: [0, 0]}
    prefill is read on its own: {new: {spec: {template: *two, replicas: 2, prefill: {template: *two, scaling: {maxReplicas: 3}}}}, charge: [10, 800]}
    data parallel groups: {new: {spec: {worker: *two, parallelism: {data: 7, dataLocal: 2, tensor: 8}}}, charge: [6, 480]}
    a pipeline: {new: {spec: {template: {}, worker: *two, parallelism: {pipeline: 3}}}, charge: [4, 320]}
    an init container runs beside the sidecars before it, and no others:
      new:
        spec:
          template:
            initContainers:
              - &sidecar {name: a, restartPolicy: Always, resources: {limits: {nvidia.com/gpu: 1}}}
              - &init {name: b, resources: {limits: {nvidia.com/gpu: 4}}}
              - {<<: *sidecar, name: c}
      charge: [5, 400]
    a new sidecar goes before a config's init container:
      state: [{is: llm-config init, spec: {template: {initContainers: [*init]}}}]
      new: {spec: {baseRefs: [{name: init}], template: {initContainers: [*sidecar]}}}
      charge: [5, 400]
    shared configs of Open Data Hub:
      state: [&odh {is: dsci, spec: {applicationsNamespace: ai}}, &in-ai {is: llm-config ai/base, spec: {replicas: 5, template: *two}}]
      new: {spec: {baseRefs: [{name: base}]}}
      charge: [10, 800]
    the setting wins over it:
      config: {policies: {gpu-quota: {kserveNamespace: kserve}}}
      state: [*odh, *in-ai]
      new: {spec: {baseRefs: [{name: base}]}}
      charge: [4, 0]

presets:
  config: *sized
  state:
    - {is: llm-config kserve/kserve-config-llm-template, spec: {template: &one {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]}}}
    - {is: llm-config kserve/kserve-config-llm-worker-data-parallel, spec: {template: {}}}
    - {is: llm-config kserve/kserve-config-llm-worker-pipeline-parallel, spec: {template: *one}}
    - {is: llm-config kserve/kserve-config-llm-decode-template, spec: {template: *two, replicas: 2}}
    - {is: llm-config kserve/kserve-config-llm-prefill-worker-data-parallel, spec: {prefill: {template: *one}}}
    - {is: llm-config kserve/v2-config-llm-template, spec: {template: *two, replicas: 3}}
  base: {is: llm, spec: {}}
  cases:
    a single node: {charge: [1, 80]}
    the service is laid over it: {new: {spec: {template: *two}}, charge: [2, 160]}
    a tenant's own comes first: {state: [{is: llm-config kserve-config-llm-template, spec: {replicas: 4, template: *two}}], charge: [8, 640]}
    a leader without GPUs: {new: {spec: {worker: *two, parallelism: {data: 3}}}, charge: [4, 320]}
    a pipeline: {new: {spec: {worker: *two, parallelism: {pipeline: 2}}}, charge: [3, 240]}
    workers without parallelism have none: {new: {spec: {worker: *two}}, charge: [2, 160]}
    a config decides the shape:
      state: [{is: llm-config workers, spec: {worker: *two, parallelism: {pipeline: 2}}}]
      new: {spec: {baseRefs: [{name: workers}]}}
      charge: [3, 240]
    prefill and decode each have their own: {new: {spec: {prefill: {worker: *two, parallelism: {data: 2}}}}, charge: [7, 560]}
    pinned in the status: {new: {status: {annotations: {serving.kserve.io/config-llm-template: v2-config-llm-template}}}, charge: [6, 480]}
    another prefix: {config: {policies: {gpu-quota: {kservePresetPrefix: v2-}}}, charge: [6, 0]}
