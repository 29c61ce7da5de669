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
    # Flux never reconciles this type. Its HelmCharts read the Secrets, and are woken below.
    - name: ociSecrets
      when: object.spec.?type.orValue('') == 'oci'
      wake: false
      paths:
        - $.spec.certSecretRef
        - $.spec.secretRef
  onChange:
    setAnnotation: {key: reconcile.fluxcd.io/requestedAt}
---
# A HelmChart downloads with its HelmRepository's Secrets, but Flux wakes it only when that repository's index changes.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: flux-helm-charts
spec:
  parent:
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmChart
  references:
    - name: repository
      apiVersion: source.toolkit.fluxcd.io/v1
      kind: HelmRepository
      wake: false
      whenMissing: Allow
      paths: ["$.spec.sourceRef"]
    # The repository's own Tracker warns of these.
    - name: repositorySecrets
      whenMissing: Allow
      whenDeleted: Allow
      expression: >-
        related.repository.map(r, r.spec.?secretRef.name.orValue('')) +
        related.repository.map(r, r.spec.?certSecretRef.name.orValue(''))
    - name: verificationKeys
      paths: ["$.spec.verify.secretRef"]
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
