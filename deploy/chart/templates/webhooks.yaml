{{- $certificate := .Values.certificate }}
{{- /* Otherwise AKS edits every namespaceSelector. */}}
{{- $annotations := dict "admissions.enforcer/disabled" "true" }}
{{- if and (eq $certificate.source "cert-manager") (not $certificate.caBundle) }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/lanyard" .Release.Namespace) }}
{{- end }}
{{- range list "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}
metadata:
  {{- include "lanyard.clusterMetadata" (list $ "lanyard" (dict "annotations" $annotations)) | nindent 2 }}
webhooks:
  # Never called, since it has no rules. It holds the caBundle for the entries that Lanyard adds.
  - name: anchor.lanyard.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    clientConfig:
      service:
        namespace: {{ quote $.Release.Namespace }}
        name: lanyard
        port: {{ $.Values.service.port }}
      {{- with $certificate.caBundle }}
      caBundle: {{ b64enc . }}
      {{- end }}
{{- end }}
