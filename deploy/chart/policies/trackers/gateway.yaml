# Labels and checks only: implementations usually watch their certificates, and share no signal.
# `reach: Granted` is Gateway API's own rule: an object in another namespace counts only if a ReferenceGrant there
# allows it.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: gateways
spec:
  parent:
    apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
  # Istio copies a Gateway's labels into its pod template, and cert-manager to its Certificates.
  labelParents: false
  references:
    - name: certificates
      reach: Granted
      when: >-
        !object.metadata.?annotations.orValue({}).exists(key, value,
          key in ['cert-manager.io/issuer', 'cert-manager.io/cluster-issuer'] || key == 'kubernetes.io/tls-acme' && value == 'true')
      paths: ["$.spec.listeners[*].tls.certificateRefs[*]"]
    # cert-manager issues these only once the Gateway exists.
    - name: issuedCertificates
      reach: Granted
      when: >-
        object.metadata.?annotations.orValue({}).exists(key, value,
          key in ['cert-manager.io/issuer', 'cert-manager.io/cluster-issuer'] || key == 'kubernetes.io/tls-acme' && value == 'true')
      whenMissing: Allow
      paths: ["$.spec.listeners[*].tls.certificateRefs[*]"]
    - name: clientCertificate
      reach: Granted
      paths: ["$.spec.tls.backend.clientCertificateRef"]
    # Each entry says its kind, so it counts for only one of these two.
    - name: authoritySecrets
      reach: Granted
      paths:
        - $.spec.tls.frontend.default.validation.caCertificateRefs[*]
        - $.spec.tls.frontend.perPort[*].tls.validation.caCertificateRefs[*]
    - name: authorityConfigMaps
      kind: ConfigMap
      reach: Granted
      paths:
        - $.spec.tls.frontend.default.validation.caCertificateRefs[*]
        - $.spec.tls.frontend.perPort[*].tls.validation.caCertificateRefs[*]
    - name: parameters
      kind: ConfigMap
      paths: ["$.spec.infrastructure.parametersRef"]
