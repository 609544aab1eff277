- name: both labels are enough
  config: config.yaml
  object: &deployment
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: a, namespace: team-a, labels: {team: vision, cost-centre: "4711"}}
  expect: {allowed: true}
- name: each missing label is named
  config: config.yaml
  object: {<<: *deployment, metadata: {name: a, namespace: team-a}}
  expect: {policy: labels, message: ["add these labels: team, cost-centre"]}
- name: a label cannot be emptied later
  config: config.yaml
  oldObject: *deployment
  object: {<<: *deployment, metadata: {name: a, namespace: team-a, labels: {team: vision, cost-centre: ""}}}
  expect: {policy: labels, message: ["add these labels: cost-centre"]}
- name: other namespaces need none
  config: config.yaml
  object: {<<: *deployment, metadata: {name: a, namespace: monitoring}}
  expect: {allowed: true}
