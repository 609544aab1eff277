# The 8 GPUs that speech is guaranteed.
apiVersion: batch/v1
kind: Job
metadata:
  name: transcribe
  namespace: speech
spec:
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: registry.example.com/transcribe
          resources:
            limits: {nvidia.com/gpu: 4}
