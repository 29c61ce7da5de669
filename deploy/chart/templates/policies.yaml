{{- range $name, $enabled := .Values.policies }}
{{- if $enabled }}
{{- $text := $.Files.Get (printf "policies/%s.yaml" $name) | default ($.Files.Get (printf "policies/optional/%s.yaml" $name)) }}
{{- $policy := required (printf "the chart lacks the policy file %s" $name) $text | fromYaml }}
---
apiVersion: {{ $policy.apiVersion }}
kind: {{ $policy.kind }}
metadata:
  {{- include "lanyard.clusterMetadata" (list $ $policy.metadata.name) | nindent 2 }}
spec:
  {{- mergeOverwrite $policy.spec (get $.Values.policyOverrides $name | default dict) | toYaml | nindent 2 }}
{{- end }}
{{- end }}
