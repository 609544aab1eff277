{{- $tlsSecret := include "admitd.tlsSecret" . -}}
{{- /* With --reuse-values, the values of an earlier chart have neither of these keys. */ -}}
{{- $port := .Values.webhookPort | default 8443 | int -}}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) -}}
{{- if ne (toString .Values.rollOutConfig) "false" -}}
{{- $_ := set $annotations "admitd.dev/config-checksum" (include "admitd.config" . | sha256sum) -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "admitd.metadata" (dict "namespace" .Release.Namespace) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: admitd}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: admitd}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: admitd
      # A Service named admitd would set variables that start like admitd's flags.
      enableServiceLinks: false
      {{- range $key := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: admitd}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: admitd
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --config=/etc/admitd/config/config.yaml
            - --namespace={{ .Release.Namespace }}
            - --service=admitd
            - --service-port={{ .Values.service.port }}
            {{- if ne $port 8443 }}
            - --listen=:{{ $port }}
            {{- end }}
            - --log-format={{ .Values.logFormat }}
            {{- if $tlsSecret }}
            - --tls-cert=/etc/admitd/tls/tls.crt
            - --tls-key=/etc/admitd/tls/tls.key
            - --tls-ca=/etc/admitd/tls/ca.crt
            {{- end }}
            {{- if .Values.tls.clientCaConfigMap }}
            - --client-ca=/etc/admitd/client-ca/ca.crt
            {{- end }}
            {{- with .Values.otlp.endpoint }}
            - {{ printf "--otlp-endpoint=%s" . | quote }}
            {{- end }}
          {{- with .Values.env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ $port }}}
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/admitd/config, readOnly: true}
            {{- if $tlsSecret }}
            - {name: tls, mountPath: /etc/admitd/tls, readOnly: true}
            {{- end }}
            {{- if .Values.tls.clientCaConfigMap }}
            - {name: client-ca, mountPath: /etc/admitd/client-ca, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: admitd}}
        {{- with $tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.tls.clientCaConfigMap }}
        - {name: client-ca, configMap: {name: {{ quote . }}}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "admitd.metadata" (dict "namespace" .Release.Namespace) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: admitd}
