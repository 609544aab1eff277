# Made-up records, for the guide to chargeback.
apiVersion: admitd.dev/v1alpha1
kind: GPUUsage
metadata:
  name: 2026-11.vision
  labels: {admitd.dev/month: "202611"}
spec:
  format: 1
  namespace: vision
  month: 2026-11
  through: "2026-12-01T00:00:10Z"
  currency: EUR
  groups:
    - quotas: [company, research]
      labels: {cost-center: cc-410}
      workloads:
        - {workload: jobs.batch/pretrain, model: h100, hourlyCost: 2.95, gpuSeconds: "345600,691200,691200,172800"}
        - {workload: notebooks.kubeflow.org/scratch, model: l4, hourlyCost: 0.71, gpuSeconds: "0,0,7001"}
---
apiVersion: admitd.dev/v1alpha1
kind: GPUUsage
metadata:
  name: 2026-11.speech
  labels: {admitd.dev/month: "202611"}
spec:
  format: 1
  namespace: speech
  month: 2026-11
  through: "2026-11-04T09:00:00Z"
  currency: EUR
  groups:
    - quotas: [company, research]
      labels: {cost-center: cc-410}
      workloads:
        - {workload: jobs.batch/finetune, model: h100, hourlyCost: 2.95, gpuSeconds: "0,100001"}
  gaps:
    - {from: "2026-11-02T13:53:20Z", to: "2026-11-02T13:53:41Z", pods: 1}
---
apiVersion: admitd.dev/v1alpha1
kind: GPUUsage
metadata:
  name: 2026-11.search
  labels: {admitd.dev/month: "202611"}
spec:
  format: 1
  namespace: search
  month: 2026-11
  through: "2026-11-04T00:00:00Z"
  currency: EUR
  groups:
    - quotas: [company, product]
      labels: {cost-center: cc-220}
      workloads:
        - {workload: deployments.apps/ranker, model: l4, hourlyCost: 0.71, gpuSeconds: "86400,86400,86400"}
---
apiVersion: admitd.dev/v1alpha1
kind: GPUUsage
metadata:
  name: 2026-12.vision
  labels: {admitd.dev/month: "202612"}
spec:
  format: 1
  namespace: vision
  month: 2026-12
  through: "2026-12-02T00:00:00Z"
  currency: EUR
  groups:
    - quotas: [company, research]
      labels: {cost-center: cc-410}
      workloads:
        - {workload: jobs.batch/pretrain, model: h100, hourlyCost: 2.95, gpuSeconds: "691200"}
