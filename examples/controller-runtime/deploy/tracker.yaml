apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: databases
spec:
  parent: {apiVersion: example.com/v1, kind: Database}
  references:
    - name: password
      paths: ["$.spec.passwordSecretRef"]
    - name: encryptionKeys
      selector:
        matchExpressions:
          - {key: example.com/encryption-key, operator: Exists}
          - {key: example.com/from-backup, operator: DoesNotExist}
    - name: bundle
      expression: "[object.metadata.name + '-bundle']"
      role: Output
