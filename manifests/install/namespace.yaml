apiVersion: v1
kind: Namespace
metadata:
  name: admitd-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
