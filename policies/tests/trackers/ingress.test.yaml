policies: [../../trackers/ingress.yaml]
with: [objects.yaml]
cases:
  - name: each certificate, and none for the default one
    object:
      apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata: {namespace: shop, name: sample}
      spec: {tls: [{secretName: tls}, {hosts: [default.example.com]}]}
    expect:
      verdict: Allow
      references:
        certificates: [{name: tls}]
  - name: a missing one draws a warning
    object:
      apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata: {namespace: shop, name: sample}
      spec: {tls: [{secretName: absent}]}
    expect:
      verdict: Warn
      messages: [Secret shop/absent does not exist]
      references: {}
  - name: unless cert-manager is to issue it
    object:
      apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata: {namespace: shop, name: sample, annotations: {cert-manager.io/cluster-issuer: ca}}
      spec: {tls: [{secretName: tls}, {secretName: absent}]}
    expect:
      verdict: Allow
      references:
        issuedCertificates: [{name: tls}]
