# No image is published: build one from the Dockerfile, push it, and name it here.
image:
  repository: admitd
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The config file.
config:
  policies:
    ray-tls:
      image: busybox:1.37
# Whether a change of `config` replaces the Pods, so that `helm upgrade --wait` fails if it is broken. They take it
# up either way.
rollOutConfig: true

multitenancy:
  # GPU quotas and GPU-hours. While this is false, the policies gpu-quota, gpu-quota-spec and gpu-sharing and
  # the reconcilers gpu-quota-status and gpu-usage are off, whatever `config` says.
  enabled: false
  # The ClusterRoles llmkube-tenant and llmkube-tenant-admin. Set it to false if LLMKube makes them.
  createRoles: true
  # Ignore lets GPU Pods pass unchecked while admitd is down. The default is Fail.
  podFailurePolicy: ""

# KServe runtimes from admitd's catalogue.
runtimes:
  # Their names, such as vllm-cuda.
  install: []
  # ClusterServingRuntime, ServingRuntime, or Template for the Open Data Hub dashboard.
  kind: ClusterServingRuntime
  # For a ServingRuntime or a Template. The default is the release's.
  namespace: ""
  # Other images, such as {vllm-cuda: "registry.example.com/vllm:0.21"}.
  images: {}

tls:
  # By default admitd keeps its own CA. Else name a Secret with tls.crt, tls.key and ca.crt ...
  secretName: ""
  # ... or have cert-manager issue one.
  certManager:
    enabled: false
    # An issuer that fills in ca.crt. The default is a CA that the chart sets up.
    issuerRef: {}
  # A ConfigMap whose ca.crt signs the API server's client certificate. If set, one is required.
  clientCaConfigMap: ""

replicas: 2
service:
  port: 443
# The Pods' HTTPS port.
webhookPort: 8443
priorityClassName: system-cluster-critical
# Enough for the largest cluster that Kubernetes supports. See docs/performance.md.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 512Mi}
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
# More environment, such as HTTPS_PROXY or ADMITD_OUTSIDE_CA.
env: []
# For files that the config names, such as a model registry's token and CA.
extraVolumes: []
extraVolumeMounts: []
logFormat: json

networkPolicy:
  enabled: false
  # Who may connect, as NetworkPolicy peers. An empty list is anyone.
  webhookFrom: []
  metricsFrom: []

serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  # What Grafana's sidecar looks for.
  labels: {grafana_dashboard: "1"}
otlp:
  # An OTLP/HTTP collector, such as http://collector.monitoring:4318.
  endpoint: ""
