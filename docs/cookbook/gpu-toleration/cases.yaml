- name: a template with GPUs gets it, beside its own
  config: config.yaml
  object: &job
    apiVersion: batch/v1
    kind: Job
    metadata: {name: a, namespace: team-a}
    spec:
      template:
        spec:
          tolerations: [{key: spot, operator: Exists}]
          containers: [{name: main, image: app, resources: {limits: {nvidia.com/gpu: 1}}}]
  expect:
    has: {/spec/template/spec/tolerations/0/key: spot, /spec/template/spec/tolerations/1/key: nvidia.com/gpu}
- name: one without GPUs does not
  config: config.yaml
  object: {<<: *job, spec: {template: {spec: {containers: [{name: main, image: app}]}}}}
  expect: {unchanged: true}
- name: a Job that is older than the rule is left as it is, since its template cannot change
  config: config.yaml
  oldObject: *job
  object: {<<: *job, metadata: {name: a, namespace: team-a, labels: {a: b}}}
  expect: {unchanged: true}
