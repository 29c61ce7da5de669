{{- range $name, $state := .Values.trackers }}
{{- if eq (toString $state) "true" }}
{{- range include "lanyard.trackerFile" (list $ $name) | fromJsonArray }}
---
apiVersion: {{ .apiVersion }}
kind: {{ .kind }}
metadata:
  {{- include "lanyard.clusterMetadata" .metadata.name | nindent 2 }}
spec:
  {{- toYaml .spec | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
