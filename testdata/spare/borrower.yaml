# 12 GPUs, of which 4 are in the guarantee of speech. As regular work it would be refused.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  namespace: vision
  labels: {admitd.dev/preemptible: "true"}
spec:
  parallelism: 3
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: registry.example.com/sweep
          resources:
            limits: {nvidia.com/gpu: 4}
