{{- define "lanyard.labels" -}}
app.kubernetes.io/name: lanyard
app.kubernetes.io/part-of: lanyard
{{- end }}

{{/* The start of a cluster-scoped object's metadata, given its name. */}}
{{- define "lanyard.clusterMetadata" -}}
name: {{ . }}
labels:
  {{- include "lanyard.labels" . | nindent 2 }}
{{- end }}

{{/* The same in the release's namespace, given a list of the root and the name. */}}
{{- define "lanyard.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "lanyard.clusterMetadata" (last .) }}
{{- end }}

{{/* The Trackers that are switched on, as a JSON list. Their permissions are derived from it too. */}}
{{- define "lanyard.trackers" -}}
{{- $trackers := list }}
{{- $namespaces := .Values.operatorNamespaces }}
{{- range $name, $enabled := .Values.trackers }}
  {{- if $enabled }}
    {{- $text := $.Files.Get (printf "policies/trackers/%s.yaml" $name) | required (printf "the chart lacks the Tracker file %s" $name) }}
    {{- $text = replace "namespace: cert-manager\n" (printf "namespace: %q\n" $namespaces.certManager) $text }}
    {{- $text = replace "sap-btp-operator # management" (quote $namespaces.sapManagement) $text }}
    {{- $text = replace "sap-btp-operator # release" (quote $namespaces.sapRelease) $text }}
    {{- range splitList "\n---\n" $text }}
      {{- $trackers = append $trackers (fromYaml .) }}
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

{{/* What the enabled Trackers need beyond Secrets, as RBAC rules. */}}
{{- define "lanyard.trackerRules" -}}
{{- $patched := dict }}
{{- $read := dict }}
{{- range include "lanyard.trackers" . | fromJsonArray }}
  {{- $_ := set $patched (include "lanyard.resource" .spec.parent) "get, list, watch, patch" }}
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
