# External Secrets doesn't watch a store's credentials, and validates them again only every five minutes. Any
# annotation makes it do so at once. The ExternalSecrets that use the store keep their own schedule.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: external-secrets-stores
spec:
  parent:
    apiVersion: external-secrets.io/v1
    kind: SecretStore
  references:
    - name: credentials
      paths:
        - $.spec.provider.akeyless.authSecretRef.kubernetesAuth.secretRef
        - $.spec.provider.akeyless.authSecretRef.secretRef['accessID','accessType','accessTypeParam']
        - $.spec.provider.aws.auth.secretRef['accessKeyIDSecretRef','secretAccessKeySecretRef','sessionTokenSecretRef']
        - $.spec.provider.azurekv.authSecretRef['clientCertificate','clientId','clientSecret','tenantId']
        - $.spec.provider.barbican.auth.password.secretRef
        - $.spec.provider.barbican.auth.username.secretRef
        - $.spec.provider.beyondtrust.auth.apiKey.secretRef
        - $.spec.provider.beyondtrust.auth.certificate.secretRef
        - $.spec.provider.beyondtrust.auth.certificateKey.secretRef
        - $.spec.provider.beyondtrust.auth.clientId.secretRef
        - $.spec.provider.beyondtrust.auth.clientSecret.secretRef
        - $.spec.provider.beyondtrustworkloadcredentials.auth.apikey.token
        - $.spec.provider.bitwardensecretsmanager.auth.secretRef.credentials
        - $.spec.provider.chef.auth.secretRef.privateKeySecretRef
        - $.spec.provider.cloudrusm.auth.secretRef['accessKeyIDSecretRef','accessKeySecretSecretRef']
        - $.spec.provider.conjur.auth.apikey['apiKeyRef','userRef']
        - $.spec.provider.conjur.auth.cert['clientCertRef','clientKeyRef']
        - $.spec.provider.conjur.auth.jwt.secretRef
        - $.spec.provider.crd.auth.cert['clientCert','clientKey']
        - $.spec.provider.crd.auth.token.bearerToken
        - $.spec.provider.crd.authRef
        - $.spec.provider.delinea.clientId.secretRef
        - $.spec.provider.delinea.clientSecret.secretRef
        - $.spec.provider.doppler.auth.secretRef.dopplerToken
        - $.spec.provider.dvls.auth.secretRef['appId','appSecret']
        - $.spec.provider.fortanix.apiKey.secretRef
        - $.spec.provider.gcpsm.auth.secretRef.secretAccessKeySecretRef
        - $.spec.provider.gcpsm.auth.workloadIdentityFederation.awsSecurityCredentials.awsCredentialsSecretRef
        - $.spec.provider.github.auth.privateKey
        - $.spec.provider.gitlab.auth.SecretRef.accessToken
        - $.spec.provider.ibm.auth.secretRef.secretApiKeySecretRef
        - $.spec.provider.infisical.auth.awsAuthCredentials.identityId
        - $.spec.provider.infisical.auth.azureAuthCredentials['identityId','resource']
        - $.spec.provider.infisical.auth.gcpIamAuthCredentials['identityId','serviceAccountKeyFilePath']
        - $.spec.provider.infisical.auth.gcpIdTokenAuthCredentials.identityId
        - $.spec.provider.infisical.auth.jwtAuthCredentials['identityId','jwt']
        - $.spec.provider.infisical.auth.kubernetesAuthCredentials['identityId','serviceAccountTokenPath']
        - $.spec.provider.infisical.auth.ldapAuthCredentials['identityId','ldapPassword','ldapUsername']
        - $.spec.provider.infisical.auth.ociAuthCredentials.fingerprint
        - $.spec.provider.infisical.auth.ociAuthCredentials.identityId
        - $.spec.provider.infisical.auth.ociAuthCredentials.privateKey
        - $.spec.provider.infisical.auth.ociAuthCredentials.privateKeyPassphrase
        - $.spec.provider.infisical.auth.ociAuthCredentials.region
        - $.spec.provider.infisical.auth.ociAuthCredentials.tenancyId
        - $.spec.provider.infisical.auth.ociAuthCredentials.userId
        - $.spec.provider.infisical.auth.tokenAuthCredentials.accessToken
        - $.spec.provider.infisical.auth.universalAuthCredentials['clientId','clientSecret']
        - $.spec.provider.keepersecurity.authRef
        - $.spec.provider.kubernetes.auth.cert['clientCert','clientKey']
        - $.spec.provider.kubernetes.auth.token.bearerToken
        - $.spec.provider.kubernetes.authRef
        - $.spec.provider.nebiusmysterybox.auth['serviceAccountCredsSecretRef','tokenSecretRef']
        - $.spec.provider.nebiusmysterybox.caProvider.certSecretRef
        - $.spec.provider.ngrok.auth.apiKey.secretRef
        - $.spec.provider.onboardbase.auth['apiKeyRef','passcodeRef']
        - $.spec.provider.onepassword.auth.secretRef.connectTokenSecretRef
        - $.spec.provider.onepasswordSDK.auth.serviceAccountSecretRef
        - $.spec.provider.openBao.auth.appRole['roleRef','secretRef']
        - $.spec.provider.openBao.auth.tokenSecretRef
        - $.spec.provider.openBao.auth.userPass.secretRef
        - $.spec.provider.oracle.auth.secretRef['fingerprint','privatekey']
        - $.spec.provider.ovh.auth.mtls['certSecretRef','keySecretRef']
        - $.spec.provider.ovh.auth.token.tokenSecretRef
        - $.spec.provider.passbolt.auth['passwordSecretRef','privateKeySecretRef']
        - $.spec.provider.previder.auth.secretRef.accessToken
        - $.spec.provider.pulumi.accessToken.secretRef
        - $.spec.provider.pulumi.auth.accessToken.secretRef
        - $.spec.provider.scaleway.accessKey.secretRef
        - $.spec.provider.scaleway.secretKey.secretRef
        - $.spec.provider.secretserver.password.secretRef
        - $.spec.provider.secretserver.token.secretRef
        - $.spec.provider.secretserver.username.secretRef
        - $.spec.provider.senhasegura.auth.clientSecretSecretRef
        - $.spec.provider.vault.auth.appRole['roleRef','secretRef']
        - $.spec.provider.vault.auth.cert['clientCert','secretRef']
        - $.spec.provider.vault.auth.gcp.secretRef.secretAccessKeySecretRef
        - $.spec.provider.vault.auth.iam.secretRef.accessKeyIDSecretRef
        - $.spec.provider.vault.auth.iam.secretRef.secretAccessKeySecretRef
        - $.spec.provider.vault.auth.iam.secretRef.sessionTokenSecretRef
        - $.spec.provider.vault.auth.jwt.secretRef
        - $.spec.provider.vault.auth.kubernetes.secretRef
        - $.spec.provider.vault.auth.ldap.secretRef
        - $.spec.provider.vault.auth.tokenSecretRef
        - $.spec.provider.vault.auth.userPass.secretRef
        - $.spec.provider.vault.tls['certSecretRef','keySecretRef']
        - $.spec.provider.volcengine.auth.secretRef['accessKeyID','secretAccessKey','token']
        - $.spec.provider.webhook.auth.ntlm['passwordSecret','usernameSecret']
        - $.spec.provider.yandexcertificatemanager.auth.authorizedKeySecretRef
        - $.spec.provider.yandexcertificatemanager.caProvider.certSecretRef
        - $.spec.provider.yandexlockbox.auth.authorizedKeySecretRef
        - $.spec.provider.yandexlockbox.caProvider.certSecretRef
        # These two providers ignore `key`, so the whole Secret counts.
        - $.spec.provider.passworddepot.auth.secretRef.credentials.name
        - $.spec.provider.webhook.secrets[*].secretRef.name
    # A `caProvider` has its kind in `type`. A filter picks among children, so these paths end at its parent.
    - name: authoritySecrets
      paths:
        - $.spec.provider.*[?@.type == 'Secret']
        - $.spec.provider.*.server[?@.type == 'Secret']
        - $.spec.provider.ovh.auth.mtls[?@.type == 'Secret']
    - name: configMaps
      kind: ConfigMap
      paths:
        - $.spec.provider.*[?@.type == 'ConfigMap']
        - $.spec.provider.*.server[?@.type == 'ConfigMap']
        - $.spec.provider.ovh.auth.mtls[?@.type == 'ConfigMap']
        - $.spec.provider.gcpsm.auth.workloadIdentityFederation.credConfig
  onChange:
    setAnnotation: {key: lanyard.dev/inputs-changed}
---
# The Secret that an ExternalSecret makes and owns need not exist yet, and gets owner labels.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: external-secrets
spec:
  parent:
    apiVersion: external-secrets.io/v1
    kind: ExternalSecret
  # External Secrets copies an ExternalSecret's labels to its Secret, and fetches again when they change.
  labelParents: false
  references:
    - name: target
      role: Output
      when: "object.spec.?target.creationPolicy.orValue('Owner') == 'Owner' && !object.spec.?target.manifest.hasValue()"
      expression: "[object.spec.?target.name.orValue('') == '' ? object.metadata.name : object.spec.target.name]"
