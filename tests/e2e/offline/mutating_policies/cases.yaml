# Each is applied to a Pod with the label `app`, and the containers `a` and `b`. `params` is a ConfigMap with an `image`.
- name: label
  mutations: ["Object{metadata: Object.metadata{labels: {'team': namespaceObject.metadata.name}}}"]
- name: sidecar-gets-defaults
  mutations:
    - "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'proxy', image: params.data.image, ports: [Object.spec.containers.ports{containerPort: 80}]}]}}"
- name: order-of-items
  mutations:
    - "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'c', image: 'c'}, Object.spec.containers{name: 'b', workingDir: '/b'}]}}"
- name: each-container
  policy: {variables: [{name: value, expression: "string(size(object.spec.containers))"}]}
  mutations:
    - |
      Object{spec: Object.spec{containers: object.spec.containers.map(c, Object.spec.containers{
        name: c.name, env: [Object.spec.containers.env{name: 'NEW', value: variables.value}]})}}
- name: second-sees-first
  mutations:
    - "[JSONPatch{op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey('example.com/a'), value: '1'}]"
    - "Object{metadata: Object.metadata{annotations: {'labels': string(size(object.metadata.labels))}}}"
- name: patch-with-an-object
  mutations:
    - "[JSONPatch{op: 'add', path: '/spec/tolerations/-', value: Object.spec.tolerations{key: 'gpu', operator: 'Exists'}}, JSONPatch{op: 'remove', path: '/spec/containers/0/env'}]"
- name: failed-test
  mutations:
    - "[JSONPatch{op: 'add', path: '/metadata/labels/a', value: '1'}, JSONPatch{op: 'test', path: '/metadata/labels/app', value: 'other'}]"
- name: condition
  policy: {matchConditions: [{name: never, expression: "object.metadata.labels.app != 'web'"}]}
  mutations: ["Object{metadata: Object.metadata{labels: {'a': '1'}}}"]
- name: reinvoked
  policy: {reinvocationPolicy: IfNeeded}
  mutations: ["Object{metadata: Object.metadata{labels: {'runs': object.metadata.labels.?runs.orValue('') + 'x'}}}"]
- name: ignored-error
  policy: {failurePolicy: Ignore}
  mutations:
    - "[JSONPatch{op: 'remove', path: '/spec/none'}]"
    - "Object{metadata: Object.metadata{labels: {'a': '1'}}}"
- name: missing-path
  mutations: ["[JSONPatch{op: 'remove', path: '/spec/none'}]"]
  denied: does not apply
- name: missing-field
  mutations: ["Object{metadata: Object.metadata{labels: {'a': object.metadata.labels.none}}}"]
  denied: no such key
- name: atomic-map
  mutations: ["Object{spec: Object.spec{nodeSelector: {'a': 'b'}}}"]
  denied: atomic
- name: atomic-list
  mutations: ["Object{spec: Object.spec{tolerations: [Object.spec.tolerations{operator: 'Exists'}]}}"]
  denied: atomic
