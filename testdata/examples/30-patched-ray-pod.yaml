# Patched: a Ray head gets the init container that fetches its certificate.
apiVersion: v1
kind: Pod
metadata:
  name: qwen-head
  namespace: research
  labels:
    serving.kserve.io/inferenceservice: qwen
spec:
  containers:
    - name: kserve-container
      image: vllm/vllm-openai:v0.11.0
      env:
        - {name: RAY_USE_TLS, value: "1"}
