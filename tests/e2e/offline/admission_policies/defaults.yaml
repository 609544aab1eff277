# An object as it is written, and what is true of it by the time that a policy sees it.
- object:
    apiVersion: v1
    kind: Pod
    metadata: {labels: {}, annotations: {empty: ""}}
    spec:
      hostNetwork: true
      hostPID: false
      imagePullSecrets: []
      nodeName: null
      serviceAccount: runner
      initContainers: [{name: init, image: "registry.example:5000/init"}]
      containers:
        - name: main
          image: app:1
          securityContext: {privileged: false}
          resources: {limits: {cpu: 0.5, memory: 1024Mi, example.com/disk: 2}, requests: {cpu: 100m}}
          ports: [{containerPort: 80}]
          env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          volumeMounts: [{name: bare, mountPath: /a, readOnly: false}]
          livenessProbe: {httpGet: {port: 80}, periodSeconds: 0}
          readinessProbe: {exec: {command: [a]}}
          startupProbe: {tcpSocket: {port: 80}}
        - {name: latest, image: "app:latest"}
        - {name: pinned, image: "app@sha256:0123456789012345678901234567890123456789012345678901234567890123"}
      volumes:
        - {name: bare}
        - {name: a, configMap: {name: a}}
        - {name: b, secret: {secretName: b}}
        - {name: c, projected: {sources: [{configMap: {name: a}}]}}
        - {name: d, downwardAPI: {}}
        - {name: e, hostPath: {path: /a}}
        - {name: f, emptyDir: {sizeLimit: 0.5Gi}}
  then:
    - "!has(object.metadata.labels) && object.metadata.annotations.empty == ''"
    - "!has(object.spec.hostPID) && !has(object.spec.imagePullSecrets) && !has(object.spec.nodeName)"
    - "object.spec.serviceAccountName == 'runner' && object.spec.enableServiceLinks"
    - "object.spec.restartPolicy == 'Always' && object.spec.dnsPolicy == 'ClusterFirst' && object.spec.schedulerName == 'default-scheduler'"
    - "object.spec.terminationGracePeriodSeconds == 30 && object.spec.securityContext == {}"
    - "object.spec.containers.map(c, c.imagePullPolicy) == ['IfNotPresent', 'Always', 'IfNotPresent']"
    - "object.spec.initContainers[0].imagePullPolicy == 'Always' && object.spec.initContainers[0].resources == {}"
    - "object.spec.containers.all(c, c.terminationMessagePath == '/dev/termination-log' && c.terminationMessagePolicy == 'File')"
    - "object.spec.containers[0].resources.limits == {'cpu': '500m', 'memory': '1Gi', 'example.com/disk': '2'}"
    - "object.spec.containers[0].resources.requests == {'cpu': '100m', 'memory': '1Gi', 'example.com/disk': '2'}"
    - "object.spec.containers[0].securityContext.privileged == false && !has(object.spec.containers[0].volumeMounts[0].readOnly)"
    - "object.spec.containers[0].ports.all(p, p.protocol == 'TCP' && p.hostPort == 80)"
    - "object.spec.containers[0].env[0].valueFrom.fieldRef.apiVersion == 'v1'"
    - "[object.spec.containers[0]].all(c, [c.livenessProbe, c.readinessProbe, c.startupProbe].all(p, [p.timeoutSeconds, p.periodSeconds, p.successThreshold, p.failureThreshold] == [1, 10, 1, 3]))"
    - "object.spec.containers[0].livenessProbe.httpGet.path == '/' && object.spec.containers[0].livenessProbe.httpGet.scheme == 'HTTP'"
    - "object.spec.volumes[0].emptyDir == {} && object.spec.volumes[5].hostPath.type == '' && object.spec.volumes[6].emptyDir.sizeLimit == '512Mi'"
    - "[object.spec.volumes].all(v, [v[1].configMap, v[2].secret, v[3].projected, v[4].downwardAPI].all(s, s.defaultMode == 420))"
