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
      warned: ["onnx.storageUri … overwrites it"]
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
    from s3 to uri, a path of the user's stays:
      old: {annotations: {opendatahub.io/connections: s3}, spec: *stored}
      new: {annotations: {opendatahub.io/connections: uri}, spec: *stored}
      warned: ["model.storage … stays without a key"]
      patched: {spec: {predictor: {serviceAccountName: null, model: {storage: {key: null}, storageUri: "hf://m"}}}}
    from s3 to uri:
      old: {annotations: {opendatahub.io/connections: s3, opendatahub.io/connection-path: p}, spec: *stored}
      new: {annotations: {opendatahub.io/connections: uri}, spec: *stored}
      warned: ["model.storage … it also had … parameters"]
      patched: {spec: {predictor: {serviceAccountName: null, model: {storage: null, storageUri: "hf://m"}}}}
    a Secret that is gone is known by its traces:
      old: {annotations: {opendatahub.io/connections: gone}, spec: {predictor: {imagePullSecrets: [{name: gone}]}}}
      new: {spec: {predictor: {imagePullSecrets: [{name: gone}]}}}
      patched: {spec: {predictor: {imagePullSecrets: null}}}
    undo spares what this request sets:
      old: {annotations: {opendatahub.io/connections: uri}, spec: {predictor: {model: {storageUri: "hf://m"}}}}
      new: {spec: {predictor: {model: {storageUri: mine}}}}
    undo spares a URI that is not the Secret's:
      old: {annotations: {opendatahub.io/connections: uri}, spec: &own-uri {predictor: {model: {storageUri: mine}}}}
      new: {spec: *own-uri}
    without the Secret a URI stays, with a warning:
      old: {annotations: {opendatahub.io/connections: gone}, spec: *own-uri}
      new: {spec: *own-uri}
      warned: ["storageUri … stays … gone"]
    being deleted: {old: {}, new: {annotations: {opendatahub.io/connections: gone}, metadata: {deletionTimestamp: now}}}

connections on an LLMInferenceService:
  state: *secrets
  base: {is: llm, spec: {model: {uri: own}}}
  cases:
    s3:
      new: {annotations: {opendatahub.io/connections: s3, opendatahub.io/connection-path: p}}
      warned: ["spec.model.uri … overwrites it"]
      patched: {spec: {model: {uri: "s3://b/p"}, template: {serviceAccountName: s3-sa}}}
    no path: {new: {annotations: {opendatahub.io/connections: s3}}, denied: [connection-path]}
    no bucket: {new: {annotations: {opendatahub.io/connections: bare, opendatahub.io/connection-path: p}}, denied: [AWS_S3_BUCKET]}
    undo keeps the key:
      old: {annotations: {opendatahub.io/connections: uri}, spec: {model: {uri: "hf://m"}}}
      new: {spec: {model: {uri: "hf://m"}}}
      patched: {spec: {model: {uri: ""}}}
    undoing uri keeps the user's URI: {old: {annotations: {opendatahub.io/connections: uri}}}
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
    an empty value is overwritten with a warning too:
      new: {annotations: {opendatahub.io/hardware-profile-name: a100}, spec: {predictor: {nodeSelector: {gpu: ""}}}}
      warned: ["nodeSelector.gpu … a100"]
      patched: {spec: {predictor: {nodeSelector: {gpu: a100}, tolerations: [{key: gpu, effect: NoSchedule}]}}}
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

