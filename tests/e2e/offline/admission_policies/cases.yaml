# Each case has a namespace of its name, labelled tier: prod, and writes the ConfigMap probe there.
- name: holds
  policy: {validations: [{expression: "oldObject == null && request.operation == 'CREATE' && !has(request.subResource)"}]}
- name: no-message
  policy: {validations: [{expression: "object.metadata.name != 'probe'"}]}
  denied: "failed expression: object.metadata.name != 'probe'"
- name: message-expression
  policy: {validations: [{expression: "false", messageExpression: "'in ' + namespaceObject.metadata.labels.tier", message: plain}]}
  denied: in prod
- name: message-expression-fails
  policy: {validations: [{expression: "false", messageExpression: "'a' + object.data.none", message: plain}]}
  denied: plain
- name: message-expression-of-two-lines
  policy: {validations: [{expression: "false", messageExpression: "'a\\nb'", message: plain}]}
  denied: plain

# Updates
- name: update-denied
  policy: &frozen {validations: [{expression: "oldObject == null || object.data.a == oldObject.data.a", message: frozen}]}
  old: {data: {a: "1"}}
  object: {data: {a: "2"}}
  denied: frozen
- name: update-admitted
  policy: *frozen
  old: {data: {a: "1"}}
  object: {data: {a: "1", b: "2"}}
- name: update-excuses-nothing
  policy: &never {validations: [{expression: "false", message: never}]}
  old: {data: {a: "1"}}
  object: {data: {a: "2"}}
  denied: never
- name: other-operation
  policy:
    <<: *never
    matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}
  old: {data: {a: "1"}}

# Errors
- name: error-denies
  policy: &broken {validations: [{expression: "object.data.none == 'x'"}]}
  object: &data {data: {a: "1"}}
  denied: "no such key: none"
- name: error-ignored
  policy: {<<: *broken, failurePolicy: Ignore}
  object: *data
- name: only-the-error-is-ignored
  policy: {failurePolicy: Ignore, validations: [{expression: "object.data.none == 'x'"}, {expression: "false", message: second}]}
  object: *data
  denied: second
- name: error-only-warns
  policy: *broken
  binding: &warn {validationActions: [Warn]}
  object: *data
  warned: ["no such key: none"]
- name: each-failure-warns
  policy: {validations: [{expression: "false", message: first}, {expression: "true"}, {expression: "false", message: third}]}
  binding: *warn
  warned: [first, third]
- name: audit-annotation-error-denies
  policy: {auditAnnotations: [{key: k, valueExpression: "string(object.data.none)"}]}
  binding: *warn
  object: *data
  denied: "no such key: none"
- name: unused-variable
  policy:
    variables: [{name: bad, expression: object.data.none}, {name: a, expression: object.data.a}, {name: b, expression: "variables.a + '0'"}]
    validations: [{expression: "variables.b == '10'"}]
  object: *data

# Conditions
- name: condition-holds
  policy: {<<: *never, matchConditions: [{name: a, expression: "namespaceObject == null"}]}
  denied: never
- name: condition-false-beside-an-error
  policy: {<<: *never, matchConditions: [&error {name: a, expression: "object.data.none == 'x'"}, {name: b, expression: "false"}]}
  object: *data
- name: condition-error
  policy: {<<: *never, matchConditions: [*error]}
  object: *data
  denied: "no such key: none"
- name: condition-error-ignored
  policy: {<<: *never, failurePolicy: Ignore, matchConditions: [*error]}
  object: *data

# Selectors and rules
- name: namespace-not-selected
  policy: {<<: *never, matchConstraints: {namespaceSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [prod]}]}}}
- name: object-not-selected
  policy: *never
  binding: &labelled {matchResources: {objectSelector: {matchLabels: {watched: "yes"}}}}
- name: old-object-selected
  policy: *never
  binding: *labelled
  old: {metadata: {labels: {watched: "yes"}}}
  denied: never
- name: excluded-by-name
  policy: *never
  binding: {matchResources: {excludeResourceRules: [&all {apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"], resourceNames: [probe]}]}}
- name: another-is-excluded
  policy: *never
  binding: {matchResources: {excludeResourceRules: [{<<: *all, resourceNames: [other]}]}}
  denied: never
- name: other-scope
  policy: *never
  binding: {matchResources: {resourceRules: [{<<: *all, scope: Cluster}]}}

# Params
- name: param-by-name
  policy: &limited
    paramKind: {apiVersion: v1, kind: ConfigMap}
    validations: [{expression: "int(object.data.a) <= int(params.data.most)", messageExpression: "'over ' + params.metadata.name"}]
  binding: {paramRef: {name: none, parameterNotFoundAction: Deny}}
  params: {none: {data: {most: "0"}}}
  object: *data
  denied: over none
- name: params-by-selector
  policy: *limited
  binding: {<<: *warn, paramRef: {selector: {matchLabels: {limit: "yes"}}, parameterNotFoundAction: Deny}}
  params:
    first: {metadata: &limit {labels: {limit: "yes"}}, data: {most: "0"}}
    roomy: {metadata: *limit, data: {most: "5"}}
    second: {metadata: *limit, data: {most: "-1"}}
    unlabelled: {data: {most: "0"}}
  object: *data
  warned: [over first, over second]
- name: param-in-another-namespace
  policy: *limited
  binding: {paramRef: {name: none, namespace: default, parameterNotFoundAction: Allow}}
  params: {none: {metadata: {namespace: default}, data: {most: "0"}}}
  object: *data
  denied: over none
- name: param-missing-allowed
  policy: *limited
  binding: {paramRef: {name: absent, parameterNotFoundAction: Allow}}
  object: *data
- name: param-missing-denies-under-warn
  policy: *limited
  binding: {<<: *warn, paramRef: {name: absent, parameterNotFoundAction: Deny}}
  object: *data
  denied: param
- name: param-missing-ignored
  policy: {<<: *limited, failurePolicy: Ignore}
  binding: {paramRef: {name: absent, parameterNotFoundAction: Deny}}
  object: *data
- name: no-param-ref
  policy: {paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: "params != null", message: no params}]}
  denied: no params
