apiVersion: v1
kind: Namespace
metadata:
  name: broker-system
---
apiVersion: v1
kind: Secret
metadata:
  namespace: broker-system
  name: broker
stringData:
  url: http://127.0.0.1:9001
  token: cluster-default-token
---
apiVersion: example.com/v1
kind: ServiceBinding
metadata:
  namespace: default
  name: orders
spec:
  secretName: orders-login
