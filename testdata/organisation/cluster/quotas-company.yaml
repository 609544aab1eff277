# All the hardware that there is. Without a limit on gpus, a slice takes no room from a whole device.
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: company}
spec:
  limits:
    models: {h100: 32, l4: 48, a100-slice: 56}
  contact: "#gpu-platform"
---
# Each namespace that no other quota covers may try things out on one small GPU.
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: unclaimed}
spec:
  default: true
  # The GPU operator's Pods see every device without asking for one, which any quota denies.
  namespaceSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: [gpu-operator]}
  limits: {gpus: 1, models: {h100: 0}}
  contact: "#gpu-platform"
