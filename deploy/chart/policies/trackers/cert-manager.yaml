# cert-manager watches nearly all of its Secrets itself, so these mostly label and check. The Secrets that it writes
# are Outputs: they need not exist yet, they get owner labels, and a second claim to one draws a warning.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: cert-manager-certificates
spec:
  parent:
    apiVersion: cert-manager.io/v1
    kind: Certificate
  # cert-manager rewrites a Certificate whose labels differ from those of the Ingress or Gateway that it is for.
  labelParents: false
  references:
    - name: keystorePasswords
      paths:
        - $.spec.keystores.jks.passwordSecretRef
        - $.spec.keystores.pkcs12.passwordSecretRef
    - name: certificate
      role: Output
      paths: ["$.spec.secretName"]
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: cert-manager-issuers
spec:
  parent:
    apiVersion: cert-manager.io/v1
    kind: Issuer
  references:
    - name: credentials
      wake: false
      paths:
        - $.spec.acme.externalAccountBinding.keySecretRef
        - $.spec.acme.solvers[*].dns01.acmeDNS.accountSecretRef
        - $.spec.acme.solvers[*].dns01.akamai['accessTokenSecretRef','clientSecretSecretRef','clientTokenSecretRef']
        - $.spec.acme.solvers[*].dns01.azureDNS.clientSecretSecretRef
        - $.spec.acme.solvers[*].dns01.cloudDNS.serviceAccountSecretRef
        - $.spec.acme.solvers[*].dns01.cloudflare['apiKeySecretRef','apiTokenSecretRef']
        - $.spec.acme.solvers[*].dns01.digitalocean.tokenSecretRef
        - $.spec.acme.solvers[*].dns01.rfc2136.tsigSecretSecretRef
        - $.spec.acme.solvers[*].dns01.route53['accessKeyIDSecretRef','secretAccessKeySecretRef']
        - $.spec.ca.secretName
        - $.spec.vault.auth.appRole.secretRef
        - $.spec.vault.auth.kubernetes.secretRef
        - $.spec.vault.auth.tokenSecretRef
        - $.spec.vault.caBundleSecretRef
        - $.spec.venafi.cloud.apiTokenSecretRef
        - $.spec.venafi.ngts.credentialsRef
        - $.spec.venafi.tpp['caBundleSecretRef','credentialsRef']
    # The exception: cert-manager doesn't reconcile an Issuer when these change, but any annotation makes it.
    - name: vaultClientCertificate
      paths:
        - $.spec.vault.auth.clientCertificate.secretName
        - $.spec.vault.clientCertSecretRef
        - $.spec.vault.clientKeySecretRef
    - name: generatedAccountKey
      role: Output
      when: "!object.spec.?acme.disableAccountKeyGeneration.orValue(false)"
      paths: ["$.spec.acme.privateKeySecretRef"]
    - name: suppliedAccountKey
      wake: false
      when: object.spec.?acme.disableAccountKeyGeneration.orValue(false)
      paths: ["$.spec.acme.privateKeySecretRef"]
    - name: solverPullSecrets
      wake: false
      paths:
        - $.spec.acme.solvers[*].http01.gatewayHTTPRoute.podTemplate.spec.imagePullSecrets[*]
        - $.spec.acme.solvers[*].http01.ingress.podTemplate.spec.imagePullSecrets[*]
  onChange:
    setAnnotation: {key: lanyard.dev/inputs-changed}
---
# Edit each `namespace` to match cert-manager's --cluster-resource-namespace. Its Helm chart sets that to the
# namespace it runs in; the binary's own default is kube-system.
# A solver's pull Secrets are left out: they are in the namespace of each Certificate.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: cert-manager-cluster-issuers
spec:
  parent:
    apiVersion: cert-manager.io/v1
    kind: ClusterIssuer
  references:
    - name: credentials
      namespace: cert-manager
      wake: false
      paths:
        - $.spec.acme.externalAccountBinding.keySecretRef
        - $.spec.acme.solvers[*].dns01.acmeDNS.accountSecretRef
        - $.spec.acme.solvers[*].dns01.akamai['accessTokenSecretRef','clientSecretSecretRef','clientTokenSecretRef']
        - $.spec.acme.solvers[*].dns01.azureDNS.clientSecretSecretRef
        - $.spec.acme.solvers[*].dns01.cloudDNS.serviceAccountSecretRef
        - $.spec.acme.solvers[*].dns01.cloudflare['apiKeySecretRef','apiTokenSecretRef']
        - $.spec.acme.solvers[*].dns01.digitalocean.tokenSecretRef
        - $.spec.acme.solvers[*].dns01.rfc2136.tsigSecretSecretRef
        - $.spec.acme.solvers[*].dns01.route53['accessKeyIDSecretRef','secretAccessKeySecretRef']
        - $.spec.ca.secretName
        - $.spec.vault.auth.appRole.secretRef
        - $.spec.vault.auth.kubernetes.secretRef
        - $.spec.vault.auth.tokenSecretRef
        - $.spec.vault.caBundleSecretRef
        - $.spec.venafi.cloud.apiTokenSecretRef
        - $.spec.venafi.ngts.credentialsRef
        - $.spec.venafi.tpp['caBundleSecretRef','credentialsRef']
    - name: vaultClientCertificate
      namespace: cert-manager
      paths:
        - $.spec.vault.auth.clientCertificate.secretName
        - $.spec.vault.clientCertSecretRef
        - $.spec.vault.clientKeySecretRef
    - name: generatedAccountKey
      namespace: cert-manager
      role: Output
      when: "!object.spec.?acme.disableAccountKeyGeneration.orValue(false)"
      paths: ["$.spec.acme.privateKeySecretRef"]
    - name: suppliedAccountKey
      namespace: cert-manager
      wake: false
      when: object.spec.?acme.disableAccountKeyGeneration.orValue(false)
      paths: ["$.spec.acme.privateKeySecretRef"]
  onChange:
    setAnnotation: {key: lanyard.dev/inputs-changed}
