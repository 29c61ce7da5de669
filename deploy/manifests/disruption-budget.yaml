# Generated from deploy/chart by scripts/manifests.sh.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "lanyard-system"
  name: lanyard
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  maxUnavailable: 1
  # A broken Lanyard must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: lanyard
