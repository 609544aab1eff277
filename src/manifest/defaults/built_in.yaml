# What the API server fills in, by `Kind.group`. A key in lower case is a part that several kinds have.
#
# Each step may have:
#   at:    the paths of the maps that it is about, with `*` for each item. Default: the whole object.
#   when:  fields of that map, each with the values for which the step applies. `null` stands for a missing field.
#   if:    a field that the map must have.
#   set:   fields to add where they are missing, at any depth.
#   copy:  the same, with the value of another field: `{to: from}`.
#   like:  a part whose steps apply there.
#   last:  true if the API server does it only after the mutating phase of a create.

container:
  - set: {resources: {}, terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File}
  - {at: [ports.*], set: {protocol: TCP}}
  - {at: [env.*.valueFrom], like: fieldReferences}
  - at: [livenessProbe, readinessProbe, startupProbe]
    set: {timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3}
  - {at: [livenessProbe, readinessProbe, startupProbe, lifecycle.postStart, lifecycle.preStop], like: handler}
handler:
  - {at: [httpGet], set: {path: /, scheme: HTTP}}
  - {at: [grpc], set: {service: ""}}
fieldReferences:
  - {at: [fieldRef], set: {apiVersion: v1}}
  - {at: [resourceFieldRef], set: {divisor: "0"}}
volumeSource:
  - {at: [hostPath], set: {type: ""}}
  - {at: [iscsi], set: {iscsiInterface: default}}
  - {at: [rbd], set: {pool: rbd, user: admin, keyring: /etc/ceph/keyring}}
  - {at: [azureDisk], set: {cachingMode: ReadWrite, fsType: ext4, kind: Shared, readOnly: false}}
volume:
  - like: volumeSource
  - {at: [configMap, secret, projected, downwardAPI], set: {defaultMode: 420}}
  - {at: [downwardAPI.items.*, projected.sources.*.downwardAPI.items.*], like: fieldReferences}
  - {at: [projected.sources.*.serviceAccountToken], set: {expirationSeconds: 3600}}
  - {at: [ephemeral.volumeClaimTemplate], like: claimTemplate}
claimTemplate:
  - set: {metadata: {}, spec: {volumeMode: Filesystem, resources: {}}}
podSpec:
  - set: {restartPolicy: Always, dnsPolicy: ClusterFirst, schedulerName: default-scheduler}
  - set: {terminationGracePeriodSeconds: 30, securityContext: {}}
  - copy: {serviceAccountName: serviceAccount}
  - copy: {serviceAccount: serviceAccountName}
  - {at: [containers.*, initContainers.*], like: container}
  - {at: [volumes.*], like: volume}
podTemplate:
  - set: {metadata: {}}
  - {at: [spec], like: podSpec}
hostPorts:
  - {at: [containers.*.ports.*, initContainers.*.ports.*], copy: {hostPort: containerPort}}
generation:
  - {last: true, set: {metadata: {generation: 1}}}

Pod:
  - like: generation
  - {at: [spec], like: podSpec, set: {enableServiceLinks: true}}
  - {at: [spec.containers.*.resources, spec.initContainers.*.resources], copy: {requests: limits}}
  - {at: [spec], when: {hostNetwork: [true]}, like: hostPorts}
  - {at: [spec], when: {priorityClassName: [null]}, set: {priority: 0, preemptionPolicy: PreemptLowerPriority}}
  - {last: true, set: {status: {phase: Pending}}}
PodTemplate:
  - like: generation
  - {at: [template], like: podTemplate}
ReplicationController:
  - like: generation
  - set: {spec: {replicas: 1}, status: {replicas: 0}}
  - {at: [spec], when: {selector: [null]}, copy: {selector: template.metadata.labels}}
  - {when: {metadata.labels: [null]}, copy: {metadata.labels: spec.template.metadata.labels}}
  - {at: [spec.template], like: podTemplate}
Deployment.apps:
  - like: generation
  - set: {spec: {replicas: 1, revisionHistoryLimit: 10, progressDeadlineSeconds: 600, strategy: {type: RollingUpdate}}, status: {}}
  - {at: [spec.strategy], when: {type: [RollingUpdate]}, set: {rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}}
  - {at: [spec.template], like: podTemplate}
ReplicaSet.apps:
  - like: generation
  - set: {spec: {replicas: 1}, status: {replicas: 0}}
  - {at: [spec.template], like: podTemplate}
