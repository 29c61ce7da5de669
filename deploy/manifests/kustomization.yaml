# Generated from deploy/chart by scripts/manifests.sh.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - certificates.yaml
  - deployment.yaml
  - disruption-budget.yaml
  - policies.yaml
  - rbac.yaml
  - service.yaml
  - webhooks.yaml
