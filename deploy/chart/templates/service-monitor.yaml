{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  namespace: {{ quote .Release.Namespace }}
  name: lanyard
  labels:
    {{- merge (include "lanyard.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: lanyard
  endpoints:
    - port: admin
{{- end }}
