{{- with .Values.grafanaDashboard }}
{{- if .enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "lanyard.metadata" (list $ "lanyard-dashboard" .) | nindent 2 }}
data:
  lanyard.json: |
    {{- $.Files.Get "dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
