# It is pinned to no model, so it counts as eight H100s, for which the unit has no room.
apiVersion: apps/v1
kind: Deployment
metadata: {name: tuner, namespace: language}
spec:
  replicas: 4
  selector:
    matchLabels: {app: tuner}
  template:
    metadata:
      labels: {app: tuner}
    spec:
      containers:
        - name: main
          image: registry.example.com/tuner
          resources:
            limits: {nvidia.com/gpu: 2}
