# Two teams share eight GPUs. Everything here is admitted.
apiVersion: v1
kind: Namespace
metadata:
  name: admitd-system
---
apiVersion: v1
kind: Namespace
metadata:
  name: chat
  labels: {org: ml}
---
apiVersion: v1
kind: Namespace
metadata:
  name: research
  labels: {org: ml}
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: GPUQuota
metadata:
  name: ml-org
  namespace: admitd-system
spec:
  selector:
    matchLabels: {org: ml}
  gpuCount: 8
---
apiVersion: inference.llmkube.dev/v1alpha1
kind: Model
metadata:
  name: llama-70b
  namespace: chat
spec:
  source: https://models.example.com/llama-70b.gguf
  hardware:
    gpu: {count: 2}
---
# Where Open Data Hub names the image of Ray's init container.
apiVersion: v1
kind: ConfigMap
metadata:
  name: odh-model-controller-parameters
  namespace: admitd-system
data:
  ray-tls-generator-image: busybox:1.37
