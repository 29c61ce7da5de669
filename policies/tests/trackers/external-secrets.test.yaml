policies: [../../trackers/external-secrets.yaml]
with: [objects.yaml]
cases:
  - name: a store's login, and an authority in a Secret
    object:
      apiVersion: external-secrets.io/v1
      kind: SecretStore
      metadata: {namespace: shop, name: sample}
      spec:
        provider:
          vault:
            auth: {tokenSecretRef: {name: token, key: value}}
            caProvider: {type: Secret, name: ca, key: ca.crt}
    expect:
      verdict: Allow
      references:
        credentials: [{name: token, keys: [value]}]
        authoritySecrets: [{name: ca, keys: [ca.crt]}]
  - name: a store's login, and an authority in a ConfigMap
    object:
      apiVersion: external-secrets.io/v1
      kind: SecretStore
      metadata: {namespace: shop, name: sample}
      spec:
        provider:
          vault:
            auth: {tokenSecretRef: {name: token, key: value}}
            caProvider: {type: ConfigMap, name: ca, key: ca.crt}
    expect:
      verdict: Allow
      references:
        credentials: [{name: token, keys: [value]}]
        configMaps: [{name: ca, keys: [ca.crt]}]
  - name: the webhook provider reads all keys
    object:
      apiVersion: external-secrets.io/v1
      kind: SecretStore
      metadata: {namespace: shop, name: sample}
      spec: {provider: {webhook: {secrets: [{name: a, secretRef: {name: login, key: user}}]}}}
    expect:
      verdict: Allow
      references:
        credentials: [{name: login}]
  - name: so does Password Depot
    object:
      apiVersion: external-secrets.io/v1
      kind: SecretStore
      metadata: {namespace: shop, name: sample}
      spec: {provider: {passworddepot: {auth: {secretRef: {credentials: {name: login, key: user}}}}}}
    expect:
      verdict: Allow
      references:
        credentials: [{name: login}]
  - name: an ExternalSecret writes its target
    object:
      apiVersion: external-secrets.io/v1
      kind: ExternalSecret
      metadata: {namespace: shop, name: sample}
      spec: {target: {name: login}}
    expect:
      verdict: Allow
      references:
        target: [{name: login}]
  - name: or a Secret of its own name
    object:
      apiVersion: external-secrets.io/v1
      kind: ExternalSecret
      metadata: {namespace: shop, name: token}
      spec: {}
    expect:
      verdict: Allow
      references:
        target: [{name: token}]
  - name: but does not own one that it merges into
    object:
      apiVersion: external-secrets.io/v1
      kind: ExternalSecret
      metadata: {namespace: shop, name: sample}
      spec: {target: {name: login, creationPolicy: Merge}}
    expect:
      verdict: Allow
      references: {}
