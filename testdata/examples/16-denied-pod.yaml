# Denied: a bare Pod is no way around the quota.
apiVersion: v1
kind: Pod
metadata:
  name: scratch
  namespace: research
spec:
  containers:
    - name: shell
      image: nvidia/cuda:12.8.0-base-ubuntu24.04
      resources:
        limits: {nvidia.com/gpu: 4}
