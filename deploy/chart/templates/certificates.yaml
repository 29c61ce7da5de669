{{- if eq .Values.certificate.source "cert-manager" }}
{{- if not .Values.certificate.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "lanyard.metadata" (list . "lanyard-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "lanyard.metadata" (list . "lanyard-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: lanyard-ca
  duration: 87600h
  # The key is kept, so a renewed CA still vouches for the certificate that the pods serve.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: lanyard-self-signed}
  secretName: lanyard-ca
  secretTemplate:
    labels:
      {{- include "lanyard.labels" . | nindent 6 }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "lanyard.metadata" (list . "lanyard-ca") | nindent 2 }}
spec:
  ca: {secretName: lanyard-ca}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "lanyard.metadata" (list . "lanyard") | nindent 2 }}
spec:
  dnsNames: [lanyard.{{ .Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  duration: {{ .Values.certificate.lifetime }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    {{- .Values.certificate.issuerRef | default (dict "kind" "Issuer" "name" "lanyard-ca") | toYaml | nindent 4 }}
  secretName: lanyard-tls
  # `lanyard uninstall` finds the Secret by these.
  secretTemplate:
    labels:
      {{- include "lanyard.labels" . | nindent 6 }}
{{- end }}
