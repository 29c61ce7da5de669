policies: [../../trackers/cert-manager.yaml]
with: [objects.yaml]
cases:
  - name: a Certificate writes its Secret, and reads a password
    object:
      apiVersion: cert-manager.io/v1
      kind: Certificate
      metadata: {namespace: shop, name: sample}
      spec: {secretName: tls, keystores: {pkcs12: {passwordSecretRef: {name: login, key: password}}}}
    expect:
      verdict: Allow
      references:
        certificate: [{name: tls}]
        keystorePasswords: [{name: login, keys: [password]}]
  - name: its Secret need not exist yet
    object:
      apiVersion: cert-manager.io/v1
      kind: Certificate
      metadata: {namespace: shop, name: sample}
      spec: {secretName: absent}
    expect:
      verdict: Allow
      references: {}
  - name: an ACME Issuer generates its account key
    object:
      apiVersion: cert-manager.io/v1
      kind: Issuer
      metadata: {namespace: shop, name: sample}
      spec:
        acme:
          privateKeySecretRef: {name: keys}
          solvers:
            - dns01: {cloudflare: {apiTokenSecretRef: {name: token, key: value}}}
            - http01: {ingress: {podTemplate: {spec: {imagePullSecrets: [{name: pull}]}}}}
    expect:
      verdict: Allow
      references:
        generatedAccountKey: [{name: keys}]
        credentials: [{name: token, keys: [value]}]
        solverPullSecrets: [{name: pull}]
  - name: unless it is told not to
    object:
      apiVersion: cert-manager.io/v1
      kind: Issuer
      metadata: {namespace: shop, name: sample}
      spec: {acme: {privateKeySecretRef: {name: keys}, disableAccountKeyGeneration: true}}
    expect:
      verdict: Allow
      references:
        suppliedAccountKey: [{name: keys}]
  - name: a Vault Issuer's role is no Secret
    object:
      apiVersion: cert-manager.io/v1
      kind: Issuer
      metadata: {namespace: shop, name: sample}
      spec: {vault: {auth: {clientCertificate: {name: login, secretName: tls}}}}
    expect:
      verdict: Allow
      references:
        vaultClientCertificate: [{name: tls}]
  - name: a ClusterIssuer's Secrets are in cert-manager's namespace
    given:
      - {apiVersion: v1, kind: Secret, metadata: {namespace: cert-manager, name: account}, stringData: {value: x}}
      - {apiVersion: v1, kind: Secret, metadata: {namespace: cert-manager, name: token}, stringData: {value: x}}
      - {apiVersion: v1, kind: Secret, metadata: {namespace: cert-manager, name: client}, stringData: {value: x}}
    object:
      apiVersion: cert-manager.io/v1
      kind: ClusterIssuer
      metadata: {name: sample}
      spec:
        acme: {privateKeySecretRef: {name: account}}
        vault: {auth: {tokenSecretRef: {name: token, key: value}}, clientKeySecretRef: {name: client}}
    expect:
      verdict: Allow
      references:
        generatedAccountKey: [{name: account, namespace: cert-manager}]
        credentials: [{name: token, namespace: cert-manager, keys: [value]}]
        vaultClientCertificate: [{name: client, namespace: cert-manager}]
  - name: so is a key that it is given
    given:
      - {apiVersion: v1, kind: Secret, metadata: {namespace: cert-manager, name: account}, stringData: {value: x}}
    object:
      apiVersion: cert-manager.io/v1
      kind: ClusterIssuer
      metadata: {name: sample}
      spec: {acme: {privateKeySecretRef: {name: account}, disableAccountKeyGeneration: true}}
    expect:
      verdict: Allow
      references:
        suppliedAccountKey: [{name: account, namespace: cert-manager}]
