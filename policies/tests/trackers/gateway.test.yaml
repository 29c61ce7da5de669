policies: [../../trackers/gateway.yaml]
with: [objects.yaml]
cases:
  - name: each entry counts for its own kind
    object:
      apiVersion: gateway.networking.k8s.io/v1
      kind: Gateway
      metadata: {namespace: shop, name: sample}
      spec:
        infrastructure: {parametersRef: {group: "", kind: ConfigMap, name: settings}}
        listeners: [{tls: {certificateRefs: [{name: tls}, {group: example.com, kind: Vault, name: token}]}}]
        tls:
          backend: {clientCertificateRef: {name: keys}}
          frontend:
            default: {validation: {caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]}}
            perPort: [{port: 443, tls: {validation: {caCertificateRefs: [{group: "", kind: Secret, name: files}]}}}]
    expect:
      verdict: Allow
      references:
        certificates: [{name: tls}]
        clientCertificate: [{name: keys}]
        authoritySecrets: [{name: files}]
        authorityConfigMaps: [{name: ca}]
        parameters: [{name: settings}]
  - name: another namespace's certificate is out of reach
    given:
      - {apiVersion: v1, kind: Secret, metadata: {namespace: vault, name: wildcard}, stringData: {tls.crt: x}}
    object:
      apiVersion: gateway.networking.k8s.io/v1
      kind: Gateway
      metadata: {namespace: shop, name: sample}
      spec: {listeners: [{tls: {certificateRefs: [{namespace: vault, name: wildcard}]}}]}
    expect:
      verdict: Warn
      messages: [no ReferenceGrant there allows it]
      references: {}
  - name: unless a grant allows it
    given:
      - {apiVersion: v1, kind: Secret, metadata: {namespace: vault, name: wildcard}, stringData: {tls.crt: x}}
      - apiVersion: gateway.networking.k8s.io/v1
        kind: ReferenceGrant
        metadata: {namespace: vault, name: edge}
        spec:
          from: [{group: gateway.networking.k8s.io, kind: Gateway, namespace: shop}]
          to: [{group: "", kind: Secret}]
    object:
      apiVersion: gateway.networking.k8s.io/v1
      kind: Gateway
      metadata: {namespace: shop, name: sample}
      spec: {listeners: [{tls: {certificateRefs: [{namespace: vault, name: wildcard}]}}]}
    expect:
      verdict: Allow
      references:
        certificates: [{name: wildcard, namespace: vault}]
  - name: what cert-manager is to issue need not exist
    object:
      apiVersion: gateway.networking.k8s.io/v1
      kind: Gateway
      metadata: {namespace: shop, name: sample, annotations: {cert-manager.io/cluster-issuer: ca}}
      spec: {listeners: [{tls: {certificateRefs: [{name: tls}, {name: absent}]}}]}
    expect:
      verdict: Allow
      references:
        issuedCertificates: [{name: tls}]
