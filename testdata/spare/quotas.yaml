# A pool of 16 GPUs, of which 8 are guaranteed to the team speech.
apiVersion: v1
kind: Namespace
metadata: {name: speech}
---
apiVersion: v1
kind: Namespace
metadata: {name: vision}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: lab}
spec:
  limits: {gpus: 16}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: speech}
spec:
  parent: lab
  namespaces: [speech]
  guaranteed: {gpus: 8}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: vision}
spec:
  parent: lab
  namespaces: [vision]
