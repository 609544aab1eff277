apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
# Only the tests can reach it.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
# The guest has neither iptables nor DNS.
makeIPTablesUtilChains: false
resolvConf: ""
clusterDNS: [10.90.0.1]
# No image could be pulled again.
imageGCHighThresholdPercent: 100
