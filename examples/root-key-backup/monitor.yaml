apiVersion: v1
kind: Namespace
metadata:
  name: key-backups
---
apiVersion: example.com/v1
kind: KeyMonitor
metadata:
  namespace: key-backups
  name: root-keys
