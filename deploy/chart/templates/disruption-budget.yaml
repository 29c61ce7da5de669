apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "lanyard.metadata" (list . "lanyard") | nindent 2 }}
spec:
  maxUnavailable: 1
  # A broken Lanyard must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: lanyard
