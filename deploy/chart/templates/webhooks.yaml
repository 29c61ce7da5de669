{{- $certificate := .Values.certificate }}
{{- range list "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}
metadata:
  {{- include "lanyard.clusterMetadata" "lanyard" | nindent 2 }}
  annotations:
    # Otherwise AKS edits every namespaceSelector.
    admissions.enforcer/disabled: "true"
  {{- if and (eq $certificate.source "cert-manager") (not $certificate.caBundle) }}
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/lanyard
  {{- end }}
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
