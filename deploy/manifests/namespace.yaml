# Generated from deploy/chart by scripts/manifests.sh.
apiVersion: v1
kind: Namespace
metadata:
  name: lanyard-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
