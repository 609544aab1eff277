# Its teams' limits add up to more than this, so they borrow from one pool.
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: research}
spec:
  parent: company
  limits:
    models: {h100: 20, l4: 16}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: vision}
spec:
  parent: research
  namespaces: [vision, vision-*]
  limits:
    models: {h100: 12}
  guaranteed:
    models: {h100: 4}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: speech}
spec:
  parent: research
  namespaces: [speech, speech-*]
  limits:
    models: {h100: 8}
  guaranteed:
    models: {h100: 4}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: language}
spec:
  parent: research
  namespaces: [language, language-*]
  limits:
    models: {h100: 8}
  raises:
    - models: {h100: 8}
      until: "2099-01-08T00:00:00Z"
      reason: a pretraining run
---
# On trial: it warns, and only the unit and the company deny.
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: robotics}
spec:
  parent: research
  namespaces: [robotics, robotics-*]
  limits:
    models: {h100: 2}
  mode: warn
