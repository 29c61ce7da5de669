# Kinds that have a Secret made, besides those of the shipped Trackers. These only tell `check` what will exist.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: sealed-secrets}
spec:
  parent: {apiVersion: bitnami.com/v1alpha1, kind: SealedSecret}
  references:
    - {name: secret, role: Output, paths: [$.metadata.name]}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: cloudnative-pg}
spec:
  parent: {apiVersion: postgresql.cnpg.io/v1, kind: Cluster}
  references:
    - name: secrets
      role: Output
      expression: "['-app', '-superuser', '-ca', '-server', '-replication'].map(end, object.metadata.name + end)"
---
# One that makes a Secret without owning it. The shipped Tracker has the others.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: external-secrets}
spec:
  parent:
    apiVersion: external-secrets.io/v1
    kind: ExternalSecret
    when: object.spec.?target.creationPolicy.orValue('') == 'Orphan'
  references:
    - {name: target, role: Output, expression: "[object.spec.target.?name.orValue(object.metadata.name)]"}
---
# cert-manager makes a Certificate for each of these Secrets.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: ingresses}
spec:
  parent:
    apiVersion: networking.k8s.io/v1
    kind: Ingress
    when: >-
      object.metadata.?annotations.orValue({}).exists(key, value,
        key in ['cert-manager.io/issuer', 'cert-manager.io/cluster-issuer'] || key == 'kubernetes.io/tls-acme' && value == 'true')
  references:
    - {name: certificates, role: Output, paths: ["$.spec.tls[*].secretName"]}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: gateways}
spec:
  parent:
    apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
    when: >-
      object.metadata.?annotations.orValue({}).exists(key, value,
        key in ['cert-manager.io/issuer', 'cert-manager.io/cluster-issuer'] || key == 'kubernetes.io/tls-acme' && value == 'true')
  references:
    - {name: certificates, role: Output, paths: ["$.spec.listeners[*].tls.certificateRefs[*]"]}
