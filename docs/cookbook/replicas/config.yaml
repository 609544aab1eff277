rules:
  - id: replicas-per-tier
    match: {resources: [deployments.apps, statefulsets.apps], namespaces: [team-*]}
    variables:
      tier: namespaceObject.metadata.?labels.?tier.orValue('dev')
      most: "{'staging': 4, 'prod': 32}[?variables.tier].orValue(2)"
    cel: object.spec.?replicas.orValue(1) <= variables.most
    messageExpression: "'the tier %s allows %d replicas'.format([variables.tier, variables.most])"
