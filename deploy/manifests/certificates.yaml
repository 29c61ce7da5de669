# Generated from deploy/chart by scripts/manifests.sh.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  namespace: "lanyard-system"
  name: lanyard-ca
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  isCA: true
  commonName: lanyard-ca
  duration: 87600h
  # The key is kept, so a renewed CA still vouches for the certificate that the pods serve.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: lanyard-self-signed}
  secretName: lanyard-ca
  secretTemplate:
    labels:
      app.kubernetes.io/name: lanyard
      app.kubernetes.io/part-of: lanyard
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  namespace: "lanyard-system"
  name: lanyard
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  dnsNames: [lanyard.lanyard-system.svc]
  usages: [digital signature, server auth]
  duration: 720h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    kind: Issuer
    name: lanyard-ca
  secretName: lanyard-tls
  # `lanyard uninstall` finds the Secret by these.
  secretTemplate:
    labels:
      app.kubernetes.io/name: lanyard
      app.kubernetes.io/part-of: lanyard
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  namespace: "lanyard-system"
  name: lanyard-self-signed
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  namespace: "lanyard-system"
  name: lanyard-ca
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  ca: {secretName: lanyard-ca}
