apiVersion: v1
kind: Namespace
metadata:
  name: database-operator
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator
  namespace: database-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: database-operator
rules:
  - {apiGroups: [example.com], resources: [databases], verbs: [list, watch]}
  - {apiGroups: [example.com], resources: [databases/status, databases/finalizers], verbs: [update]}
  # RBAC cannot select by label, so this covers all Secrets.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: database-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: database-operator}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: database-operator}
---
# For -lease-namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: election
  namespace: database-operator
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: election
  namespace: database-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: election}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: database-operator}
---
# Lets Lanyard label Databases.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lanyard-databases
  labels: {lanyard.dev/aggregate-to-lanyard: "true"}
rules:
  - {apiGroups: [example.com], resources: [databases], verbs: [get, list, watch, patch]}
