# Ten H100s: its guarantee, and six from the pool.
apiVersion: apps/v1
kind: Deployment
metadata: {name: detector, namespace: vision}
spec:
  replicas: 5
  selector:
    matchLabels: {app: detector}
  template:
    metadata:
      labels: {app: detector}
    spec:
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
      containers:
        - name: main
          image: registry.example.com/detector
          resources:
            limits: {nvidia.com/gpu: 2}
---
# Eight L4s.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ranker, namespace: search}
spec:
  replicas: 8
  selector:
    matchLabels: {app: ranker}
  template:
    metadata:
      labels: {app: ranker}
    spec:
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-L4}
      containers:
        - name: main
          image: registry.example.com/ranker
          resources:
            limits: {nvidia.com/gpu: 1}
---
# Nine slices of 10 GiB.
apiVersion: apps/v1
kind: Deployment
metadata: {name: scorer, namespace: fraud}
spec:
  replicas: 9
  selector:
    matchLabels: {app: scorer}
  template:
    metadata:
      labels: {app: scorer}
    spec:
      containers:
        - name: main
          image: registry.example.com/scorer
          resources:
            limits: {nvidia.com/mig-1g.10gb: 1}
