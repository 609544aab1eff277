# The config of the demo and the examples: quotas count Pods and every kind of workload.
policies:
  gpu-quota:
    workloads: ["*"]
    models:
      h100:
        nodeLabels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
        hourlyCost: 2.95
reconcilers:
  # A minute by default, which is long to wait in a demo.
  gpu-usage: {flushSeconds: 1}
