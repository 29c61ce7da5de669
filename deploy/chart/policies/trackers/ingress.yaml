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
      paths: ["$.spec.tls[*].secretName"]
