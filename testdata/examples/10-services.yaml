# Admitted: an LLMKube service with 4 GPUs and a KServe one with 2, under the same quota.
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata:
  name: assistant
  namespace: chat
spec:
  modelRef: llama-70b
  replicas: 2
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: qwen
  namespace: research
spec:
  predictor:
    model:
      modelFormat: {name: vLLM}
      storageUri: hf://Qwen/Qwen3-32B
      resources:
        limits: {nvidia.com/gpu: 2}
