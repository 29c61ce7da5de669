{{- /* Values that are each valid, but not together. */}}
{{- $certificate := .Values.certificate }}
{{- if and (has true (values .Values.trackers)) (not .Values.rbac.secrets) }}
{{- fail "the shipped Trackers read Secrets: set rbac.secrets to true, or switch them off" }}
{{- end }}
{{- if and (eq $certificate.source "lanyard") (or $certificate.issuerRef $certificate.caBundle) }}
{{- fail "certificate.issuerRef and certificate.caBundle need certificate.source cert-manager" }}
{{- end }}
{{- if and $certificate.caBundle (not $certificate.issuerRef) }}
{{- fail "certificate.caBundle needs certificate.issuerRef" }}
{{- end }}
{{- if and .Values.clientAuth.names (not .Values.clientAuth.caConfigMap) }}
{{- fail "clientAuth.names needs clientAuth.caConfigMap" }}
{{- end }}
{{- $ports := include "lanyard.ports" . | fromYaml }}
{{- if eq $ports.webhook $ports.admin }}
{{- fail "ports.webhook and ports.admin must differ" }}
{{- end }}
{{- range $name, $_ := .Values.policyOverrides }}
{{- if not (get $.Values.policies $name) }}
{{- fail (printf "policyOverrides.%s needs policies.%s to be true" $name $name) }}
{{- end }}
{{- end }}
{{- if eq (toString .Values.enabled) "false" }}
{{- fail "enabled: false works only through a parent chart's `condition`, as in `condition: lanyard.enabled`" }}
{{- end }}
{{- if has .Release.Namespace (list "default" "kube-system") }}
{{- fail "Lanyard reviews nothing in its own namespace, so give it one to itself: --namespace lanyard-system --create-namespace" }}
{{- end }}
