# A draft from the CRD's schema. Check it against what the operator reads.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: broker-example-com
spec:
  parent:
    apiVersion: example.com/v1
    kind: Broker
  references:
    - name: secrets
      # A hit can name another namespace. Lanyard follows it there only if you set `reach`.
      paths:
        - $.spec.adminSecretRef
        - $.spec.caSecret
        # Unsure: it may hold the secret itself, and not a name. "The OAuth client secret."
        # - $.spec.clientSecret
        # Unsure: only its description says what it names. "The name of the Secret with the login."
        - $.spec.credential
        - $.spec.headers.*.secretName
        # Unsure: it may hold the secret itself, and not a name.
        - $.spec.ldapSecret
        - $.spec.pullSecrets[*]
        - $.spec.role.secretName
        # Unsure: if `secretNamespace` says where it is, use an `expression`.
        - $.spec.shared
        - $.spec.shared.caSecretName
        # Unsure: it has a name and a key, but does not say of what.
        - $.spec.token
        # Unsure: it may name something outside Kubernetes.
        - $.spec.userSecret.name
    - name: configMaps
      kind: ConfigMap
      paths:
        - "$.spec.bundles[?@.type == 'configMap']"
        - $.spec.license
    - name: writtenSecrets
      role: Output
      paths:
        # Unsure: the operator seems to write it; only its description says what it names. "Name of the Secret"
        - $.spec.destination.name
        # Unsure: the operator seems to write it. "Where the address will be written."
        - $.spec.urlSecretName
    - name: secretsByCertificateAndKey
      keyField: [certificate, key]
      paths:
        - $.spec.keyPair
    - name: secretsByValuesKey
      keyField: valuesKey
      paths:
        - $.spec.valuesFrom[*]
    - name: configMapsByValuesKey
      kind: ConfigMap
      keyField: valuesKey
      paths:
        - $.spec.valuesFrom[*]
    - name: podSecrets
      podSpec: $.spec.pod
    - name: podConfigMaps
      kind: ConfigMap
      podSpec: $.spec.pod
  # If the operator does not watch these objects, but reacts to an annotation:
  # onChange:
  #   setAnnotation: {key: lanyard.dev/inputs-changed}
