apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: databases
spec:
  parent: {apiVersion: example.com/v1, kind: Database}
  references:
    - name: password
      paths: ["$.spec.passwordSecretRef"]
  onChange:
    setAnnotation: {key: example.com/reconcile-requested}
