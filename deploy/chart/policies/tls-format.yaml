# The API server requires tls.crt and tls.key in a TLS Secret, but accepts anything in them.
# A blank value is fine: charts create those for cert-manager to fill.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: tls-format
spec:
  validationActions: [Warn]
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}
  matchConditions:
    - name: is-tls
      expression: object.?type.orValue('') == 'kubernetes.io/tls'
  variables:
    # Cg== is a lone newline.
    - name: written
      expression: >-
        ['tls.crt', 'tls.key'].filter(key,
          object.?data[?key].orValue(null) != null && !(object.data[key] in ['', 'Cg==']) &&
          (oldObject == null || oldObject.?data[?key] != object.data[?key]))
    - name: crt
      expression: "object.?data[?'tls.crt'].orValue(null) == null ? b'' : base64.decode(object.data['tls.crt'])"
    # Lanyard can't read the key of such a certificate, as for Ed448.
    - name: isUnknownAlgorithm
      expression: isCertificate(variables.crt) && certificate(variables.crt).keyAlgorithm == 'Unknown'
  validations:
    - expression: >-
        !('tls.crt' in variables.written) || isCertificate(variables.crt)
      message: tls.crt is not a PEM certificate; store the whole file, with its BEGIN and END lines
    - expression: >-
        !('tls.key' in variables.written) || isPrivateKey(base64.decode(object.data['tls.key'])) ||
        variables.isUnknownAlgorithm
      message: tls.key is not an unencrypted PEM private key; convert or decrypt it with `openssl pkey`
