- name: our registry is admitted
  config: config.yaml
  object: &pod
    apiVersion: v1
    kind: Pod
    metadata: {name: a, namespace: team-a}
    spec: {containers: &ours [{name: main, image: registry.acme.example/app}]}
  expect: {allowed: true}
- name: a look-alike is denied, in an init container of a CronJob too
  config: config.yaml
  object:
    apiVersion: batch/v1
    kind: CronJob
    metadata: {name: a, namespace: team-a}
    spec: {jobTemplate: {spec: {template: {spec: {containers: *ours, initContainers: [{name: init, image: registry.acme.example.org/a}]}}}}}
  expect: {policy: registries, message: [spec.jobTemplate.spec.template, not registry.acme.example.org/a]}
- name: a Pod that is older than the rule can be labelled
  config: config.yaml
  oldObject: &old {<<: *pod, spec: {containers: [{name: main, image: nginx}]}}
  object: {<<: *old, metadata: {name: a, namespace: team-a, labels: {a: b}}}
  expect: {allowed: true}
- name: but it cannot get another foreign image
  config: config.yaml
  oldObject: *old
  object: {<<: *pod, spec: {containers: [{name: main, image: httpd}]}}
  expect: {policy: registries, message: [httpd]}
