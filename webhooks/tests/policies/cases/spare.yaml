preemptible work at apply:
  state:
    - {is: cluster-quota pool, spec: {namespaces: [team], limits: {gpus: 8}}}
    - {is: deployment web, spec: {replicas: 4, template: &t2 {spec: &two {containers: [{resources: {limits: {nvidia.com/gpu: 2}}}]}}}}
  base: {is: job, labels: &label {admitd.dev/preemptible: "true"}, spec: {parallelism: 2, template: *t2}}
  cases:
    is no part of used: {charge: [0, 0]}
    with the label on its template too: {new: {labels: null, spec: {template: {metadata: {labels: *label}}}}, charge: [0, 0]}
    a model service as well:
      new: {is: isvc, spec: {parallelism: null, template: null, predictor: {minReplicas: 2, model: {resources: {limits: {nvidia.com/gpu: 2}}}}}}
      charge: [0, 0]
    without the label its denial mentions that:
      new: {labels: null}
      denied: ['needs 4 GPUs … and 0 are free … With the label admitd.dev/preemptible: "true" it could borrow spare GPUs.']
    it is warned if it will wait:
      state: [&holder {is: pod holder, labels: *label, spec: {containers: [{resources: {limits: {nvidia.com/gpu: 6}}}]}}]
      warned: ["Job x is preemptible and will wait: it needs 4 GPUs, and ClusterGPUQuota pool has fewer to spare"]
    it is refused if it could never fit: {new: {spec: {parallelism: 5}}, denied: ["needs 10 GPUs, and could never borrow so many … at most 8"]}
    unless a raise is to come:
      state: [{is: cluster-quota pool, spec: {namespaces: [team], limits: {gpus: 8}, raises: [{gpus: 2, reason: nights, daily: {from: "20:00", until: "07:00"}}]}}]
      new: {spec: {parallelism: 5}}
      warned: [will wait]
    and by a floor:
      state: [{is: cluster-quota pool, spec: {namespaces: [team], limits: {gpus: 8}, minPriority: high}}]
      denied: [has priority normal]
    and by a spent budget:
      state: [&spent {is: cluster-quota pool, spec: {namespaces: [team], budget: {gpuHours: 1}}, status: {spent: {month: 2027-01, gpuHours: 2}}}]
      denied: ["Job x needs spare GPUs, but budget.gpuHours"]
    which does not keep it suspended:
      state: [*spent]
      old: {annotations: {admitd.dev/preempted: "true"}, spec: {suspend: true}}
    taking the label off is growth: {old: {}, new: {labels: null}, denied: ["Job x needs 4 GPUs … and 0 are free"]}
    another value is warned of:
      new: {labels: {admitd.dev/preemptible: "yes"}, spec: {suspend: true}}
      warned: ['"yes" does not make it preemptible']
    with nothing to preempt it, it is regular:
      config: {reconcilers: {gpu-preemption: {enabled: false}}}
      denied: [needs 4 GPUs]
      warned: [gpu-preemption is off]

a preemptible Pod:
  state:
    - {is: cluster-quota pool, spec: {namespaces: [team], limits: {gpus: 8}}}
    - {is: replica-set replicas, uid: true, labels: *label, spec: {replicas: 2, template: *t2}}
    - {is: job whole, uid: true, labels: *label, spec: {parallelism: 2, template: *t2}}
  base: {is: pod, owner: replica-set replicas, spec: *two}
  cases:
    gets its workload's label:
      patched: {metadata: &inherited {labels: *label, annotations: {admitd.dev/inherits-preemptible: "true"}}}
    and a grace period that is short enough:
      config: {reconcilers: {gpu-preemption: {maxGraceSeconds: 45}}}
      new: {spec: {terminationGracePeriodSeconds: 86400}}
      patched: {metadata: *inherited, spec: {terminationGracePeriodSeconds: 45}}
    waits if there is no spare room:
      state: [&full {is: pod full, labels: *label, spec: {containers: [{resources: {limits: {nvidia.com/gpu: 8}}}]}}]
      patched: {metadata: *inherited, spec: &gated {schedulingGates: [{name: admitd.dev/quota}]}}
      warned: [will wait for room]
    or if it starts whole:
      new: {owner: job whole}
      patched: {metadata: *inherited, spec: *gated}
      warned: [its Pods start together]
    or if others wait:
      state: [{is: pod earlier, labels: *label, spec: {<<: *two, schedulingGates: [{name: admitd.dev/quota}]}}]
      patched: {metadata: *inherited, spec: *gated}
      warned: [other Pods wait for the same GPUs]
    a bare one waits too, and is warned:
      state: [*full]
      new: {owner: null, labels: *label}
      patched: {spec: *gated}
      warned: [will wait for room, if this Pod is preempted it is gone]
    one that says otherwise is regular:
      state: [&regular {is: deployment regular, spec: {replicas: 4, template: *t2}}]
      new: {labels: {admitd.dev/preemptible: "false"}}
      patched: {spec: *gated}
      warned: ["0 are free"]
    taking its label off is growth:
      state: [*regular, {is: pod, labels: *label, spec: *two}]
      old: {owner: null, labels: *label}
      new: {owner: null}
      denied: ["Pod x needs 2 GPUs, and 0 are free"]
    and too late once it is being preempted:
      old: {labels: *label, status: &target {conditions: [{type: DisruptionTarget, status: "True", reason: PreemptionByQuota}]}}
      new: {status: *target}
      denied: [too late to make it regular]
    no delete gives it longer to stop:
      new: {labels: *label}
      request: {operation: DELETE, options: {gracePeriodSeconds: 121}}
      denied: [must stop within 120 s]

a regular Pod beside preemptible work:
  state:
    - {is: cluster-quota pool, spec: {namespaces: [team, rival], limits: {gpus: 8}}}
    - *full
  base: {is: pod, spec: *two}
  cases:
    waits for the preemption, and is charged meanwhile:
      patched: &awaiting {metadata: {annotations: {admitd.dev/awaits-preemption: "true"}}, spec: *gated}
      warned: ["Pod x needs 2 GPUs that preemptible work under ClusterGPUQuota pool has yet to give back"]
      charge: [2, 0]
    one that names its Node waits too, and is tied to that Node in another way:
      new: {spec: {nodeName: big}}
      patched:
        <<: *awaiting
        spec:
          <<: *gated
          nodeName: null
          tolerations: [{operator: Exists, effect: NoSchedule}]
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [big]}]}]
      warned: [has yet to give back]
    so that no other takes its room:
      state: [{is: pod rival/first, annotations: {admitd.dev/awaits-preemption: "true"}, spec: {containers: [{resources: {limits: {nvidia.com/gpu: 7}}}], <<: *gated}}]
      denied: ["Pod x needs 2 GPUs, and 1 is free"]
    its gate stays until the room is back:
      state: [{is: pod, spec: {<<: *two, schedulingGates: [{name: admitd.dev/quota}]}}]
      old: {spec: *gated}
      denied: [has yet to give back]
    the annotation needs room too:
      state: [*regular]
      old: {spec: *gated}
      new: *awaiting
      denied: ["Pod x needs 2 GPUs, and 0 are free"]
    a Pod that would take too long to stop is regular, whatever its label:
      state: [{is: pod full, labels: *label, spec: {terminationGracePeriodSeconds: 121, containers: [{resources: {limits: {nvidia.com/gpu: 8}}}]}}]
      denied: ["0 are free"]