- object:
    apiVersion: apps/v1
    kind: Deployment
    spec: &workload
      selector: {matchLabels: {app: a}}
      template: &template
        metadata: {labels: {app: a}}
        spec: {containers: &containers [{name: main, image: app, resources: {limits: {cpu: 1}}}]}
  then:
    - "object.spec.replicas == 1 && object.spec.revisionHistoryLimit == 10 && object.spec.progressDeadlineSeconds == 600"
    - "object.spec.strategy.type == 'RollingUpdate'"
    - &of-templates "[object.spec.template.spec].all(s, s.dnsPolicy == 'ClusterFirst' && s.containers[0].imagePullPolicy == 'Always' && !has(s.enableServiceLinks) && !has(s.containers[0].resources.requests))"
- object: {apiVersion: apps/v1, kind: Deployment, spec: {<<: *workload, replicas: 0, paused: false}}
  then: ["object.spec.replicas == 0 && !has(object.spec.paused)"]
- object: {apiVersion: apps/v1, kind: ReplicaSet, spec: *workload}
  then: ["object.spec.replicas == 1", *of-templates]
- object: {apiVersion: v1, kind: ReplicationController, spec: {template: *template}}
  then: ["object.spec.replicas == 1", *of-templates]
- object: {apiVersion: apps/v1, kind: StatefulSet, spec: *workload}
  then:
    - "object.spec.replicas == 1 && object.spec.revisionHistoryLimit == 10 && object.spec.podManagementPolicy == 'OrderedReady'"
    - "object.spec.updateStrategy.type == 'RollingUpdate'"
    - *of-templates
- object: {apiVersion: apps/v1, kind: DaemonSet, spec: *workload}
  then: ["object.spec.revisionHistoryLimit == 10 && object.spec.updateStrategy.type == 'RollingUpdate'", *of-templates]
- object: {apiVersion: batch/v1, kind: Job, spec: &job {template: {spec: {restartPolicy: Never, containers: *containers}}}}
  then:
    - "object.spec.backoffLimit == 6 && object.spec.parallelism == 1 && object.spec.completions == 1"
    - "object.spec.completionMode == 'NonIndexed' && object.spec.suspend == false"
    - *of-templates
- object: {apiVersion: batch/v1, kind: Job, spec: {<<: *job, parallelism: 2}}
  then: ["!has(object.spec.completions)"]
- object: {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "0 0 * * *", jobTemplate: {spec: *job}}}
  then:
    - "object.spec.concurrencyPolicy == 'Allow' && object.spec.suspend == false"
    - "object.spec.successfulJobsHistoryLimit == 3 && object.spec.failedJobsHistoryLimit == 1"
    - "!has(object.spec.jobTemplate.spec.backoffLimit) && object.spec.jobTemplate.spec.template.spec.dnsPolicy == 'ClusterFirst'"
- object: {apiVersion: v1, kind: Service, spec: {ports: [{port: 80}]}}
  then:
    - "object.spec.type == 'ClusterIP' && object.spec.sessionAffinity == 'None'"
    - "object.spec.ports[0].protocol == 'TCP' && object.spec.ports[0].targetPort == 80"
- object: {apiVersion: v1, kind: Secret, data: {a: YQ==, b: YQ==}, stringData: {b: b}}
  then: ["object.type == 'Opaque' && object.data == {'a': 'YQ==', 'b': 'Yg=='} && !has(object.stringData)"]
- object: {apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1000M}}}}
  then: ["object.spec.volumeMode == 'Filesystem' && object.spec.storageClassName == '' && object.spec.resources.requests.storage == '1G'"]
- object: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}
  then: ["object.spec.minReplicas == 1"]
- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: ClusterRole, name: view}}
  then: ["object.roleRef.apiGroup == 'rbac.authorization.k8s.io'"]
