rules:
  - id: gpu-toleration
    match: {podTemplates: true}
    when: podSpec.containers.exists(c, 'nvidia.com/gpu' in c.?resources.?limits.orValue({}))
    append: {spec: {tolerations: [{key: nvidia.com/gpu, operator: Exists}]}}
