{{- define "lanyard.labels" -}}
{{- $own := dict "app.kubernetes.io/name" "lanyard" "app.kubernetes.io/part-of" "lanyard" }}
{{- merge $own (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{/* A cluster-scoped object's metadata, given a list of the root, the name and maybe more `labels` and `annotations`. */}}
{{- define "lanyard.clusterMetadata" -}}
{{- $values := (first .).Values }}
{{- $more := index (append . dict) 2 -}}
name: {{ index . 1 }}
labels:
  {{- merge (include "lanyard.labels" (first .) | fromYaml) ($more.labels | default dict) | toYaml | nindent 2 }}
{{- with merge (dict) ($more.annotations | default dict) ($values.commonAnnotations | default dict) }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The same in the release's namespace. */}}
{{- define "lanyard.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "lanyard.clusterMetadata" . }}
{{- end }}

{{/* With defaults of its own, since `helm upgrade --reuse-values` brings none for a new value. */}}
{{- define "lanyard.ports" -}}
{{- merge (dict) (.Values.ports | default dict) (dict "webhook" 8443 "admin" 8080) | toYaml }}
{{- end }}

{{/* The audit's interval, or nothing if it is off. It has defaults of its own for the same reason. */}}
{{- define "lanyard.auditInterval" -}}
{{- $audit := .Values.audit | default dict }}
{{- if dig "enabled" true $audit }}{{ dig "interval" "1h" $audit }}{{ end }}
{{- end }}

{{/* The documents of one Tracker file as a JSON list, given a list of the root and the file's name. */}}
{{- define "lanyard.trackerFile" -}}
{{- $namespaces := (first .).Values.operatorNamespaces }}
{{- $text := (first .).Files.Get (printf "policies/trackers/%s.yaml" (last .)) | required (printf "the chart lacks the Tracker file %s" (last .)) }}
{{- $text = replace "namespace: cert-manager\n" (printf "namespace: %q\n" $namespaces.certManager) $text }}
{{- $text = replace "sap-btp-operator # management" (quote $namespaces.sapManagement) $text }}
{{- $text = replace "sap-btp-operator # release" (quote $namespaces.sapRelease) $text }}
{{- $trackers := list }}
{{- range splitList "\n---\n" $text }}
  {{- $trackers = append $trackers (fromYaml .) }}
{{- end }}
{{- toJson $trackers }}
{{- end }}

{{/*
The Trackers that need permissions, as a JSON list: those that are on, and those that have labels to take off.
Lanyard's record names the latter. Without a cluster `lookup` finds nothing, and only `cleanup` tells.
*/}}
{{- define "lanyard.permittedTrackers" -}}
{{- $record := lookup "v1" "ConfigMap" .Release.Namespace "lanyard-record" | dig "data" dict }}
{{- $trackers := list }}
{{- range $name, $state := .Values.trackers }}
  {{- range include "lanyard.trackerFile" (list $ $name) | fromJsonArray }}
    {{- if and (eq .kind "Tracker") (or $state (hasKey $record .metadata.name)) }}
      {{- $trackers = append $trackers . }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $trackers }}
{{- end }}

{{/* "<group>/<plural>" for a parent or a reference. The plurals of the shipped kinds are all regular. */}}
{{- define "lanyard.resource" -}}
{{- $group := regexReplaceAll "/?[^/]*$" (.apiVersion | default "v1") "" }}
{{- $stem := .kind | default "Secret" | lower }}
{{- $stem = regexReplaceAll "s$" $stem "se" }}
{{- $stem = regexReplaceAll "([^aeiou])y$" $stem "${1}ie" }}
{{- printf "%s/%ss" $group $stem }}
{{- end }}

{{/* What a list of Trackers needs beyond Secrets, as RBAC rules. */}}
{{- define "lanyard.trackerRules" -}}
{{- $patched := dict }}
{{- $read := dict }}
{{- range . }}
  {{- $_ := set $patched (include "lanyard.resource" .spec.parent) "get, list, watch, patch" }}
  {{- if hasKey (.spec.onChange | default dict) "restart" }}
    {{- $_ := set $read (ternary "apps/replicasets" "apps/controllerrevisions" (eq .spec.parent.kind "Deployment")) "list" }}
  {{- end }}
  {{- range .spec.references }}
    {{- $resource := include "lanyard.resource" . }}
    {{- if eq $resource "/configmaps" }}
      {{- $_ := set $patched $resource "get, list, watch, patch" }}
    {{- else if ne $resource "/secrets" }}
      {{- $_ := set $read $resource "get, list, watch" }}
    {{- end }}
    {{- if eq (.reach | default "") "Granted" }}
      {{- $_ := set $read "gateway.networking.k8s.io/referencegrants" "get, list, watch" }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $resource, $verbs := merge $patched $read }}
- apiGroups: [{{ splitList "/" $resource | first | quote }}]
  resources: [{{ splitList "/" $resource | last }}]
  verbs: [{{ $verbs }}]
{{- end }}
{{- end }}
