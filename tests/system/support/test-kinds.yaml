# What the tests grant the chart's service account on top of the chart's own rules.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: test-kinds
rules:
  # For --register-url.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [create]
  # For policies that use `authorizer`.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # Attachments.
  - apiGroups: [""]
    resources: [configmaps, secrets, serviceaccounts]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [example.com]
    resources: [databases]
    verbs: [create]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create]
  # Parents, related kinds and params.
  - apiGroups: [""]
    resources: [namespaces, services]
    verbs: [get, list, watch, patch]
  - apiGroups:
      - apps
      - batch
      - cert-manager.io
      - example.com
      - external-secrets.io
      - gateway.networking.k8s.io
      - helm.toolkit.fluxcd.io
      - kubescape.io
      - kustomize.toolkit.fluxcd.io
      - monitoring.coreos.com
      - networking.k8s.io
      - postgresql.cnpg.io
      - scheduling.k8s.io
      - services.cloud.sap.com
      - source.toolkit.fluxcd.io
    resources: ["*"]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: test-kinds
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: test-kinds}
subjects:
  - {kind: ServiceAccount, name: lanyard, namespace: lanyard-system}
