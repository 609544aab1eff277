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
    sidecars add, init containers do not:
      new:
        spec:
          predictor: {}
          transformer:
            containers: [{name: a, resources: {limits: {nvidia.com/gpu: 1}}}]
            initContainers:
              - {name: b, restartPolicy: Always, resources: {limits: {nvidia.com/gpu: 2}}}
              - {name: c, resources: {limits: {nvidia.com/gpu: 2}}}
          explainer: {art: {resources: {limits: {nvidia.com/gpu: 1}}}}
      charge: [4, 320]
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
