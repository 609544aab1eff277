cluster-import:
  base: {is: discovered, spec: {name: id, displayName: prod, type: ROSA, importAsManagedCluster: true}}
  cases:
    ROSA: {state: [{is: managed prod, labels: {clusterID: id}}]}
    not flagged: {new: {spec: {type: OCP, importAsManagedCluster: false}}}
    all at once:
      new: {spec: {type: OCP, displayName: My Cluster, credential: {namespace: vault}}}
      denied: ["[cluster-import] spec.type: … OCP", spec.displayName, "spec.credential.namespace … vault"]
    a name that another import has:
      state: [{is: discovered other/y, spec: {displayName: prod, importAsManagedCluster: true}}]
      denied: [other/y]
    or another cluster: {state: [{is: managed prod, labels: {clusterID: someone}}], denied: [someone]}
    what was flagged already stays: {old: {spec: {type: OCP}}, new: {labels: {a: b}, spec: {type: OCP}}}
    warnings when the flag goes on:
      state: [{is: managed prod}]
      old: {spec: {importAsManagedCluster: false}}
      new: {annotations: {discovery.open-cluster-management.io/previously-auto-imported: "True"}}
      warned: [ManagedCluster prod, previously-auto-imported]

discovery-config:
  state: [{is: secret token}]
  base: {is: discovery discovery, spec: {credential: token}}
  cases:
    good: {new: {spec: {filters: {lastActive: 7, openShiftVersions: ["4.0"], clusterTypes: [ROSA]}}}}
    all at once:
      new:
        is: discovery
        annotations: {ocmBaseURL: "https://user:hunter2@example.com"}
        spec: {credential: A_b, filters: {lastActive: -1, openShiftVersions: ["4.1", "4.01"], regions: [" eu"]}}
      denied: [metadata.name, spec.credential, lastActive, "openShiftVersions[1]", "regions[0]", ocmBaseURL]
      warned: [A_b]
      unsaid: [hunter2]
    a listed base:
      config: {policies: {discovery-config: {allowedBaseUrls: ["https://example.com/"]}}}
      new: {annotations: {authBaseURL: "https://example.com"}}
    an old entry may move:
      old: {spec: {filters: {openShiftVersions: ["4"]}}}
      new: {spec: {filters: {openShiftVersions: ["4.1", "4"]}}}
    warnings: {new: {spec: {credential: later, filters: {clusterTypes: [rosa]}}}, warned: [rosa, later]}

wandb-networking:
  state: [{is: ingress-class nginx}]
  base: {is: wandb, spec: {networking: {mode: ingress}}}
  cases:
    managed by default:
      new: {spec: {networking: {ingress: {ingressClassName: nginx}}}}
      patched: {spec: {networking: {ingress: {managed: true}}}}
    external, of a class to come:
      new: {annotations: {admitd.dev/ingress-managed: "false"}, spec: {networking: {ingress: {ingressClassName: alb}}}}
      warned: [alb]
    no class, and a Gateway: {new: {spec: {networking: {gatewayAPI: {}}}}, denied: [ingress.ingressClassName, "networking.gatewayAPI:"]}
    a stored fault stays: {old: {}, new: {labels: {a: b}}}
    converted from v1:
      new: &converted {annotations: {legacy.operator.wandb.com/v1-values: "{}"}}
      warned: ["spec.networking.ingress.ingressClassName: … default class"]
    and written again: {old: *converted, new: *converted, warned: [ingress.ingressClassName]}
    a converted block needs its class:
      new: {annotations: {legacy.operator.wandb.com/v1-values: "{}"}, spec: {networking: {ingress: {managed: true}}}}
      denied: [ingress.ingressClassName]
    a conversion excuses nothing else:
      new: {annotations: {legacy.operator.wandb.com/v1-values: "{}"}, spec: {networking: {gatewayAPI: {}}}}
      denied: ["networking.gatewayAPI:"]
      warned: [ingress.ingressClassName]
    converted without a mode: {new: {annotations: {legacy.operator.wandb.com/v1-values: "{}"}, spec: {networking: {mode: null}}}}
    another mode: {new: {spec: {networking: {mode: mesh}}}, denied: [spec.networking.mode]}
    an Ingress in mode gateway: {new: {spec: {networking: {mode: gateway, ingress: {}}}}, denied: ["networking.ingress:", "networking.gatewayAPI:"]}
    a managed Gateway:
      new: {spec: {networking: {mode: gateway, gatewayAPI: {gateway: {managed: true, gatewayRef: {}}}}}}
      denied: [gateway.gatewayClassName, "gateway.gatewayRef:"]
    someone else's: {new: {spec: {networking: {mode: gateway, gatewayAPI: {gateway: {gatewayRef: {}}}}}}, denied: [gatewayRef.name]}
    no mode: {new: {spec: {networking: {mode: null, gatewayAPI: {}, tls: {certManager: {}}}}}, warned: [tls.certManager]}