a switch of scheduling:
  state:
    - {is: profile small, spec: {scheduling: {node: {nodeSelector: {pool: small}, tolerations: [{key: small}]}}}}
    - {is: profile large, spec: {scheduling: {node: {nodeSelector: {pool: large}, tolerations: [{key: large}]}}}}
    - {is: profile queued, spec: {scheduling: {kueue: {localQueueName: q}}}}
    - {is: profile plain}
  base: {is: isvc, annotations: {opendatahub.io/hardware-profile-namespace: team}}
  cases:
    what the user wrote stays:
      old:
        annotations: &small {opendatahub.io/hardware-profile-name: small}
        labels: &own-queue {kueue.x-k8s.io/queue-name: mine}
        spec: {predictor: &on-small {nodeSelector: {pool: small, zone: b}, tolerations: [{key: small}, {key: spot}]}}
      new:
        annotations: &large {opendatahub.io/hardware-profile-name: large}
        labels: *own-queue
        spec: {predictor: *on-small}
      patched: {spec: {predictor: &on-large {nodeSelector: {pool: large}, tolerations: [{key: large}, {key: spot}]}}}
    in an LLMInferenceService too:
      old: {is: llm, annotations: *small, spec: {template: *on-small}}
      new: {is: llm, annotations: *large, spec: {template: *on-small}}
      patched: {spec: {template: *on-large}}
    the user's own value for the old profile's key stays:
      old: {annotations: *small, spec: {predictor: {nodeSelector: {pool: mine}}}}
      new: {annotations: &plain {opendatahub.io/hardware-profile-name: plain}, spec: {predictor: {nodeSelector: {pool: mine}}}}
    the old profile's queue goes:
      old: {annotations: {opendatahub.io/hardware-profile-name: queued}, labels: {kueue.x-k8s.io/queue-name: q}}
      new: {annotations: *plain, labels: {kueue.x-k8s.io/queue-name: q}}
      patched: {metadata: {labels: {kueue.x-k8s.io/queue-name: null}}}
    without the old profile and a note, all that was stored stays:
      old: {annotations: {opendatahub.io/hardware-profile-name: gone}, labels: *own-queue, spec: {predictor: *on-small}}
      new: {annotations: *large, labels: *own-queue, spec: {predictor: *on-small}}
      warned: ["gone … stays", "nodeSelector.pool … overwrites it"]
      patched: {spec: {predictor: {nodeSelector: {pool: large}, tolerations: [{key: large}, {key: small}, {key: spot}]}}}

a switch of accelerator:
  state:
    - {is: profile green, spec: {identifiers: [{identifier: cpu, defaultCount: 2}, {identifier: nvidia.com/gpu, defaultCount: 1}]}}
    - {is: profile greener, spec: {identifiers: [{identifier: nvidia.com/gpu, defaultCount: 4}]}}
    - {is: profile red, spec: {identifiers: [{identifier: amd.com/gpu, defaultCount: 1}]}}
    - {is: profile plain}
  base: {is: isvc, annotations: {opendatahub.io/hardware-profile-namespace: team}}
  cases:
    the old default goes, and the CPUs stay:
      old: &on-green
        annotations: &green {opendatahub.io/hardware-profile-name: green}
        spec: &one-gpu
          predictor: {model: {resources: &green-defaults {requests: {cpu: "2", nvidia.com/gpu: "1"}, limits: {cpu: "2", nvidia.com/gpu: "1"}}}}
      new: &to-red {annotations: &red {opendatahub.io/hardware-profile-name: red}, spec: *one-gpu}
      patched:
        spec: {predictor: {model: {resources: {requests: &swapped {nvidia.com/gpu: null, amd.com/gpu: "1"}, limits: *swapped}}}}
    in an LLMInferenceService too, wherever main is:
      old: {is: llm, annotations: *green, spec: {template: {containers: [{name: main, resources: *green-defaults}]}}}
      new: {is: llm, annotations: *red, spec: {template: {containers: [{name: proxy}, {name: main, resources: *green-defaults}]}}}
      patched:
        spec:
          template:
            containers: [{name: proxy}, {name: main, resources: {requests: &red-cpu {cpu: "2", amd.com/gpu: "1"}, limits: *red-cpu}}]
    however the count is written:
      old: *on-green
      new: {annotations: *red, spec: {predictor: {model: {resources: {limits: {nvidia.com/gpu: 1000m}}}}}}
      patched: {spec: {predictor: {model: {resources: {requests: *swapped, limits: *swapped}}}}}
    the user's count stays, with a warning:
      old: {annotations: *green, spec: &two-gpus {predictor: {model: {resources: {limits: {nvidia.com/gpu: "2"}}}}}}
      new: {annotations: *red, spec: *two-gpus}
      warned: ["spec.predictor.model.resources: … nvidia.com/gpu"]
      patched: &added {spec: {predictor: {model: {resources: {requests: {amd.com/gpu: "1"}, limits: {amd.com/gpu: "1"}}}}}}
    what this request sets stays:
      old: {annotations: *green, spec: *two-gpus}
      new: *to-red
      warned: ["nvidia.com/gpu … stays"]
      patched: *added
    nothing tells what a deleted profile gave:
      old: {annotations: {opendatahub.io/hardware-profile-name: gone}, spec: *one-gpu}
      new: *to-red
      warned: ["gone … stays"]
      patched: *added
    one that both name stays: {old: *on-green, new: {annotations: {opendatahub.io/hardware-profile-name: greener}, spec: *one-gpu}}
    a profile without identifiers takes none: {old: *on-green, new: {annotations: {opendatahub.io/hardware-profile-name: plain}, spec: *one-gpu}}
