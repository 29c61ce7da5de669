apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: keymonitors.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: KeyMonitor, plural: keymonitors}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: key-monitors
spec:
  parent: {apiVersion: example.com/v1, kind: KeyMonitor}
  references:
    - name: rootKeys
      namespace: kube-system
      selector:
        matchExpressions:
          - {key: example.com/root-key, operator: Exists}
          - {key: example.com/from-backup, operator: DoesNotExist}
      sendData: true
      whenDeleted: Allow
    - name: backups
      selector:
        matchLabels: {example.com/backup: "true"}
      sendData: true
  onChange:
    reconciler: {}
  statusCondition: Ready
