connections on an InferenceService:
  state: &secrets
    - {is: secret s3, annotations: {opendatahub.io/connection-type-protocol: s3}, stringData: {AWS_S3_BUCKET: " b\n"}}
    - {is: secret bare, annotations: {opendatahub.io/connection-type-ref: s3}}
    - {is: secret uri, annotations: {opendatahub.io/connection-type-ref: uri-v1}, data: {URI: aGY6Ly9t, https-host: IA==}}
    - {is: secret oci, annotations: {opendatahub.io/connection-type-protocol: oci, opendatahub.io/connection-type-ref: s3}}
    - {is: secret odd, annotations: {opendatahub.io/connection-type-protocol: ftp}}
    - {is: secret untyped}
  base: {is: isvc, spec: {predictor: {model: {}}}}
  cases:
    s3:
      new: {annotations: {opendatahub.io/connections: s3, opendatahub.io/connection-path: p}}
      patched: {spec: {predictor: {serviceAccountName: s3-sa, model: {storage: {key: s3, path: p}}}}}
    uri, under the key that KServe will use:
      new: {annotations: {opendatahub.io/connections: uri}, spec: {predictor: {onnx: {storageUri: old}}}}
      patched: {spec: {predictor: {onnx: {storageUri: "hf://m"}}}}
    oci:
      new: {annotations: {opendatahub.io/connections: oci}, spec: {predictor: {imagePullSecrets: [{name: a}]}}}
      patched: {spec: {predictor: {imagePullSecrets: [{name: a}, {name: oci}]}}}
    no model is made:
      new: {annotations: {opendatahub.io/connections: uri}, spec: {predictor: {model: null}}}
      warned: [spec.predictor.model]
    missing: {new: {annotations: {opendatahub.io/connections: gone}}, denied: ["annotations[opendatahub.io/connections] … gone … team"]}
    missing as before:
      old: {annotations: {opendatahub.io/connections: gone}}
      new: {annotations: {opendatahub.io/connections: gone}}
      warned: [gone]
    unknown type: {new: {annotations: {opendatahub.io/connections: odd}}, denied: ["odd … ftp"]}
    no type: {new: {annotations: {opendatahub.io/connections: untyped}}, denied: [connection-type-protocol]}
    an edit by hand stands:
      old: {annotations: {opendatahub.io/connections: uri}}
      new: {annotations: {opendatahub.io/connections: uri}, spec: {predictor: {model: {storageUri: mine}}}}
    a re-applied manifest heals:
      old: {annotations: {opendatahub.io/connections: s3}, spec: {predictor: {model: {storage: {key: s3, path: p}}}}}
      new: {annotations: {opendatahub.io/connections: s3}}
      patched: {spec: {predictor: {serviceAccountName: s3-sa, model: {storage: {key: s3, path: p}}}}}
    a new path keeps the parameters:
      old:
        annotations: {opendatahub.io/connections: s3, opendatahub.io/connection-path: p}
        spec: &stored {predictor: {serviceAccountName: s3-sa, model: {storage: {key: s3, path: p, parameters: {a: b}}}}}
      new: {annotations: {opendatahub.io/connections: s3, opendatahub.io/connection-path: q}, spec: *stored}
      patched: {spec: {predictor: {model: {storage: {path: q}}}}}
    from s3 to uri:
      old: {annotations: {opendatahub.io/connections: s3}, spec: *stored}
      new: {annotations: {opendatahub.io/connections: uri}, spec: *stored}
      patched: {spec: {predictor: {serviceAccountName: null, model: {storage: null, storageUri: "hf://m"}}}}
    a Secret that is gone is known by its traces:
      old: {annotations: {opendatahub.io/connections: gone}, spec: {predictor: {imagePullSecrets: [{name: gone}]}}}
      new: {spec: {predictor: {imagePullSecrets: [{name: gone}]}}}
      patched: {spec: {predictor: {imagePullSecrets: null}}}
    undo spares what this request sets:
      old: {annotations: {opendatahub.io/connections: uri}, spec: {predictor: {model: {storageUri: "hf://m"}}}}
      new: {spec: {predictor: {model: {storageUri: mine}}}}
    being deleted: {old: {}, new: {annotations: {opendatahub.io/connections: gone}, metadata: {deletionTimestamp: now}}}

connections on an LLMInferenceService:
  state: *secrets
  base: {is: llm, spec: {model: {uri: own}}}
  cases:
    s3:
      new: {annotations: {opendatahub.io/connections: s3, opendatahub.io/connection-path: p}}
      patched: {spec: {model: {uri: "s3://b/p"}, template: {serviceAccountName: s3-sa}}}
    no path: {new: {annotations: {opendatahub.io/connections: s3}}, denied: [connection-path]}
    no bucket: {new: {annotations: {opendatahub.io/connections: bare, opendatahub.io/connection-path: p}}, denied: [AWS_S3_BUCKET]}
    undo keeps the key: {old: {annotations: {opendatahub.io/connections: uri}}, patched: {spec: {model: {uri: ""}}}}
    undoing oci keeps the user's URI: {old: {annotations: {opendatahub.io/connections: oci}}}

