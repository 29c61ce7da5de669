{{- $trackers := include "lanyard.permittedTrackers" . | fromJsonArray -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "lanyard.metadata" (list . "lanyard") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "lanyard.metadata" (list . "lanyard") | nindent 2 }}
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [lanyard]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [lanyard-record]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [lanyard-fingerprint-key]
    verbs: [get, list, watch]
  {{- if eq .Values.certificate.source "lanyard" }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [lanyard-certificates]
    verbs: [get, list, watch, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "lanyard.clusterMetadata" (list $ "lanyard") | nindent 2 }}
rules:
  # No create, so that deleting them switches Lanyard off.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [lanyard]
    verbs: [get, list, watch, patch]
  - apiGroups: [lanyard.dev]
    resources: [admissionpolicies, policyexceptions, trackers]
    verbs: [list, watch]
  - apiGroups: [lanyard.dev]
    resources: [admissionpolicies/status, policyexceptions/status, trackers/status]
    verbs: [patch]
  # To see which reconcilers run in other programs.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  {{- if or .Values.rbac.secrets $trackers }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch]
  {{- end }}
  {{- if .Values.rbac.subjectAccessReviews }}
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
  {{- range .Values.rbac.generate }}
  - apiGroups: [{{ splitList "." . | rest | join "." | quote }}]
    resources: [{{ splitList "." . | first }}]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
  {{- if .Values.rbac.generate }}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [patch]
  {{- end }}
  {{- if include "lanyard.auditInterval" . }}
  # For the audit: its reports, and the kinds that policies are commonly about.
  - apiGroups: [openreports.io]
    resources: [clusterreports, reports]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [""]
    resources:
      - configmaps
      - endpoints
      - limitranges
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - podtemplates
      - replicationcontrollers
      - resourcequotas
      - serviceaccounts
      - services
    verbs: [list]
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses, ingresses, networkpolicies], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, clusterroles, rolebindings, roles]
    verbs: [list]
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [csistoragecapacities, storageclasses], verbs: [list]}
  {{- end }}
  {{- with include "lanyard.trackerRules" $trackers | trim }}
  {{- . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "lanyard.clusterMetadata" (list $ "lanyard-aggregated") | nindent 2 }}
# No `rules`: that field is the aggregation controller's.
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {lanyard.dev/aggregate-to-lanyard: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "lanyard.metadata" (list . "lanyard") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lanyard}
subjects:
  - {kind: ServiceAccount, name: lanyard, namespace: {{ quote .Release.Namespace }}}
{{- range list "lanyard" "lanyard-aggregated" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "lanyard.clusterMetadata" (list $ .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ . }}}
subjects:
  - {kind: ServiceAccount, name: lanyard, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
