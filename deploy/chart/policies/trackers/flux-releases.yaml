# Flux's helm-controller and kustomize-controller watch the Secrets and ConfigMaps that have their label. Lanyard adds
# it and stamps nothing, since a stamp would make them reconcile twice. Edit `addLabels` if they run with another
# --watch-configs-label-selector.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: flux-helm-releases
spec:
  parent:
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
  references:
    # Each entry says its kind, so it counts for only one of these two. The CRD leaves the default key unset.
    - name: valuesSecrets
      addLabels: {reconcile.fluxcd.io/watch: Enabled}
      expression: >-
        object.spec.?valuesFrom.orValue([]).map(v, {'kind': v.kind, 'name': v.name,
        'key': v.?valuesKey.orValue('values.yaml'), 'optional': v.?optional.orValue(false)})
    - name: valuesConfigMaps
      kind: ConfigMap
      addLabels: {reconcile.fluxcd.io/watch: Enabled}
      expression: >-
        object.spec.?valuesFrom.orValue([]).map(v, {'kind': v.kind, 'name': v.name,
        'key': v.?valuesKey.orValue('values.yaml'), 'optional': v.?optional.orValue(false)})
    - name: kubeConfigSecret
      addLabels: {reconcile.fluxcd.io/watch: Enabled}
      paths: ["$.spec.kubeConfig.secretRef"]
    - name: kubeConfigConfigMap
      kind: ConfigMap
      addLabels: {reconcile.fluxcd.io/watch: Enabled}
      paths: ["$.spec.kubeConfig.configMapRef"]
    # Read for the HelmChart, which is in the source's namespace. The label has no effect on it.
    - name: verificationKeys
      when: object.spec.?chart.spec.sourceRef.namespace.orValue('') in ['', string(object.metadata.namespace)]
      paths: ["$.spec.chart.spec.verify.secretRef"]
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: flux-kustomizations
spec:
  parent:
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
  references:
    - name: secrets
      addLabels: {reconcile.fluxcd.io/watch: Enabled}
      paths:
        - $.spec.decryption.secretRef
        - $.spec.kubeConfig.secretRef
        - $.spec.postBuild.substituteFrom[*]
    - name: configMaps
      kind: ConfigMap
      addLabels: {reconcile.fluxcd.io/watch: Enabled}
      paths:
        - $.spec.kubeConfig.configMapRef
        - $.spec.postBuild.substituteFrom[*]
