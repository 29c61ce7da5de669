apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: namespace-labels
spec:
  parent: {apiVersion: apps/v1, kind: Deployment}
  onChange:
    hook:
      sync: {url: "http://127.0.0.1:9000/sync"}
      customize:
        url: http://127.0.0.1:9000/customize
        allow:
          - {apiVersion: v1, kind: Namespace}
          - {apiVersion: v1, kind: Secret}
      attachments:
        - {apiVersion: v1, kind: ConfigMap, updateStrategy: InPlace}
