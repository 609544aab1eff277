# Small models, on slices and L4s. Memory weighs the two against each other.
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: operations}
spec:
  parent: company
  limits: {memory: 480Gi, models: {h100: 0}}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: fraud}
spec:
  parent: operations
  namespaces: [fraud, fraud-*]
  limits: {memory: 240Gi}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: forecast}
spec:
  parent: operations
  namespaces: [forecast, forecast-*]
  limits: {memory: 240Gi}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: data}
spec:
  parent: operations
  namespaces: [data, data-*]
  limits: {memory: 120Gi}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: tools}
spec:
  parent: operations
  namespaces: [tools, tools-*]
  limits: {memory: 120Gi}
