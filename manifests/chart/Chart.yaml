apiVersion: v2
name: admitd
description: An admission server for Kubernetes clusters that serve AI models
type: application
version: 0.2.0
appVersion: 0.2.0
# The webhook entries use matchConditions.
kubeVersion: ">=1.30.0-0"
