# Generated from deploy/chart by scripts/manifests.sh.
apiVersion: v1
kind: Service
metadata:
  namespace: "lanyard-system"
  name: lanyard
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  selector:
    app.kubernetes.io/name: lanyard
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: admin, port: 8080, targetPort: admin}
