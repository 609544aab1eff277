- name: prod may have many
  config: config.yaml
  state: [{apiVersion: v1, kind: Namespace, metadata: {name: team-a, labels: {tier: prod}}}]
  object: &many {apiVersion: apps/v1, kind: Deployment, metadata: &name {name: a, namespace: team-a}, spec: {replicas: 20}}
  expect: {allowed: true}
- name: a namespace without a tier counts as dev
  config: config.yaml
  object: *many
  expect: {policy: replicas-per-tier, message: [the tier dev allows 2 replicas]}
- name: kubectl scale is no way around it
  config: config.yaml
  resource: &deployments {group: apps, version: v1, resource: deployments}
  subResource: scale
  oldObject: &scale {apiVersion: autoscaling/v1, kind: Scale, metadata: *name, spec: {replicas: 20}}
  object: {<<: *scale, spec: {replicas: 21}}
  expect: {policy: replicas-per-tier}
- name: scaling down is always possible
  config: config.yaml
  resource: *deployments
  subResource: scale
  oldObject: *scale
  object: {<<: *scale, spec: {replicas: 5}}
  expect: {allowed: true}
