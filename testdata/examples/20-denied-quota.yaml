# Denied: it needs 4 GPUs, and only 2 are left.
apiVersion: inference.llmkube.dev/v1alpha1
kind: InferenceService
metadata:
  name: summarizer
  namespace: chat
spec:
  modelRef: llama-70b
  replicas: 2
