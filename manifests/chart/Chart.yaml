apiVersion: v2
name: admitd
description: An admission server for Kubernetes clusters that serve AI models
type: application
version: 0.1.0
appVersion: 0.1.0
# The webhook entries use matchConditions.
kubeVersion: ">=1.30.0-0"
