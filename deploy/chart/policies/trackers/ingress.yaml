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
  references:
    - name: certificates
      when: >-
        !object.metadata.?annotations.orValue({}).exists(key, value,
          key in ['cert-manager.io/issuer', 'cert-manager.io/cluster-issuer'] || key == 'kubernetes.io/tls-acme' && value == 'true')
      paths: ["$.spec.tls[*].secretName"]
    # cert-manager issues these only once the Ingress exists.
    - name: issuedCertificates
      when: >-
        object.metadata.?annotations.orValue({}).exists(key, value,
          key in ['cert-manager.io/issuer', 'cert-manager.io/cluster-issuer'] || key == 'kubernetes.io/tls-acme' && value == 'true')
      whenMissing: Allow
      paths: ["$.spec.tls[*].secretName"]
