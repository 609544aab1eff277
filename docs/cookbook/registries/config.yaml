rules:
  - id: registries
    match: {podTemplates: true, namespaces: [team-*]}
    variables:
      containers: podSpec.containers + podSpec.?initContainers.orValue([]) + podSpec.?ephemeralContainers.orValue([])
      # The final slash keeps registry.acme.example.org out.
      foreign: variables.containers.map(c, c.image).filter(image, !image.startsWith('registry.acme.example/'))
    cel: size(variables.foreign) == 0
    messageExpression: "'pull from registry.acme.example, not ' + variables.foreign.join(', ')"
