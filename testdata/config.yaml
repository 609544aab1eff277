# The config of the demo and the examples: quotas count Pods and every kind of workload.
policies:
  gpu-quota:
    workloads: ["*"]
