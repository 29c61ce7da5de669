# Flux's source-controller doesn't watch Secrets, so it would see new credentials only at the next interval.
# `requestedAt` is the one annotation that makes it reconcile; `flux reconcile` sets the same.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: flux-git-repositories
spec:
  parent:
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: GitRepository
  references:
    - name: secrets
      paths:
        - $.spec.proxySecretRef
        - $.spec.secretRef
        - $.spec.verify.secretRef
  onChange:
    setAnnotation: {key: reconcile.fluxcd.io/requestedAt}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: flux-oci-repositories
spec:
  parent:
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: OCIRepository
  references:
    - name: secrets
      paths:
        - $.spec.certSecretRef
        - $.spec.proxySecretRef
        - $.spec.secretRef
        - $.spec.verify.secretRef
        - $.spec.verify.trustedRootSecretRef
  onChange:
    setAnnotation: {key: reconcile.fluxcd.io/requestedAt}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: flux-helm-repositories
spec:
  parent:
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
  references:
    - name: secrets
      when: object.spec.?type.orValue('') != 'oci'
      paths:
        - $.spec.certSecretRef
        - $.spec.secretRef
    # Flux never reconciles this type. Each of its HelmCharts reads the Secrets on its own next run.
    - name: ociSecrets
      when: object.spec.?type.orValue('') == 'oci'
      wake: false
      paths:
        - $.spec.certSecretRef
        - $.spec.secretRef
  onChange:
    setAnnotation: {key: reconcile.fluxcd.io/requestedAt}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: flux-buckets
spec:
  parent:
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: Bucket
  references:
    - name: secrets
      paths:
        - $.spec.certSecretRef
        - $.spec.proxySecretRef
        - $.spec.secretRef
        - $.spec.sts.certSecretRef
        - $.spec.sts.secretRef
  onChange:
    setAnnotation: {key: reconcile.fluxcd.io/requestedAt}
