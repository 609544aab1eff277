- name: our bucket is admitted
  config: config.yaml
  object: &service
    apiVersion: serving.kserve.io/v1beta1
    kind: InferenceService
    metadata: {name: chat, namespace: team-a}
    spec: {predictor: {model: {storageUri: "s3://acme-models/llama"}}}
  expect: {allowed: true}
- name: a bucket that only starts like ours is denied
  config: config.yaml
  object: {<<: *service, spec: {predictor: {model: {storageUri: "s3://acme-models@other/llama"}}}}
  expect: {policy: storage-uris, message: [s3://acme-models]}
- name: a hub is denied
  config: config.yaml
  object: {<<: *service, spec: {predictor: {model: {storageUri: "hf://meta-llama/llama"}}}}
  expect: {policy: storage-uris}
- name: a predictor without a model is left alone
  config: config.yaml
  object: {<<: *service, spec: {predictor: {containers: [{name: main, image: app}]}}}
  expect: {allowed: true}
