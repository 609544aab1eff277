rules:
  - id: storage-uris
    match: {resources: [inferenceservices.serving.kserve.io]}
    when: has(object.spec.predictor.model.storageUri)
    variables:
      uri: url(object.spec.predictor.model.storageUri)
    cel: |
      variables.uri.getScheme() == 'pvc' ||
      (variables.uri.getScheme() == 's3' && variables.uri.getHost() == 'acme-models')
    message: take the model from a volume, or from s3://acme-models
