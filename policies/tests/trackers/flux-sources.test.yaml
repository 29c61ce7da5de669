policies: [../../trackers/flux-sources.yaml]
with: [objects.yaml]
cases:
  - name: a GitRepository
    object:
      apiVersion: source.toolkit.fluxcd.io/v1
      kind: GitRepository
      metadata: {namespace: shop, name: sample}
      spec: {secretRef: {name: login}, proxySecretRef: {name: proxy}, verify: {secretRef: {name: keys}}}
    expect:
      verdict: Allow
      references:
        secrets: [{name: login}, {name: proxy}, {name: keys}]
  - name: an OCIRepository
    object:
      apiVersion: source.toolkit.fluxcd.io/v1
      kind: OCIRepository
      metadata: {namespace: shop, name: sample}
      spec:
        secretRef: {name: login}
        certSecretRef: {name: tls}
        proxySecretRef: {name: proxy}
        verify: {secretRef: {name: keys}, trustedRootSecretRef: {name: ca}}
    expect:
      verdict: Allow
      references:
        secrets: [{name: login}, {name: tls}, {name: proxy}, {name: keys}, {name: ca}]
  - name: a HelmRepository
    object:
      apiVersion: source.toolkit.fluxcd.io/v1
      kind: HelmRepository
      metadata: {namespace: shop, name: sample}
      spec: {secretRef: {name: login}, certSecretRef: {name: tls}}
    expect:
      verdict: Allow
      references:
        secrets: [{name: login}, {name: tls}]
  - name: a HelmRepository that Flux never reconciles
    object:
      apiVersion: source.toolkit.fluxcd.io/v1
      kind: HelmRepository
      metadata: {namespace: shop, name: sample}
      spec: {type: oci, secretRef: {name: login}, certSecretRef: {name: tls}}
    expect:
      verdict: Allow
      references:
        ociSecrets: [{name: login}, {name: tls}]
  - name: a HelmChart uses its repository's Secrets
    given:
      - &repository
        apiVersion: source.toolkit.fluxcd.io/v1
        kind: HelmRepository
        metadata: {namespace: shop, name: charts}
        spec: {type: oci, secretRef: {name: login}, certSecretRef: {name: tls}}
    object:
      apiVersion: source.toolkit.fluxcd.io/v1
      kind: HelmChart
      metadata: {namespace: shop, name: sample}
      spec: {sourceRef: {kind: HelmRepository, name: charts}, verify: {secretRef: {name: keys}}}
    expect:
      verdict: Allow
      references:
        repository: [{name: charts}]
        repositorySecrets: [{name: login}, {name: tls}]
        verificationKeys: [{name: keys}]
  - name: a HelmChart from Git ignores a HelmRepository of the same name
    given: [*repository]
    object:
      apiVersion: source.toolkit.fluxcd.io/v1
      kind: HelmChart
      metadata: {namespace: shop, name: sample}
      spec: {sourceRef: {kind: GitRepository, name: charts}}
    expect:
      verdict: Allow
      references: {}
  - name: a Bucket
    object:
      apiVersion: source.toolkit.fluxcd.io/v1
      kind: Bucket
      metadata: {namespace: shop, name: sample}
      spec:
        secretRef: {name: login}
        certSecretRef: {name: tls}
        proxySecretRef: {name: proxy}
        sts: {secretRef: {name: token}, certSecretRef: {name: ca}}
    expect:
      verdict: Allow
      references:
        secrets: [{name: login}, {name: tls}, {name: proxy}, {name: token}, {name: ca}]
