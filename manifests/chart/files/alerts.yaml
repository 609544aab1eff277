# Prometheus rules. The runbook in the manual says what to do about each.
groups:
  - name: admitd
    rules:
      - alert: AdmitdDown
        expr: absent(admitd_build_info)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of admitd is being scraped, so guarded writes may be failing.
      - alert: AdmitdNotRegistered
        expr: max by (configuration) (admitd_registration_in_sync) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.configuration }} configuration lacks admitd's entries, so policies may not apply."
      - alert: AdmitdRegistrationKeepsChanging
        expr: sum by (configuration) (increase(admitd_registration_writes_total[1h])) > 5
        labels: {severity: warning}
        annotations:
          summary: "Something keeps wiping the {{ $labels.configuration }} configuration."
      - alert: AdmitdUnauthenticatedCalls
        expr: sum(rate(admitd_unauthenticated_requests_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reviews keep coming without a current token, from a stranger or through a registration that is not admitd's.
      - alert: AdmitdPaused
        expr: max by (configuration) (admitd_registration_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.configuration }} configuration is still paused."
      - alert: AdmitdViewDegraded
        expr: min by (resource) (admitd_view_synced) == 0 or max by (resource) (admitd_view_staleness_seconds) > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "admitd cannot watch {{ $labels.resource }}, and denies what depends on them."
      - alert: AdmitdLedgerFailing
        expr: sum(rate(admitd_ledger_swaps_total{result="error"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The quota ledger cannot be used, so GPU growth is denied.
      - alert: AdmitdCertificateExpiring
        expr: min(admitd_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The serving certificate expires within a week.
      - alert: AdmitdConfigBroken
        expr: min(admitd_config_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config file is broken. Running replicas keep the last good one, but new ones cannot start.
      - alert: AdmitdSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(admitd_admission_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One review in a hundred takes over a second.
      - alert: AdmitdReconcilerFailing
        expr: (admitd_reconcile_failing > 0 or admitd_reconcile_synced == 0) and ignoring (reconciler) admitd_leader == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The reconciler {{ $labels.reconciler }} cannot do all its work."
      - alert: GPUQuotaExceeded
        expr: max by (namespace, gpuquota) (llmkube_gpuquota_used_gpu_count - llmkube_gpuquota_gpu_count_limit) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "GPUQuota {{ $labels.namespace }}/{{ $labels.gpuquota }} is over its limit, and admits no growth."
      - alert: QuotaNearLimit
        # A namespaced GPUQuota is a team's own, and often full.
        expr: max by (quota, measure) (admitd_quota_used{quota!~".*/.*"} / (admitd_quota_limit > 0)) >= 0.9 <= 1
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "ClusterGPUQuota {{ $labels.quota }} uses {{ $value | humanizePercentage }} of its {{ $labels.measure }}."
      - alert: QuotaOverLimit
        expr: max by (quota, measure) (admitd_quota_used{quota!~".*/.*"} - admitd_quota_limit) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "ClusterGPUQuota {{ $labels.quota }} is over its limit of {{ $labels.measure }}."
      - alert: QuotaPodsWaiting
        expr: max by (quota) (admitd_quota_waiting{measure="gpus"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Pods that need {{ $value }} GPUs are waiting for room under the quota {{ $labels.quota }}."
      - alert: QuotaNotReady
        expr: min by (quota) (admitd_quota_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The quota {{ $labels.quota }} does not work as it is written."
      - alert: QuotaBudgetNearEnd
        expr: max by (quota, measure) (admitd_quota_spent / (admitd_quota_budget > 0)) >= 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "ClusterGPUQuota {{ $labels.quota }} has spent {{ $value | humanizePercentage }} of this month's {{ $labels.measure }}."