hardware-profile:
  state:
    - is: profile gpu
      spec:
        identifiers: [{identifier: cpu, defaultCount: 2}, {identifier: nvidia.com/gpu, defaultCount: "1"}]
    - is: profile a100
      spec: {scheduling: {node: {nodeSelector: {gpu: a100}, tolerations: [{key: gpu, effect: NoSchedule}]}}}
    - {is: profile queued, spec: {scheduling: {kueue: {localQueueName: q}, node: {nodeSelector: {unused: x}}}}}
    - {is: profile broken, spec: {identifiers: [{identifier: memory, defaultCount: lots}]}}
  base: {is: isvc, annotations: {opendatahub.io/hardware-profile-namespace: team}, spec: {predictor: {model: {}}}}
  cases:
    defaults, and the namespace:
      new: {annotations: {opendatahub.io/hardware-profile-name: gpu, opendatahub.io/hardware-profile-namespace: null}}
      patched:
        metadata: {annotations: {opendatahub.io/hardware-profile-namespace: team}}
        spec: {predictor: {model: {resources: &defaults {requests: {cpu: "2", nvidia.com/gpu: "1"}, limits: {cpu: "2", nvidia.com/gpu: "1"}}}}}
    limits alone:
      new:
        annotations: {opendatahub.io/hardware-profile-name: gpu}
        spec: {predictor: {model: {resources: {limits: {cpu: "8", nvidia.com/gpu: 4}}}}}
      patched: {spec: {predictor: {model: {resources: {requests: {cpu: "2", nvidia.com/gpu: 4}}}}}}
    a request never passes its limit:
      new:
        annotations: {opendatahub.io/hardware-profile-name: gpu}
        spec: {predictor: {model: {resources: {limits: {cpu: 500m}, requests: {nvidia.com/gpu: "3"}}}}}
      patched: {spec: {predictor: {model: {resources: {requests: {cpu: 500m}, limits: {nvidia.com/gpu: "3"}}}}}}
    the main container is made:
      new: {is: llm, annotations: {opendatahub.io/hardware-profile-name: gpu}, spec: null}
      patched: {spec: {template: {containers: [{name: main, resources: *defaults}]}}}
    but not beside others:
      new: {is: llm, annotations: {opendatahub.io/hardware-profile-name: gpu}, spec: {template: {containers: [{name: a}]}}}
      warned: [spec.template.containers]
    the quota sees the injected GPUs:
      state: [{is: quota, spec: {namespaceRef: team, gpuCount: 0}}]
      new: {annotations: {opendatahub.io/hardware-profile-name: gpu}}
      denied: ["[gpu-quota] … 1 GPU"]
      patched: {spec: {predictor: {model: {resources: *defaults}}}}
    scheduling:
      new:
        annotations: {opendatahub.io/hardware-profile-name: a100}
        spec: {predictor: {nodeSelector: {gpu: t4}, tolerations: [{key: mine}]}}
      warned: ["nodeSelector.gpu … a100"]
      patched: {spec: {predictor: {nodeSelector: {gpu: a100}, tolerations: [{key: gpu, effect: NoSchedule}, {key: mine}]}}}
    a switch keeps what this request adds:
      old:
        annotations: {opendatahub.io/hardware-profile-name: a100}
        spec: &scheduled {predictor: {nodeSelector: {gpu: a100}, tolerations: [{key: gpu, operator: Equal, effect: NoSchedule}]}}
      new:
        annotations: {opendatahub.io/hardware-profile-name: queued}
        spec: {predictor: {nodeSelector: {gpu: a100, zone: b}, tolerations: [{key: gpu, effect: NoSchedule}]}}
      patched:
        metadata: {labels: {kueue.x-k8s.io/queue-name: q}}
        spec: {predictor: {nodeSelector: {gpu: null}, tolerations: null}}
    removed:
      old: {annotations: {opendatahub.io/hardware-profile-name: a100}, spec: *scheduled}
      new: {spec: *scheduled}
      patched:
        metadata: {annotations: {opendatahub.io/hardware-profile-namespace: null}}
        spec: {predictor: {nodeSelector: null, tolerations: null}}
    missing: {new: {annotations: {opendatahub.io/hardware-profile-name: gone}}, denied: ["hardware-profile-name … gone … team"]}
    no quantity: {new: {annotations: {opendatahub.io/hardware-profile-name: broken}}, denied: ["broken … memory"]}
    missing as before:
      old: {annotations: {opendatahub.io/hardware-profile-name: gone}}
      new: {annotations: {opendatahub.io/hardware-profile-name: gone}}
      warned: [gone]
