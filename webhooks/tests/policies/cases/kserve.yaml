isvc-name:
  base: {is: isvc, spec: {predictor: {}}}
  cases:
    48 characters are quiet: {new: {is: isvc a23456789-123456789-123456789-123456789-12345678}}
    53 pass with a warning:
      new: {is: isvc a23456789-123456789-123456789-123456789-123456789-123}
      warned: ["[isvc-name] metadata.name: … -123-predictor … 58"]
    54 do not:
      new: {is: isvc a23456789-123456789-123456789-123456789-123456789-1234}
      denied: ["[isvc-name] metadata.name: … 54 … 53"]
      warned: ["58"]
    a stored name stays:
      old: {is: isvc 123456789-123456789-123456789-123456789-123456789-1234}
      new: {is: isvc 123456789-123456789-123456789-123456789-123456789-1234}
    a dot is no Service name: {new: {is: isvc llama-3.1}, denied: ["metadata.name … llama-3.1"]}
    a leading digit neither: {new: {is: isvc 7b}, denied: ["metadata.name … start with a letter"]}
    a prefix counts with five more:
      new: {is: isvc team/, metadata: {generateName: a23456789-123456789-123456789-123456789-12345678-}}
      denied: ["metadata.generateName … 54"]
      warned: ["58"]
    only a new canary is warned of:
      old: {is: isvc a23456789-123456789-123456789-123456789-123456789}
      new: {is: isvc a23456789-123456789-123456789-123456789-123456789, spec: {canary: [{predictor: {name: v2}}]}}
      warned: ["-v2-predictor"]
    63 characters with the namespace are quiet: {new: {is: isvc n23456789-123456789-123456789-123456789-12345678/chat}}
    a worker gets no host:
      new: {is: isvc n23456789-123456789-123456789-123456789-12345678/chat, spec: {predictor: {workerSpec: {}}}}
    64 make no host name:
      new: &long-host {is: isvc n23456789-123456789-123456789-123456789-123456789/chat}
      warned: ["metadata.name: … chat-predictor-n23456789 … 63"]
    a stored host name is not warned of again: {old: *long-host, new: *long-host}
    but a new transformer's and a new canary's are:
      old: *long-host
      new: {is: isvc n23456789-123456789-123456789-123456789-123456789/chat, spec: {transformer: {}, canary: [{predictor: {name: v2}}]}}
      warned: ["chat-transformer-n23456789 … 63", "chat-v2-predictor-n23456789 … 63"]
    one warning has both limits:
      new: {is: isvc a23456789-123456789-123456789-123456789-123456789}
      warned: ['-predictor" has over 58 … -predictor-team" has over 63']
    a worker of 58 characters is quiet:
      new: {is: isvc a23456789-123456789-123456789-123456789-1, spec: {predictor: {workerSpec: {}}}}
    one of 59 is not:
      new: {is: isvc a/a23456789-123456789-123456789-123456789-12, spec: {predictor: {workerSpec: {}}}}
      warned: ["-12-predictor-worker … 58"]
    a new worker takes the name of its predictor:
      old: {is: isvc a23456789-123456789-123456789-123456789, spec: {predictor: {name: v2}}}
      new: {is: isvc a23456789-123456789-123456789-123456789, spec: {predictor: {name: v2, workerSpec: {}}}}
      warned: ["-v2-predictor-worker … 58"]
    LLMKube's kind is another: {new: {is: service 7.b, spec: null}}

protected-namespaces:
  base: {is: graph kube-public/x}
  cases:
    a system namespace: {denied: ["[protected-namespaces] metadata.namespace: … kube-public"]}
    our own: {new: {is: llm admitd-system/x}, denied: [admitd-system]}
    an update passes: {old: {}, new: {labels: {a: b}}}
    a list replaces the defaults: {config: {policies: {protected-namespaces: {namespaces: [prod-*]}}}}
    but never our own:
      config: {policies: {protected-namespaces: {namespaces: [platform]}}}
      new: {is: isvc admitd-system/x}
      denied: [admitd-system]
    a prefix: {config: {policies: {protected-namespaces: {namespaces: [kube-*]}}}, denied: [kube-public]}
    the applications namespace, whatever the list:
      config: {policies: {protected-namespaces: {namespaces: []}}}
      state: [{is: dsci, spec: {}}]
      new: {is: isvc opendatahub/x}
      denied: [opendatahub]
    an empty one is none: {state: [{is: dsci, spec: {applicationsNamespace: ""}}], new: {is: isvc opendatahub/x}}

isvc-canary:
  base: {is: isvc}
  cases:
    three: {new: {spec: {canary: [{}, {}, {}]}}}
    four: {new: {spec: {canary: [{}, {}, {}, {}]}}, denied: ["[isvc-canary] spec.canary: … 4 … 3"]}
    five to four: {old: {spec: {canary: [{}, {}, {}, {}, {}]}}, new: {spec: {canary: [{}, {}, {}, {}]}}}

