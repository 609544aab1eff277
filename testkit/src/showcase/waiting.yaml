# It comes last, when too few H100s are spare for it.
apiVersion: batch/v1
kind: Job
metadata: {name: ablation, namespace: robotics, annotations: {owner: sweep-runner}, labels: {admitd.dev/preemptible: "true"}}
spec:
  parallelism: 4
  template:
    metadata: {labels: {app: ablation}}
    spec:
      restartPolicy: Never
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
      containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 4}}}]
