policies: [../../trackers/flux-releases.yaml]
with: [objects.yaml]
cases:
  - name: a HelmRelease's values, each of its own kind and with its own key
    object:
      apiVersion: helm.toolkit.fluxcd.io/v2
      kind: HelmRelease
      metadata: {namespace: shop, name: sample}
      spec:
        chart: {spec: {sourceRef: {name: a}, verify: {secretRef: {name: keys}}}}
        kubeConfig: {secretRef: {name: token}, configMapRef: {name: ca}}
        valuesFrom:
          - {kind: Secret, name: values}
          - {kind: Secret, name: login, valuesKey: password}
          - {kind: Secret, name: absent, optional: true}
          - {kind: ConfigMap, name: settings}
    expect:
      verdict: Allow
      references:
        valuesSecrets: [{name: values, keys: [values.yaml]}, {name: login, keys: [password]}]
        valuesConfigMaps: [{name: settings, keys: [values.yaml]}]
        kubeConfigSecret: [{name: token}]
        kubeConfigConfigMap: [{name: ca}]
        verificationKeys: [{name: keys}]
  - name: the default key must be there
    object:
      apiVersion: helm.toolkit.fluxcd.io/v2
      kind: HelmRelease
      metadata: {namespace: shop, name: sample}
      spec: {valuesFrom: [{kind: Secret, name: login}]}
    expect:
      verdict: Warn
      messages: [values.yaml]
      references:
        valuesSecrets: [{name: login, keys: [values.yaml]}]
  - name: the keys for a chart in another namespace are not the release's
    object:
      apiVersion: helm.toolkit.fluxcd.io/v2
      kind: HelmRelease
      metadata: {namespace: shop, name: sample}
      spec: {chart: {spec: {sourceRef: {namespace: charts, name: a}, verify: {secretRef: {name: keys}}}}}
    expect:
      verdict: Allow
      references: {}
  - name: a Kustomization
    object:
      apiVersion: kustomize.toolkit.fluxcd.io/v1
      kind: Kustomization
      metadata: {namespace: shop, name: sample}
      spec:
        decryption: {secretRef: {name: keys}}
        kubeConfig: {secretRef: {name: token}, configMapRef: {name: ca}}
        postBuild: {substituteFrom: [{kind: Secret, name: values}, {kind: ConfigMap, name: settings}]}
    expect:
      verdict: Allow
      references:
        secrets: [{name: keys}, {name: token}, {name: values}]
        configMaps: [{name: ca}, {name: settings}]
