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
