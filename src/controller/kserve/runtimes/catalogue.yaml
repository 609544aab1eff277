# The serving runtimes. `shared` only holds the anchors that `runtimes` refers to. A merge (`<<`) is
# shallow: a key beside it replaces the merged one as a whole. KServe fills in `{{…}}`.

shared:
  - &hf-home {name: HF_HOME, value: /tmp/hf_home}
  - &pod-ip {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
  - &port-8000 [{containerPort: 8000, protocol: TCP}]
  - &port-8080 [{containerPort: 8080, protocol: TCP}]
  - &shm-mount [{name: shm, mountPath: /dev/shm}]
  - &model-ready {path: "/v2/models/{{.Name}}/ready", port: 8080}
  - &restricted
    runAsNonRoot: true
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
  - &four-cpus
    requests: {cpu: "1", memory: 4Gi}
    limits: {cpu: "4", memory: 8Gi}

  - &vllm
    family: vllm
    version: v0.21.0
    modelType: generative
    metricsPort: 8080
    formats: [{name: vLLM, autoSelect: true}]
    container: &vllm-container
      command: [python, -m, vllm.entrypoints.openai.api_server]
      args: [--port=8080, --model=/mnt/models, "--served-model-name={{.Name}}"]
      env: [*hf-home]
      ports: *port-8080

  - &spyre
    <<: *vllm
    image: quay.io/vllm/vllm:latest
    accelerator: ibm.com/spyre_pf
    metricsPort: 8000
    schedulerName: spyre-scheduler
    volumes: [{name: shm, emptyDir: {medium: Memory, sizeLimit: 2Gi}}]
    # No command: the image's entrypoint sets the cards up.
    container: &spyre-container
      args: [--port=8000, --model=/mnt/models, "--served-model-name={{.Name}}"]
      env: [*hf-home]
      ports: *port-8000
      volumeMounts: *shm-mount

  # The head and the workers of a multi-node model. KServe sets the two sizes, and adds the GPUs.
  - &node-volumes [{name: shm, emptyDir: {medium: Memory, sizeLimit: 12Gi}}]
  - &node-container
    args:
      - --port=8080
      - --distributed-executor-backend=mp
      - --tensor-parallel-size=$(TENSOR_PARALLEL_SIZE)
      - --pipeline-parallel-size=$(PIPELINE_PARALLEL_SIZE)
      - --nnodes=$(PIPELINE_PARALLEL_SIZE)
      - --master-port=29500
    env: [*hf-home, *pod-ip]
    resources:
      requests: {cpu: "8", memory: 24Gi}
      limits: {cpu: "16", memory: 48Gi}
    volumeMounts: *shm-mount
  - &an-hour {periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 120}
  # A completion queues behind real requests, so it gets time.
  - &patient {periodSeconds: 60, timeoutSeconds: 60, failureThreshold: 3}
  - &head-healthy {path: /health, port: 8080}
  - &head-lists-model
    command:
      - sh
      - -c
      - curl -fsS "http://$HEAD_SVC:8080/v1/models" | grep -qF "\"$ISVC_NAME\""

  - &mlserver
    family: mlserver
    version: 1.7.1
    modelType: predictive
    serverType: mlserver
    metricsPort: 8082
    protocols: [v2]
  - &mlserver-container
    env:
      - {name: MLSERVER_HTTP_PORT, value: "8080"}
      - {name: MLSERVER_MODELS_DIR, value: /mnt/models}
      - {name: MLSERVER_MODEL_IMPLEMENTATION, value: "{{.Labels.modelClass}}"}
    ports: *port-8080
    securityContext: *restricted
    startupProbe:
      exec: {command: [sh, -c, "ls -A /mnt/models | grep -q ."]}
      periodSeconds: 10
      failureThreshold: 60
    readinessProbe: {httpGet: *model-ready, timeoutSeconds: 5}
    livenessProbe: {httpGet: *model-ready, timeoutSeconds: 5, initialDelaySeconds: 20, failureThreshold: 6}

runtimes:
  vllm-cuda:
    <<: *vllm
    displayName: vLLM on NVIDIA GPUs
    image: quay.io/vllm/vllm-cuda:latest
    accelerator: nvidia.com/gpu

  vllm-rocm:
    <<: *vllm
    displayName: vLLM on AMD GPUs
    image: quay.io/vllm/vllm-rocm:latest
    accelerator: amd.com/gpu

  vllm-gaudi:
    <<: *vllm
    displayName: vLLM on Intel Gaudi
    image: quay.io/opendatahub/vllm:fast-gaudi
    accelerator: habana.ai/gaudi
    formats: [{name: vLLM, autoSelect: false}]

  vllm-cpu:
    <<: *vllm
    displayName: vLLM on ppc64le and s390x CPUs
    image: quay.io/vllm/vllm:latest

  vllm-cpu-x86:
    <<: *vllm
    displayName: vLLM on x86 CPUs
    image: quay.io/vllm/vllm:latest

  vllm-spyre-x86:
    <<: *spyre
    displayName: vLLM on IBM Spyre (x86)
    volumes: [{name: spyre-models, emptyDir: {}}]
    container:
      <<: *spyre-container
      env:
        - *hf-home
        - {name: FLEX_COMPUTE, value: SENTIENT}
        - {name: FLEX_DEVICE, value: PF}
        - {name: VLLM_SPYRE_WARMUP_BATCH_SIZES, value: "4"}
        - {name: VLLM_SPYRE_WARMUP_PROMPT_LENS, value: "1024"}
        - {name: VLLM_SPYRE_WARMUP_NEW_TOKENS, value: "256"}
      volumeMounts: [{name: spyre-models, mountPath: /opt/ibm/spyre/models}]

  vllm-spyre-ppc64le:
    <<: *spyre
    displayName: vLLM on IBM Spyre (ppc64le)

  vllm-spyre-s390x:
    <<: *spyre
    displayName: vLLM on IBM Spyre (s390x)
    accelerator: ibm.com/spyre_vf
    container:
      <<: *spyre-container
      command:
        - bash
        - -c
        - source /etc/profile.d/ibm-aiu-setup.sh; exec python -m vllm.entrypoints.openai.api_server "$@"
        - vllm
      env:
        - *hf-home
        - {name: FLEX_DEVICE, value: VF}
        - {name: VLLM_SPYRE_USE_CB, value: "1"}
        - {name: VLLM_SPYRE_REQUIRE_PRECOMPILED_DECODERS, value: "1"}
        - {name: TORCH_SENDNN_CACHE_ENABLE, value: "1"}

  vllm-omni-cuda:
    <<: *vllm
    displayName: vLLM-Omni on NVIDIA GPUs
    image: quay.io/vllm/vllm-omni-cuda:latest
    accelerator: nvidia.com/gpu
    family: vllm-omni
    version: v0.22.0
    formats: [{name: vLLM-Omni, autoSelect: true}]
    container:
      <<: *vllm-container
      command: [vllm, serve]
      args: [--port=8080, --model=/mnt/models, "--served-model-name={{.Name}}", --omni]
      securityContext: *restricted

  vllm-multinode:
    <<: *vllm
    displayName: vLLM on NVIDIA GPUs of several nodes
    image: quay.io/vllm/vllm-cuda:latest
    accelerator: nvidia.com/gpu
    formats: [{name: vLLM, autoSelect: true, priority: 2}]
    volumes: *node-volumes
    container:
      <<: *node-container
      command: [vllm, serve, /mnt/models, "--served-model-name={{.Name}}", --node-rank=0, --master-addr=$(POD_IP)]
      ports: *port-8080
      startupProbe: {<<: *an-hour, httpGet: *head-healthy}
      readinessProbe: {httpGet: *head-healthy, timeoutSeconds: 10}
      livenessProbe:
        <<: *patient
        exec:
          command:
            - sh
            - -c
            - >-
              curl -fsS http://localhost:8080/v1/completions -H 'Content-Type: application/json'
              -d '{"model": "{{.Name}}", "prompt": "Hi", "max_tokens": 1}'
    workers:
      pipelineParallelSize: 2
      tensorParallelSize: 1
      volumes: *node-volumes
      # Its command is worker.sh.
      containers:
        - <<: *node-container
          startupProbe: {<<: *an-hour, exec: *head-lists-model}
          readinessProbe: {exec: *head-lists-model, timeoutSeconds: 10}
          livenessProbe:
            <<: *patient
            exec:
              command:
                - sh
                - -c
                - >-
                  curl -fsS "http://$HEAD_SVC:8080/v1/completions" -H 'Content-Type: application/json'
                  -d "{\"model\": \"$ISVC_NAME\", \"prompt\": \"Hi\", \"max_tokens\": 1}"

  ovms:
    objectName: kserve-ovms
    displayName: OpenVINO Model Server
    image: quay.io/opendatahub/openvino_model_server:2025.1-release
    accelerator: nvidia.com/gpu
    family: ovms
    version: v2026.1.0
    modelType: predictive
    metricsPort: 8888
    protocols: [v2, grpc-v2]
    formats:
      - {name: openvino_ir, version: opset13, autoSelect: true}
      - {name: onnx, version: "1"}
      - {name: tensorflow, version: "1", autoSelect: true}
      - {name: tensorflow, version: "2", autoSelect: true}
      - {name: paddle, version: "2", autoSelect: true}
      - {name: pytorch, version: "2", autoSelect: true}
    container:
      args:
        - "--model_name={{.Name}}"
        - --port=8001
        - --rest_port=8888
        - --model_path=/mnt/models
        - --file_system_poll_wait_seconds=0
        - --metrics_enable
      ports: [{containerPort: 8888, protocol: TCP}]

  mlserver:
    <<: *mlserver
    displayName: MLServer
    image: quay.io/opendatahub/mlserver:fast
    formats:
      - {name: sklearn, version: "0"}
      - {name: sklearn, version: "1"}
      - {name: xgboost, version: "1"}
      - {name: xgboost, version: "2"}
      - {name: lightgbm, version: "3"}
      - {name: lightgbm, version: "4"}
      - {name: onnx, version: "1"}
    container:
      <<: *mlserver-container
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "2", memory: 4Gi}

  mlserver-cuda:
    <<: *mlserver
    displayName: MLServer on NVIDIA GPUs
    image: quay.io/opendatahub/mlserver-cuda:fast
    accelerator: nvidia.com/gpu
    formats: [{name: onnx, version: "1"}]
    container:
      <<: *mlserver-container
      resources: *four-cpus

  autogluon:
    displayName: AutoGluon
    image: quay.io/opendatahub/odh-kserve-autogluon-server:odh-stable
    family: autogluon
    version: v0.1.0
    modelType: predictive
    metricsPort: 8080
    protocols: [v1, v2]
    formats: [{name: autogluon, version: "1", autoSelect: true}]
    volumes: [{name: tmp, emptyDir: {}}]
    container:
      args: ["--model_name={{.Name}}", --model_dir=/mnt/models, --http_port=8080]
      ports: *port-8080
      resources: *four-cpus
      securityContext: {<<: *restricted, readOnlyRootFilesystem: true}
      volumeMounts: [{name: tmp, mountPath: /tmp}]
      startupProbe: {httpGet: *model-ready, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 60}
      readinessProbe: {httpGet: *model-ready, timeoutSeconds: 5}
      livenessProbe: {httpGet: {path: /v2/health/live, port: 8080}, timeoutSeconds: 5}

  guardrails-detector-huggingface:
    displayName: Hugging Face detector for guardrails
    image: quay.io/trustyai/guardrails-detector-huggingface-runtime:latest
    accelerator: nvidia.com/gpu
    modelType: predictive
    metricsPort: 8000
    formats: [{name: guardrails-detector-hf-runtime, autoSelect: true}]
    container:
      command: [uvicorn, "app:app"]
      args: [--workers=1, --host=0.0.0.0, --port=8000, --log-config=/common/log_conf.yaml]
      env:
        - *hf-home
        - {name: MODEL_DIR, value: /mnt/models}
        - {name: DETECTOR_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      ports: *port-8000
