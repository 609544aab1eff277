apiVersion: batch/v1
kind: Job
metadata: {name: train-policy, namespace: robotics, annotations: {owner: robotics-ci}}
spec:
  parallelism: 3
  template:
    metadata: {labels: {app: train-policy}}
    spec:
      restartPolicy: Never
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
      containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 4}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: sweep, namespace: robotics, annotations: {owner: sweep-runner}, labels: {admitd.dev/preemptible: "true"}}
spec:
  parallelism: 2
  template:
    metadata: {labels: {app: sweep}}
    spec:
      restartPolicy: Never
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
      containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 4}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: notebook, namespace: genomics, annotations: {owner: jupyterhub}}
spec:
  replicas: 1
  selector: {matchLabels: {app: notebook}}
  template:
    metadata: {labels: {app: notebook}}
    spec:
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
      containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 4}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: fold, namespace: genomics, annotations: {owner: genomics-ci}}
spec:
  parallelism: 2
  template:
    metadata: {labels: {app: fold}}
    spec:
      restartPolicy: Never
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
      containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat, namespace: support, annotations: {owner: argo-cd}}
spec:
  replicas: 5
  selector: {matchLabels: {app: chat}}
  template:
    metadata: {labels: {app: chat}}
    spec:
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-L4}
      containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: notebook, namespace: support, annotations: {owner: jupyterhub}}
spec:
  replicas: 1
  selector: {matchLabels: {app: notebook}}
  template:
    metadata: {labels: {app: notebook}}
    spec:
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-L4}
      containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 1}}}]
