# Denied at apply: three replicas need 6 GPUs, and only 2 are left.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ranker
  namespace: chat
spec:
  replicas: 3
  selector:
    matchLabels: {app: ranker}
  template:
    metadata:
      labels: {app: ranker}
    spec:
      containers:
        - name: server
          image: vllm/vllm-openai:v0.11.0
          resources:
            limits: {nvidia.com/gpu: 2}
