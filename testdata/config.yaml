# The config of the demo and the examples.
policies:
  gpu-quota:
    models:
      h100:
        nodeLabels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
        hourlyCost: 2.95
reconcilers:
  # A minute by default, which is long to wait in a demo.
  gpu-usage: {flushSeconds: 1}
