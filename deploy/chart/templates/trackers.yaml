{{- range include "lanyard.trackers" . | fromJsonArray }}
---
apiVersion: {{ .apiVersion }}
kind: {{ .kind }}
metadata:
  {{- include "lanyard.clusterMetadata" .metadata.name | nindent 2 }}
spec:
  {{- toYaml .spec | nindent 2 }}
{{- end }}
