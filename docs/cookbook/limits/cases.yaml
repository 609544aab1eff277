- name: the limit in another unit is admitted
  config: config.yaml
  object: &pod
    apiVersion: v1
    kind: Pod
    metadata: {name: a, namespace: team-a}
    spec: {containers: [{name: main, image: app, resources: {limits: {memory: 0.25Ti}}}]}
  expect: {allowed: true}
- name: more is denied
  config: config.yaml
  object: &large {<<: *pod, spec: {containers: [{name: main, image: app, resources: {limits: {memory: 1Ti}}}]}}
  expect: {policy: memory-limit, message: [at most 256Gi]}
- name: none is denied
  config: config.yaml
  object: {<<: *pod, spec: {containers: [{name: main, image: app}]}}
  expect: {policy: memory-limit, message: [at most 256Gi]}
- name: an older Pod may shrink toward the limit
  config: config.yaml
  oldObject: *large
  object: {<<: *pod, spec: {containers: [{name: main, image: app, resources: {limits: {memory: 512Gi}}}]}}
  expect: {allowed: true}
- name: a sidecar needs one too
  config: config.yaml
  object:
    <<: *pod
    spec:
      containers: [{name: main, image: app, resources: {limits: {memory: 1Gi}}}]
      initContainers: [{name: proxy, image: proxy, restartPolicy: Always}]
  expect: {policy: memory-limit}
