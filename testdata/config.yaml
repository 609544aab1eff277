# The config of the demo and the examples.
policies:
  gpu-quota:
    models:
      h100:
        nodeLabels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
        hourlyCost: 2.95
      l4:
        nodeLabels: {nvidia.com/gpu.product: NVIDIA-L4}
        hourlyCost: 0.71
    ownerKeys: [owner]
reconcilers:
  # The default periods are long to wait for in a demo.
  gpu-usage: {flushSeconds: 1, labels: [cost-center]}
  gpu-activity: {intervalSeconds: 1}
