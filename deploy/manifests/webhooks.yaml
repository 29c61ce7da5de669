# Generated from deploy/chart by scripts/manifests.sh.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: lanyard
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
  annotations:
    admissions.enforcer/disabled: "true"
    cert-manager.io/inject-ca-from: lanyard-system/lanyard
webhooks:
  # Never called, since it has no rules. It holds the caBundle for the entries that Lanyard adds.
  - name: anchor.lanyard.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    clientConfig:
      service:
        namespace: "lanyard-system"
        name: lanyard
        port: 443
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: lanyard
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
  annotations:
    admissions.enforcer/disabled: "true"
    cert-manager.io/inject-ca-from: lanyard-system/lanyard
webhooks:
  # Never called, since it has no rules. It holds the caBundle for the entries that Lanyard adds.
  - name: anchor.lanyard.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    clientConfig:
      service:
        namespace: "lanyard-system"
        name: lanyard
        port: 443
