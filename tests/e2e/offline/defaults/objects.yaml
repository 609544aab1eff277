# A minimal and a typical object of each kind that gets defaults. The first item holds only anchors.
- - &labels {app: web}
  - &selector {matchLabels: *labels}
  - &small {metadata: {labels: *labels}, spec: {containers: [{name: main, image: app}]}}
  - &once {spec: {restartPolicy: Never, containers: [{name: main, image: "app:1"}]}}
  - &spec
    hostPID: false
    imagePullSecrets: []
    nodeName: null
    serviceAccount: runner
    nodeSelector: {pool: ""}
    initContainers:
      - {name: init, image: "registry.example:5000/init", resources: {requests: {cpu: 2}}}
      - {name: side, image: "app:latest", restartPolicy: Always, resources: {requests: {memory: 0.5Gi}}}
    containers:
      - name: main
        image: app:1
        securityContext: {privileged: false}
        resources: {limits: {cpu: 0.5, memory: 1024Mi, example.com/disk: 2}, requests: {cpu: 100m}}
        ports: [{containerPort: 80}]
        env:
          - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
          - {name: NONE, value: ""}
        volumeMounts: [{name: bare, mountPath: /a, readOnly: false}]
        livenessProbe: {httpGet: {port: 80}, periodSeconds: 0}
        readinessProbe: {grpc: {port: 81}}
        startupProbe: {tcpSocket: {port: 80}}
        lifecycle: {preStop: {httpGet: {port: 80}}}
      - {name: pinned, image: "app@sha256:0123456789012345678901234567890123456789012345678901234567890123"}
    volumes:
      - {name: bare}
      - {name: a, configMap: {name: a}}
      - {name: b, secret: {secretName: b}}
      - {name: c, projected: {sources: [{serviceAccountToken: {path: t}}, {downwardAPI: {items: [{path: p, fieldRef: {fieldPath: metadata.name}}]}}]}}
      - {name: d, downwardAPI: {items: [{path: p, fieldRef: {fieldPath: metadata.name}}]}}
      - {name: e, hostPath: {path: /a}}
      - {name: f, emptyDir: {sizeLimit: 0.5Gi}}
      - {name: g, ephemeral: {volumeClaimTemplate: {spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1.5Gi}}}}}}
      - {name: h, iscsi: {targetPortal: "192.0.2.1", iqn: "iqn.2026-01.com.example:a", lun: 1}}
      - {name: i, rbd: {monitors: [a], image: b}}
      - {name: j, azureDisk: {diskName: a, diskURI: "https://example.com/a"}}
  - &large {metadata: {labels: *labels}, spec: *spec}
  - &target {apiVersion: apps/v1, kind: Deployment, name: web}
  - &role {kind: ClusterRole, name: view}
  - &subjects [{kind: User, name: a}, {kind: Group, name: b}, {kind: ServiceAccount, name: c, namespace: d, apiGroup: ""}]
  - &oneDevice {devices: {requests: [{name: gpu, exactly: {deviceClassName: example.com}}]}}
  - &devices
    devices:
      requests:
        - {name: all, exactly: {deviceClassName: example.com, allocationMode: All}}
        - {name: any, firstAvailable: [{name: a, deviceClassName: example.com, count: 2}, {name: b, deviceClassName: example.com}]}

- {apiVersion: v1, kind: Pod, <<: *small}
- {apiVersion: v1, kind: Pod, metadata: {labels: {}, annotations: {empty: ""}}, spec: {<<: *spec, hostNetwork: true}}
- {apiVersion: v1, kind: Pod, spec: {<<: *spec, resources: {limits: {cpu: 4, memory: 4Gi}}, tolerations: [{operator: Exists}]}}
- {apiVersion: v1, kind: Pod, spec: {containers: [{name: main, image: app, resources: {limits: {cpu: 1, memory: 1Gi}}}]}}
- {apiVersion: v1, kind: Pod, spec: {containers: [{name: main, image: app}], resources: {limits: {cpu: 1, memory: 1Gi}}}}
- {apiVersion: v1, kind: PodTemplate, template: *once}
- {apiVersion: v1, kind: PodTemplate, template: *large}
- {apiVersion: v1, kind: ReplicationController, spec: {template: *small}}
- {apiVersion: v1, kind: ReplicationController, metadata: {labels: {own: a}}, spec: {replicas: 0, selector: *labels, template: *large}}
- {apiVersion: apps/v1, kind: Deployment, spec: {selector: *selector, template: *small}}
- {apiVersion: apps/v1, kind: Deployment, spec: {paused: false, strategy: {rollingUpdate: {maxSurge: 0}}, selector: *selector, template: *large}}
- {apiVersion: apps/v1, kind: Deployment, spec: {strategy: {type: Recreate}, selector: *selector, template: *small}}
- {apiVersion: apps/v1, kind: ReplicaSet, spec: {selector: *selector, template: *small}}
- {apiVersion: apps/v1, kind: ReplicaSet, spec: {replicas: 3, minReadySeconds: 0, selector: *selector, template: *large}}
- {apiVersion: apps/v1, kind: StatefulSet, spec: {selector: *selector, template: *small}}
- apiVersion: apps/v1
  kind: StatefulSet
  spec:
    serviceName: web
    updateStrategy: {type: RollingUpdate}
    persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
    volumeClaimTemplates: [{metadata: {name: data}, spec: *claim}]
    selector: *selector
    template: *large
