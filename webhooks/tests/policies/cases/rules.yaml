schema:
  config:
    rules:
      - id: team
        match: {resources: [configmaps, secrets], namespaces: [team*, kube-*]}
        schema: {properties: {metadata: {required: [labels]}, data: {additionalProperties: {maxLength: 3}}}}
        message: see the wiki
  base: {is: config-map, labels: {a: b}}
  cases:
    good: {}
    each field has its path, and no value:
      new: {is: secret, labels: null, data: {a.b: hunter2}}
      denied: ["[team] data[a.b]: the value is longer than 3 characters; see the wiki", "[team] metadata.labels: is required; see the wiki"]
      unsaid: [hunter2]
    only new faults: {old: {labels: null}, new: {labels: null, data: {a: long}}, denied: [data.a]}
    another namespace: {new: {is: config-map peer/x, labels: null}}
    kube-system must be spelled out: {new: {is: config-map kube-system/x, labels: null}}

cel:
  state: [{is: namespace team, labels: {tier: prod}}]
  base: {is: service, spec: {replicas: 3}}
  cases:
    false is a denial:
      config: &few {rules: [{id: few, match: {resources: [inferenceservices.inference.llmkube.dev]}, cel: "object.spec.replicas + 1 <= 3"}]}
      denied: ["[few] (object): this must be true: object.spec.replicas + 1 <= 3"]
    unless it was before: {config: *few, old: {}, new: {labels: {a: b}}}
    an error is undecided: {config: *few, new: {spec: {replicas: null}}, denied: ["[few] … cannot decide … no such key: replicas"]}
    a transition is always judged:
      config: {rules: [{id: r, match: {resources: [configmaps], operations: [UPDATE]}, cel: "object.data == oldObject.data", message: frozen}]}
      old: {is: config-map, data: {a: b}}
      new: {is: config-map, data: {a: c}}
      denied: [frozen]
    all variables, and optional fields:
      config:
        rules:
          - id: r
            match: {resources: [inferenceservices.inference.llmkube.dev], namespaceSelector: {matchLabels: {tier: prod}}}
            cel: >-
              !(oldObject == null && request.userInfo.username.upperAscii() == 'ALICE'
              && namespaceObject.metadata.labels.tier == 'prod' && object.spec.?priority.orValue('none') == 'none')
      denied: ["[r] … must be true"]
    a delete:
      config: {rules: [{id: r, match: {resources: [configmaps], operations: [DELETE]}, cel: "oldObject.metadata.name != 'x'"}]}
      request: {operation: DELETE}
      new: {is: config-map}
      denied: ["[r] … must be true"]
    work is bounded:
      config:
        rules:
          - id: r
            match: {resources: [configmaps]}
            cel: "[object.l].all(l, l.all(a, l.all(b, l.all(c, l.all(d, l.all(e, l.all(f, l.all(g, l.all(h, l.all(i, true))))))))))"
      new: {is: config-map, l: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}
      denied: ["cannot decide … turns"]
    an error quotes no value:
      config: {rules: [{id: r, match: {resources: [secrets]}, cel: "object.data[object.data.a] == ''"}]}
      new: {is: secret, data: {a: hunter2}}
      denied: ["CEL failed: no such key"]
      unsaid: [hunter2]
    nor does a function:
      config: {rules: [{id: r, match: {resources: [secrets]}, cel: "int(object.data.a) == 1"}]}
      new: {is: secret, data: {a: hunter2}}
      denied: [CEL failed]
      unsaid: [hunter2]
    a finalizer can always go:
      config: {rules: [{id: r, match: {resources: [configmaps]}, cel: "request.userInfo.username == ''"}]}
      old: {is: config-map, metadata: {deletionTimestamp: now, finalizers: [f]}}
      new: {is: config-map, metadata: {deletionTimestamp: now}}
    but other changes are judged:
      config: {rules: [{id: r, match: {resources: [configmaps]}, cel: "request.userInfo.username == ''"}]}
      old: {is: config-map, metadata: {deletionTimestamp: now, finalizers: [f]}}
      new: {is: config-map, metadata: {deletionTimestamp: now}, data: {a: b}}
      denied: ["[r] … must be true"]

defaults:
  config:
    rules:
      - id: d
        match: {resources: [inferenceservices.serving.kserve.io], objectSelector: {matchExpressions: [{key: raw, operator: DoesNotExist}]}}
        defaults: {metadata: {annotations: {opendatahub.io/hardware-profile-name: q}}, spec: {predictor: {minReplicas: 1, timeout: 9}}}
  state: [{is: profile q, spec: {scheduling: {kueue: {localQueueName: q}}}}]
  base: {is: isvc, spec: {predictor: {minReplicas: 0}}}
  cases:
    they fill gaps, before the built-in policies run:
      patched:
        metadata:
          annotations: {opendatahub.io/hardware-profile-name: q, opendatahub.io/hardware-profile-namespace: team}
          labels: {kueue.x-k8s.io/queue-name: q}
        spec: {predictor: {timeout: 9}}
    not selected: {new: {labels: {raw: ""}}}

exceptions:
  base: {is: isvc 7b}
  cases:
    through the end of the last day:
      config: {exceptions: [{policy: isvc-name, names: [7*], namespaces: [team], reason: legacy, expires: 2027-01-15}]}
      warned: ["[isvc-name] metadata.name: … (excepted: legacy)"]
    and no longer:
      config: {exceptions: [{policy: isvc-name, names: [7*], reason: legacy, expires: 2027-01-14}]}
      denied: [isvc-name]
    all lists must match:
      config: {exceptions: [{policy: isvc-name, users: [alice], groups: [ops], reason: legacy}]}
      denied: [isvc-name]
    only its own policy:
      config: {exceptions: [{policy: isvc-canary, users: [alice], reason: legacy}]}
      denied: [isvc-name]

what an old violation does not excuse:
  base: {is: service, spec: {replicas: 3}}
  cases:
    a ban on updates:
      config: {rules: [{id: r, match: {resources: &services [inferenceservices.inference.llmkube.dev], operations: [UPDATE]}, cel: "false"}]}
      old: {}
      new: {labels: {a: b}}
      denied: ["[r] … must be true"]
    but a ban on the kind lets older objects be:
      config: {rules: [{id: r, match: {resources: *services}, cel: "false"}]}
      old: {}
      new: {labels: {a: b}}
    growth that only when reads:
      config: &approval {rules: [{id: r, match: {resources: *services}, when: "object.spec.replicas > 2", cel: "has(object.spec.approved)"}]}
      old: {}
      new: {spec: {replicas: 300}}
      denied: ["[r] … must be true"]
    but it may shrink: {config: *approval, old: {spec: {replicas: 300}}, new: {}}
    coming under the selector:
      config: &selected {rules: [{id: r, match: {resources: *services, objectSelector: {matchLabels: {a: b}}}, cel: "object.spec.replicas <= 2"}]}
      old: {}
      new: {labels: {a: b}}
      denied: ["[r] … must be true"]
    but one may stay under it: {config: *selected, old: {labels: {a: b}}, new: {labels: {a: b, c: d}}}
    growth under anyOf:
      config: &either
        rules:
          - id: r
            match: {resources: *services}
            schema: {properties: {spec: {anyOf: [{required: [approved]}, {properties: {replicas: {maximum: 2}}}]}}}
      old: {}
      new: {spec: {replicas: 300}}
      denied: ["[r] spec: … anyOf"]
    but that may shrink too: {config: *either, old: {spec: {replicas: 300}}, new: {}}
