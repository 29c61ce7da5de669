apiVersion: example.com/v1
kind: Database
metadata:
  name: orders
  namespace: shop
spec:
  passwordSecretRef: {name: db, key: password}
