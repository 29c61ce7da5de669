{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "lanyard.metadata" (list . "lanyard" .Values.serviceMonitor) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: lanyard
  endpoints:
    - port: admin
{{- end }}
