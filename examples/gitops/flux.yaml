# `prod` gets a commit only when staging's workloads have rolled out on its Secrets and ConfigMaps. See docs/gitops.md.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {namespace: flux-system, name: staging}
spec:
  sourceRef: {kind: GitRepository, name: shop}
  path: ./staging
  interval: 1h
  retryInterval: 2m
  timeout: 15m
  prune: true
  wait: true
  healthCheckExprs:
    - apiVersion: v1
      kind: Secret
      current: metadata.?annotations[?'lanyard.dev/rotation'].orValue('Complete') == 'Complete'
      failed: metadata.?annotations[?'lanyard.dev/rotation'].orValue('') == 'Failed'
    - apiVersion: v1
      kind: ConfigMap
      current: metadata.?annotations[?'lanyard.dev/rotation'].orValue('Complete') == 'Complete'
      failed: metadata.?annotations[?'lanyard.dev/rotation'].orValue('') == 'Failed'
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {namespace: flux-system, name: prod}
spec:
  sourceRef: {kind: GitRepository, name: shop}
  path: ./prod
  interval: 1h
  prune: true
  dependsOn: [{name: staging}]
