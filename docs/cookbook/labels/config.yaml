rules:
  - id: labels
    match: {resources: [deployments.apps, statefulsets.apps, inferenceservices.serving.kserve.io], namespaces: [team-*]}
    variables:
      missing: "['team', 'cost-centre'].filter(key, object.metadata.?labels[?key].orValue('') == '')"
    cel: size(variables.missing) == 0
    messageExpression: "'add these labels: ' + variables.missing.join(', ')"