StatefulSet.apps:
  - like: generation
  - set: {spec: {replicas: 1, revisionHistoryLimit: 10, podManagementPolicy: OrderedReady, serviceName: "", updateStrategy: {}}}
  - set: {spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}}, status: {replicas: 0, availableReplicas: 0}}
  - {at: [spec.updateStrategy], when: {type: [null]}, set: {type: RollingUpdate, rollingUpdate: {}}}
  - {at: [spec.updateStrategy.rollingUpdate], set: {partition: 0}}
  - {at: [spec.volumeClaimTemplates.*], like: claimTemplate, set: {apiVersion: v1, kind: PersistentVolumeClaim, status: {phase: Pending}}}
  - {at: [spec.template], like: podTemplate}
DaemonSet.apps:
  - like: generation
  - set: {spec: {revisionHistoryLimit: 10, updateStrategy: {type: RollingUpdate}}}
  - set: {status: {currentNumberScheduled: 0, desiredNumberScheduled: 0, numberMisscheduled: 0, numberReady: 0}}
  - {at: [spec.updateStrategy], when: {type: [RollingUpdate]}, set: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}
  - {at: [spec.template], like: podTemplate}
  - {last: true, set: {metadata: {annotations: {deprecated.daemonset.template.generation: "1"}}}}

podFailurePolicy:
  - {at: [podFailurePolicy.rules.*.onPodConditions.*], set: {status: "True"}}
Job.batch:
  - like: generation
  - {at: [spec], when: {parallelism: [null]}, set: {completions: 1}}
  - {at: [spec], when: {backoffLimitPerIndex: [null]}, set: {backoffLimit: 6}}
  - {at: [spec], when: {podFailurePolicy: [null]}, set: {podReplacementPolicy: TerminatingOrFailed}}
  - set: {spec: {backoffLimit: 2147483647, podReplacementPolicy: Failed}}
  - set: {spec: {parallelism: 1, completionMode: NonIndexed, suspend: false, manualSelector: false}, status: {}}
  - {when: {metadata.labels: [null]}, copy: {metadata.labels: spec.template.metadata.labels}}
  - {at: [spec], like: podFailurePolicy}
  - {at: [spec.template], like: podTemplate}
CronJob.batch:
  - like: generation
  - set: {spec: {concurrencyPolicy: Allow, suspend: false, successfulJobsHistoryLimit: 3, failedJobsHistoryLimit: 1}, status: {}}
  - {at: [spec.jobTemplate], set: {metadata: {}}}
  - {at: [spec.jobTemplate.spec], like: podFailurePolicy}
  - {at: [spec.jobTemplate.spec.template], like: podTemplate}

nodePorts:
  - {at: [ports.*], set: {nodePort: 30000}}
Service:
  - set: {spec: {type: ClusterIP, sessionAffinity: None}, status: {loadBalancer: {}}}
  - {at: [spec.ports.*], set: {protocol: TCP}, copy: {targetPort: port}}
  - {at: [spec], when: {sessionAffinity: [ClientIP]}, set: {sessionAffinityConfig: {clientIP: {timeoutSeconds: 10800}}}}
  - {at: [spec], when: {type: [ClusterIP, NodePort, LoadBalancer]}, set: {internalTrafficPolicy: Cluster}}
  - {at: [spec], when: {type: [NodePort, LoadBalancer]}, set: {externalTrafficPolicy: Cluster}}
  - {at: [spec], when: {type: [ClusterIP]}, if: externalIPs, set: {externalTrafficPolicy: Cluster}}
  - {at: [spec], when: {type: [LoadBalancer]}, set: {allocateLoadBalancerNodePorts: true}}
  # The API server picks the address and the node ports. These stand in for them.
  - {last: true, at: [spec], when: {type: [NodePort, LoadBalancer], allocateLoadBalancerNodePorts: [true, null]}, like: nodePorts}
  - {last: true, at: [spec], when: {clusterIP: [None], selector: [null]}, set: {ipFamilyPolicy: RequireDualStack, ipFamilies: [IPv4, IPv6]}}
  - {last: true, at: [spec], when: {clusterIP: [None]}, set: {clusterIPs: [None]}}
  - last: true
    at: [spec]
    when: {type: [ClusterIP, NodePort, LoadBalancer]}
    set: {clusterIP: 192.0.2.1, clusterIPs: [192.0.2.1], ipFamilies: [IPv4], ipFamilyPolicy: SingleStack}