- {apiVersion: apps/v1, kind: DaemonSet, spec: {selector: *selector, template: *small}}
- {apiVersion: apps/v1, kind: DaemonSet, spec: {updateStrategy: {type: OnDelete}, selector: *selector, template: *large}}
- {apiVersion: batch/v1, kind: Job, spec: {template: *once}}
- apiVersion: batch/v1
  kind: Job
  spec:
    completions: 4
    parallelism: 2
    completionMode: Indexed
    backoffLimitPerIndex: 1
    podFailurePolicy: &failures {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
    template: {metadata: {labels: *labels}, spec: {<<: *spec, restartPolicy: Never}}
- {apiVersion: batch/v1, kind: Job, metadata: {labels: {own: a}}, spec: {parallelism: 2, template: *once}}
- {apiVersion: batch/v1, kind: Job, spec: {manualSelector: true, selector: *selector, template: {<<: *once, metadata: {labels: *labels}}}}
- {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "@daily", jobTemplate: {spec: {template: *once}}}}
- apiVersion: batch/v1
  kind: CronJob
  spec:
    schedule: "@daily"
    concurrencyPolicy: Forbid
    jobTemplate: {spec: {podFailurePolicy: *failures, template: {spec: {<<: *spec, restartPolicy: Never}}}}

- {apiVersion: v1, kind: Service, spec: {ports: [{port: 80}]}}
- {apiVersion: v1, kind: Service, spec: {type: LoadBalancer, sessionAffinity: ClientIP, selector: {canary: ""}, ports: [{port: 80, targetPort: web}]}}
- {apiVersion: v1, kind: Service, spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}}
- {apiVersion: v1, kind: Service, spec: {type: NodePort, ports: [{port: 53, protocol: UDP}]}}
- {apiVersion: v1, kind: Service, spec: {clusterIP: None, selector: *labels}}
- {apiVersion: v1, kind: Service, spec: {clusterIP: None}}
- {apiVersion: v1, kind: Service, spec: {externalIPs: ["192.0.2.7"], ports: [{port: 80}]}}
- {apiVersion: v1, kind: Service, spec: {type: ExternalName, externalName: example.com}}
- {apiVersion: v1, kind: Endpoints}
- {apiVersion: v1, kind: Endpoints, subsets: [{addresses: [{ip: "192.0.2.1"}], ports: [{port: 80}]}]}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {defaultBackend: &backend {service: {name: web, port: {number: 80}}}}}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {rules: [{host: "", http: {paths: [{path: /, pathType: Prefix, backend: *backend}]}}]}}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {}}
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  spec: {podSelector: *selector, ingress: [{from: [{podSelector: {}}], ports: [{port: 80}]}], egress: [{}, {ports: [{port: 53}]}]}

- {apiVersion: v1, kind: Namespace}
- {apiVersion: v1, kind: Namespace, metadata: {labels: *labels}}
- {apiVersion: v1, kind: ConfigMap, data: {empty: "", limits: "0.5"}, binaryData: {}}
- {apiVersion: v1, kind: Secret}
- {apiVersion: v1, kind: Secret, data: {a: YQ==}, stringData: {a: b, c: d}}
- {apiVersion: v1, kind: ResourceQuota}
- {apiVersion: v1, kind: ResourceQuota, spec: {hard: {pods: 10, requests.memory: 1024Mi}}}
- {apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, max: {cpu: 2}}]}}
- apiVersion: v1
  kind: LimitRange
  spec: {limits: [{type: Container, min: {cpu: 0.1}, default: {memory: 1024Mi}, maxLimitRequestRatio: {cpu: 4}}, {type: Pod, max: {cpu: 8}}]}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 10}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 0, globalDefault: false, preemptionPolicy: Never}
- {apiVersion: policy/v1, kind: PodDisruptionBudget}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {maxUnavailable: 0, selector: {}}}
- {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, spec: {maxReplicas: 3, scaleTargetRef: *target}}
- {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {maxReplicas: 3, scaleTargetRef: *target}}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  spec:
    maxReplicas: 3
    scaleTargetRef: *target
    metrics:
      - {type: Pods, pods: {metric: {name: queue}, target: {type: AverageValue, averageValue: 0.5}}}
      - {type: External, external: {metric: {name: load}, target: {type: Value, value: 30}}}
    behavior: {scaleDown: {stabilizationWindowSeconds: 60}}

- {apiVersion: v1, kind: PersistentVolumeClaim, spec: *claim}
- {apiVersion: v1, kind: PersistentVolumeClaim, spec: {<<: *claim, storageClassName: "", volumeMode: Block}}
- {apiVersion: v1, kind: PersistentVolume, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1024Mi}, hostPath: {path: /a}}}
- apiVersion: v1
  kind: PersistentVolume
  spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1Ti}, persistentVolumeReclaimPolicy: Delete, csi: {driver: example.com, volumeHandle: a}}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disks}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disks, allowVolumeExpansion: false, parameters: {type: ""}}

- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: *role}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: *role, subjects: *subjects}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: *role}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: *role, subjects: *subjects}

- {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, spec: *oneDevice}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, spec: *devices}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, spec: {spec: *oneDevice}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, spec: {metadata: {labels: *labels}, spec: *devices}}
