# Denied: only ROSA and hosted control planes can be imported.
apiVersion: discovery.open-cluster-management.io/v1
kind: DiscoveredCluster
metadata:
  name: lab
  namespace: research
spec:
  name: 3f2a9c1e-5b7d-4e08-9a64-0c1d2e3f4a5b
  displayName: lab
  type: OCP
  apiUrl: https://api.lab.example.com:6443
  isManagedCluster: false
  importAsManagedCluster: true