Endpoints:
  - {at: [subsets.*.ports.*], set: {protocol: TCP}}
Ingress.networking.k8s.io:
  - like: generation
  - set: {spec: {}, status: {loadBalancer: {}}}
NetworkPolicy.networking.k8s.io:
  - like: generation
  - set: {spec: {podSelector: {}}}
  - {at: [spec.ingress.*.ports.*, spec.egress.*.ports.*], set: {protocol: TCP}}
  - {at: [spec], when: {egress: [null]}, set: {policyTypes: [Ingress]}}
  - {at: [spec], set: {policyTypes: [Ingress, Egress]}}

Namespace:
  - {last: true, set: {spec: {finalizers: [kubernetes]}, status: {phase: Active}}}
Secret:
  - set: {type: Opaque}
ResourceQuota:
  - set: {spec: {}, status: {}}
LimitRange:
  - {at: [spec.limits.*], when: {type: [Container]}, copy: {default: max}}
  - {at: [spec.limits.*], when: {type: [Container]}, copy: {defaultRequest: default}}
  - {at: [spec.limits.*], when: {type: [Container]}, copy: {defaultRequest: min}}
PriorityClass.scheduling.k8s.io:
  - like: generation
  - set: {preemptionPolicy: PreemptLowerPriority, value: 0}
PodDisruptionBudget.policy:
  - like: generation
  - set: {spec: {}, status: {currentHealthy: 0, desiredHealthy: 0, disruptionsAllowed: 0, expectedPods: 0}}
HorizontalPodAutoscaler.autoscaling:
  - set: {spec: {minReplicas: 1}, status: {desiredReplicas: 0}}
  - {when: {apiVersion: [autoscaling/v1]}, set: {spec: {targetCPUUtilizationPercentage: 80}, status: {currentReplicas: 0}}}
  - when: {apiVersion: [autoscaling/v2]}
    set: {spec: {metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]}}
  - at: [spec.behavior]
    set:
      scaleUp:
        stabilizationWindowSeconds: 0
        selectPolicy: Max
        policies: [{type: Pods, value: 4, periodSeconds: 15}, {type: Percent, value: 100, periodSeconds: 15}]
      scaleDown: {selectPolicy: Max, policies: [{type: Percent, value: 100, periodSeconds: 15}]}

PersistentVolumeClaim:
  - like: claimTemplate
  - {last: true, set: {metadata: {finalizers: [kubernetes.io/pvc-protection]}, status: {phase: Pending}}}
PersistentVolume:
  - {at: [spec], like: volumeSource, set: {persistentVolumeReclaimPolicy: Retain, volumeMode: Filesystem}}
  - {last: true, set: {metadata: {finalizers: [kubernetes.io/pv-protection]}, status: {phase: Pending}}}
StorageClass.storage.k8s.io:
  - set: {reclaimPolicy: Delete, volumeBindingMode: Immediate}

roleBinding:
  - {at: [roleRef], set: {apiGroup: rbac.authorization.k8s.io}}
  - {at: [subjects.*], when: {kind: [User, Group]}, set: {apiGroup: rbac.authorization.k8s.io}}
RoleBinding.rbac.authorization.k8s.io:
  - like: roleBinding
ClusterRoleBinding.rbac.authorization.k8s.io:
  - like: roleBinding

deviceRequest:
  - set: {allocationMode: ExactCount}
  - {when: {allocationMode: [ExactCount]}, set: {count: 1}}
  - {at: [tolerations.*], set: {operator: Equal}}
claimSpec:
  - set: {devices: {}}
  - {at: [devices.requests.*.exactly, devices.requests.*.firstAvailable.*], like: deviceRequest}
  # In v1beta1, a request has the fields of `exactly` itself.
  - {at: [devices.requests.*], when: {exactly: [null], firstAvailable: [null]}, like: deviceRequest}
ResourceClaim.resource.k8s.io:
  - set: {spec: {}, status: {}}
  - {at: [spec], like: claimSpec}
ResourceClaimTemplate.resource.k8s.io:
  - set: {spec: {metadata: {}, spec: {}}}
  - {at: [spec.spec], like: claimSpec}
