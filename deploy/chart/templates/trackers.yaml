{{- range $name, $state := .Values.trackers }}
{{- if eq (toString $state) "true" }}
{{- range include "lanyard.trackerFile" (list $ $name) | fromJsonArray }}
{{- $restart := dig "onChange" "restart" nil .spec }}
{{- if and (kindIs "map" $restart) (kindIs "map" $.Values.stagedRestarts) }}
  {{- $_ := set $restart "staged" $.Values.stagedRestarts }}
{{- else if and (kindIs "map" $restart) $.Values.stagedRestarts }}
  {{- $_ := set $restart "staged" dict }}
{{- end }}
{{- if and .spec.onChange $.Values.suspend }}
  {{- $_ := set .spec "suspend" true }}
{{- end }}
{{- if and .spec.onChange $.Values.suspendWhen }}
  {{- $_ := set .spec "suspendWhen" $.Values.suspendWhen }}
{{- end }}
---
apiVersion: {{ .apiVersion }}
kind: {{ .kind }}
metadata:
  {{- include "lanyard.clusterMetadata" (list $ .metadata.name) | nindent 2 }}
spec:
  {{- toYaml .spec | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
