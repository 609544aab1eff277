apiVersion: v1
kind: Service
metadata: {{- include "admitd.metadata" (dict "namespace" .Release.Namespace) | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: admitd}
  ports:
    - {name: https, port: {{ .Values.service.port }}, targetPort: https}
    - {name: metrics, port: 8080, targetPort: metrics}
    {{- with include "admitd.servingPort" . }}
    - {name: serving-api, port: {{ . }}}
    {{- end }}
