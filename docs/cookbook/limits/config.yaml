rules:
  - id: memory-limit
    match: {podTemplates: true, namespaces: [team-*]}
    # A custom kind keeps a quantity as it was written, which may be a number.
    cel: |
      (podSpec.containers + podSpec.?initContainers.orValue([])).all(c,
        has(c.resources) && has(c.resources.limits) && has(c.resources.limits.memory) &&
        quantity(string(c.resources.limits.memory)).compareTo(quantity('256Gi')) <= 0)
    message: give each container a memory limit of at most 256Gi
