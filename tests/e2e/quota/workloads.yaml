# One workload of each kind. Each comes to 6 GPUs.
apiVersion: apps/v1
kind: Deployment
metadata: {name: six, namespace: team}
spec:
  selector: {matchLabels: {app: six}}
  replicas: 6
  template: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 1}}}]}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: six, namespace: team}
spec:
  selector: {matchLabels: {app: six}}
  replicas: 3
  template: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 2}}}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: six, namespace: team}
spec:
  selector: {matchLabels: {app: six}}
  replicas: 2
  template: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 3}}}]}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: six, namespace: team}
spec:
  template: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 6}}}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: six, namespace: team}
spec:
  parallelism: 3
  template: {metadata: {labels: {app: six}}, spec: {restartPolicy: Never, containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 2}}}]}}
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: six, namespace: team}
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 3
    workerTemplate: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 1}}}]}}
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: six, namespace: team}
spec:
  replicatedJobs:
    - replicas: 3
      template:
        spec:
          template: {metadata: {labels: {app: six}}, spec: {restartPolicy: Never, containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 2}}}]}}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: six, namespace: team}
spec:
  headGroupSpec:
    template: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 0}}}]}}
  workerGroupSpecs:
    - replicas: 3
      template: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 2}}}]}}
---
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: six, namespace: team}
spec:
  rayClusterSpec:
    headGroupSpec:
      template: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 0}}}]}}
    workerGroupSpecs:
      - replicas: 3
        template: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 2}}}]}}
---
apiVersion: ray.io/v1
kind: RayService
metadata: {name: six, namespace: team}
spec:
  rayClusterConfig:
    headGroupSpec:
      template: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 0}}}]}}
    workerGroupSpecs:
      - replicas: 3
        template: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 2}}}]}}
---
apiVersion: kubeflow.org/v1
kind: Notebook
metadata: {name: six, namespace: team}
spec:
  template: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 6}}}]}}
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: six, namespace: team}
spec:
  pytorchReplicaSpecs:
    Worker:
      replicas: 3
      template: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 2}}}]}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: six, namespace: team}
spec:
  tasks:
    - replicas: 6
      template: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 1}}}]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: six, namespace: team}
spec:
  devices:
    requests:
      - name: gpu
        firstAvailable: [{name: any, deviceClassName: gpu.amd.com, count: 6}]
---
apiVersion: acme.io/v1
kind: Trainer
metadata: {name: six, namespace: team}
spec:
  workers: 2
  template: {metadata: {labels: {app: six}}, spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 2}}}]}}
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: six, namespace: team}
spec:
  mpiReplicaSpecs:
    Worker:
      replicas: 3
      template: {spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 2}}}]}}
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: six, namespace: team}
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 3
      template: {spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 2}}}]}}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: six, namespace: team}
spec:
  runtimeRef: {name: torch}
  trainer: {numNodes: 3, resourcesPerNode: {limits: {nvidia.com/gpu: 2}}}
---
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata: {name: six, namespace: team}
spec:
  components:
    - podSets: [{replicas: 3, path: template.spec.template}]
      template:
        apiVersion: batch/v1
        kind: Job
        metadata: {name: six}
        spec:
          parallelism: 3
          template: {spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 2}}}]}}
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: six, namespace: team}
spec:
  replicas: 3
  template: {spec: {containers: [{name: main, image: example, resources: {limits: {nvidia.com/gpu: 2}}}]}}
---
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: six, namespace: team}
spec:
  type: Python
  sparkVersion: "4.0.0"
  mainApplicationFile: local:///app.py
  driver: {}
  executor: {instances: 3, gpu: {name: nvidia.com/gpu, quantity: 2}}
---
apiVersion: apps.nvidia.com/v1alpha1
kind: NIMService
metadata: {name: six, namespace: team}
spec:
  image: {repository: example, tag: "1"}
  authSecret: ngc
  storage: {pvc: {name: models}}
  expose: {service: {port: 8000}}
  replicas: 3
  resources: {limits: {nvidia.com/gpu: 2}}
