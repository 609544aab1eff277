# The config of the guide to quotas for an organisation.
policies:
  gpu-quota:
    models:
      h100:
        nodeLabels: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}
        memory: 80Gi
      l4:
        nodeLabels: {nvidia.com/gpu.product: NVIDIA-L4}
        memory: 24Gi
      a100-slice:
        resource: nvidia.com/mig-1g.10gb