inference-server-config:
  base: {is: server, spec: {modelServerConfig: {port: 8007}}}
  cases:
    agreeing ports: {new: {spec: {modelServerConfig: {options: "--port=8007 --api-port 1 --port 8007"}}}}
    no port: {new: {spec: {modelServerConfig: {port: null, options: --port 8007}}}, denied: [modelServerConfig.port]}
    bad flags: {new: {spec: {modelServerConfig: {options: --port 8008 --port}}}, denied: ["options: --port has", "8007, 8008"]}
    the launcher's: {new: {spec: {modelServerConfig: {port: 8001}}}, denied: ["8001"]}
    reserved keys and a bad list:
      new: {spec: {modelServerConfig: {labels: {k8s.io/a: b}, annotations: {inference.networking.k8s.io/active-ports: "1-2"}}}}
      denied: ["modelServerConfig.labels … k8s.io/a", "modelServerConfig.annotations … active-ports"]
    what a Pod can carry:
      new: {spec: {modelServerConfig: {labels: {example.com/model: Chat_7.b, empty: ""}, annotations: {model: org/model}}}}
    keys that it cannot:
      new: {spec: {modelServerConfig: {labels: {a b: c}, annotations: {a/b/c: d}}}}
      denied: ['modelServerConfig.labels: "a b" is no valid key', 'modelServerConfig.annotations: "a/b/c" is no valid key']
    a value that it cannot:
      new: &slash {spec: {modelServerConfig: {labels: {model: org/model}}}}
      denied: ['modelServerConfig.labels: "model" … no label value']
    a stored value stays: {old: *slash, new: *slash}
    but may not become another:
      old: *slash
      new: {spec: {modelServerConfig: {labels: {model: org/other}}}}
      denied: ["org/other … no label value"]
    a pool without its port:
      state: [{is: pool p, spec: {selector: {matchLabels: {inference-server-config: x, app: a}}, targetPorts: [{number: 1}]}}]
      warned: ["InferencePool p … 8007"]

port-discovery:
  base: {is: pod, labels: {app: a}}
  cases:
    tidied:
      new: {annotations: {inference.networking.k8s.io/active-ports: " 09,8,,9"}}
      patched: {metadata: {annotations: {inference.networking.k8s.io/active-ports: "8,9"}}}
    unless FMA declares it:
      new:
        annotations:
          inference.networking.k8s.io/active-ports: "9,8"
          dual-pods.llm-d.ai/isc-routing-metadata: '{"annotations":{"inference.networking.k8s.io/active-ports":"9,8"}}'
    no list: {new: {annotations: {inference.networking.x-k8s.io/port-discovery: "+1,2,70000"}}, denied: ['"+1", "70000"']}
    as it was: {old: &bad {annotations: {inference.networking.k8s.io/active-ports: x}}, new: *bad}
    two that differ:
      new: {annotations: {inference.networking.k8s.io/active-ports: "1", inference.networking.x-k8s.io/port-discovery: ""}}
      denied: ["active-ports … port-discovery"]
    a port that no pool has:
      state: [{is: pool p, spec: {selector: {matchLabels: {app: a}}, targetPorts: [{number: 1}]}}]
      new: {annotations: {inference.networking.k8s.io/active-ports: "1,2"}}
      warned: ["2 is no target port of InferencePool p"]

fma-managed-fields:
  base: {is: pod, labels: {dual-pods.llm-d.ai/dual: other}, annotations: {dual-pods.llm-d.ai/inference-server-config: a}}
  cases:
    create is free: {}
    every key at fault:
      old: {}
      new: &edit {labels: {dual-pods.llm-d.ai/dual: null}, annotations: {dual-pods.llm-d.ai/inference-server-config: b, dual-pods.llm-d.ai/status: ""}}
      denied: ["annotations[dual-pods.llm-d.ai/inference-server-config]", "labels[dual-pods.llm-d.ai/dual]"]
    the controller: {old: {}, new: *edit, request: {userInfo: {username: "system:serviceaccount:team:x-fma-controllers"}}}
    not another namespace's, by the status:
      old: {}
      new: *edit
      request: {subResource: status, userInfo: {username: "system:serviceaccount:peer:x-fma-controllers"}}
      denied: [inference-server-config, dual]
    unless it is listed:
      config: {policies: {fma-managed-fields: {controllerServiceAccounts: [peer/c]}}}
      old: {}
      new: *edit
      request: {userInfo: {username: "system:serviceaccount:peer:c"}}
