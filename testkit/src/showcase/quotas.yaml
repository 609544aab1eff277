apiVersion: v1
kind: Namespace
metadata: {name: robotics, labels: {cost-center: cc-410}}
---
apiVersion: v1
kind: Namespace
metadata: {name: genomics, labels: {cost-center: cc-410}}
---
apiVersion: v1
kind: Namespace
metadata: {name: support, labels: {cost-center: cc-220}}
---
apiVersion: v1
kind: Node
metadata: {name: h100-a, labels: {kubernetes.io/hostname: h100-a, nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}}
status:
  capacity: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "32"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata: {name: l4-a, labels: {kubernetes.io/hostname: l4-a, nvidia.com/gpu.product: NVIDIA-L4}}
status:
  capacity: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "16"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: company}
spec:
  limits: {gpus: 48, models: {h100: 32, l4: 16}}
  idle: {after: 2h}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: science}
spec:
  parent: company
  limits: {gpus: 36}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: robotics}
spec:
  parent: science
  namespaces: [robotics]
  limits: {gpus: 28}
  guaranteed: {gpus: 8}
  budget: {cost: 8000}
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: genomics}
spec:
  parent: science
  namespaces: [genomics]
  limits: {gpus: 12}
  guaranteed: {gpus: 10}
  contact: "#gpu-help"
---
apiVersion: admitd.dev/v1alpha1
kind: ClusterGPUQuota
metadata: {name: support}
spec:
  parent: company
  namespaces: [support]
  limits: {gpus: 12}
  guaranteed: {gpus: 8}
