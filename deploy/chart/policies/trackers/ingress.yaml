# Labels and checks only: ingress controllers usually watch their certificates, and share no signal.
# Secrets that are named in one controller's own annotations are not tracked.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: ingresses
spec:
  parent:
    apiVersion: networking.k8s.io/v1
    kind: Ingress
  # cert-manager copies an Ingress's labels to its Certificates.
  labelParents: false
  variables:
    # cert-manager issues the certificates only once the Ingress exists.
    - name: isIssued
      expression: >-
        object.metadata.?annotations.orValue({}).exists(key, value,
          key in ['cert-manager.io/issuer', 'cert-manager.io/cluster-issuer'] || key == 'kubernetes.io/tls-acme' && value == 'true')
  references:
    - name: certificates
      when: "!variables.isIssued"
      paths: ["$.spec.tls[*].secretName"]
    - name: issuedCertificates
      when: variables.isIssued
      whenMissing: Allow
      paths: ["$.spec.tls[*].secretName"]
