# What serves customers is never crowded out, and can roll out at its cap.
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: product}
spec:
  parent: company
  limits:
    models: {h100: 12, l4: 24}
  guaranteed:
    models: {h100: 8, l4: 16}
  surge: {gpus: 2}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: search}
spec:
  parent: product
  namespaces: [search, search-*]
  limits: {gpus: 16}
  guaranteed:
    models: {l4: 8}
  surge: {gpus: 2}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: chat}
spec:
  parent: product
  namespaces: [chat, chat-*]
  limits: {gpus: 12}
  guaranteed:
    models: {h100: 8}
  surge: {gpus: 2}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: ads}
spec:
  parent: product
  namespaces: [ads, ads-*]
  limits: {gpus: 8}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: support}
spec:
  parent: product
  namespaces: [support, support-*]
  limits: {gpus: 4}