inference-graph:
  base: {is: graph}
  cases:
    its own Services:
      new:
        spec:
          nodes:
            root:
              steps:
                - serviceUrl: http://a.team.svc
                - serviceUrl: HTTPS://A.Team.svc.cluster.local.:8443/v1?to=b.other.svc@x
                - {serviceName: a, serviceUrl: ""}
    every trick, in order:
      new:
        spec:
          nodes:
            b: {steps: [{serviceName: a, serviceUrl: "http://a.other.svc"}]}
            a:
              steps:
                - serviceUrl: ftp://a.team.svc
                - serviceUrl: http://user:hunter2@a.team.svc
                - serviceUrl: http://a.team.svc\@example.com
                - serviceUrl: http://a.team.svc:0
                - serviceUrl: http://.team.svc
                - serviceUrl: http://a.team.svc.cluster.local.svc
                - serviceUrl: http://a.team.svc.
      denied:
        - "spec.nodes[a].steps[0].serviceUrl … http://"
        - "steps[1] … plain host"
        - "steps[2] … plain host"
        - "steps[3] … plain host"
        - "steps[4] … in this cluster"
        - "steps[5] … in this cluster"
        - "steps[6] … in this cluster"
        - 'spec.nodes[b].steps[0].serviceUrl … "other"'
      unsaid: [hunter2]
    another domain:
      config: {policies: {inference-graph: {clusterDomain: corp}}}
      new: {spec: {nodes: {a: {steps: [{serviceUrl: "http://a.team.svc.corp"}]}}}}
    an old URL may move:
      old: {spec: {nodes: {a: {steps: [{serviceUrl: "http://example.com"}]}}}}
      new: {spec: {nodes: {b: {steps: [{serviceUrl: "http://example.com"}]}}}}

nim-account:
  base: {is: account, spec: {apiKeySecret: {name: key}}}
  cases:
    its own name is no duplicate: {state: [{is: account}, {is: account other/y}]}
    a second one: {state: [{is: account first}], denied: ["[nim-account] metadata.namespace: … first"]}
    no spec: {new: {spec: null}, denied: [spec.apiKeySecret.name]}
    another namespace's key: {new: {spec: {apiKeySecret: {namespace: vault}}}, denied: ["spec.apiKeySecret.namespace … vault"]}
    unless that is allowed:
      config: {policies: {nim-account: {allowCrossNamespaceSecret: true}}}
      new: {spec: {apiKeySecret: {namespace: vault}}}
    only the rate that changed:
      old: {spec: {validationRefreshRate: 1d}}
      new: {spec: {validationRefreshRate: 1d, nimConfigRefreshRate: 0s}}
      denied: [spec.nimConfigRefreshRate]
    name and namespace are one value:
      old: {spec: {apiKeySecret: {namespace: vault}}}
      new: {spec: {apiKeySecret: {namespace: vault, name: other}}}
      denied: [spec.apiKeySecret.namespace]

ray-tls:
  config: {policies: {ray-tls: {image: sh}}}
  base:
    is: pod
    labels: {serving.kserve.io/inferenceservice: chat}
    spec: {containers: [{name: worker-container, env: [{name: RAY_USE_TLS, valueFrom: {}}]}]}
  cases:
    a worker:
      patched: &injected
        spec:
          containers:
            - name: worker-container
              env: [{name: RAY_USE_TLS, valueFrom: {}}]
              volumeMounts: [{name: ray-tls, mountPath: /etc/ray/tls}]
          volumes: [{name: ray-tls, emptyDir: {}}, {name: ray-tls-secret, secret: {secretName: ray-tls}}]
          initContainers: [sh]
    the image of the platform:
      config: {}
      state:
        - {is: dsci, spec: {applicationsNamespace: odh}}
        - {is: config-map admitd-system/odh-model-controller-parameters, data: {ray-tls-generator-image: ""}}
        - {is: config-map odh/odh-model-controller-parameters, data: {ray-tls-generator-image: sh}}
      patched: *injected
    no image: {config: {}, denied: ["[ray-tls] … policies.ray-tls.image"]}
    TLS off: {new: {spec: {containers: [{name: kserve-container, env: [{name: RAY_USE_TLS, value: "0"}]}]}}}
    a control plane Pod: {new: {labels: {control-plane: ""}}}
    the cluster's own Pods: {new: {is: pod kube-system/x}}
    what is there stays:
      new:
        spec:
          containers: [{name: kserve-container, env: [{name: RAY_USE_TLS}], volumeMounts: [{mountPath: /etc/ray/tls/}]}]
          volumes: [{name: ray-tls, hostPath: {}}]
      warned: ["spec.volumes[0] … ray-tls … emptyDir"]
      patched:
        spec:
          volumes: [{name: ray-tls, hostPath: {}}, {name: ray-tls-secret, secret: {secretName: ray-tls}}]
          initContainers: [sh]
    a wrong type has its path: {new: {spec: {containers: [{name: 7}]}}, denied: ["spec.containers[0].name: expected a string"]}
