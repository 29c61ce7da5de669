# Current TLS libraries and browsers refuse RSA below 2048 bits and curves below 256.
# The size is read from the certificate, so this also covers a Secret without the key.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: tls-weak-key
spec:
  validationActions: [Warn]
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}
  matchConditions:
    - name: has-a-new-certificate
      expression: >-
        object.?data[?'tls.crt'].orValue(null) != null &&
        (oldObject == null || oldObject.?data[?'tls.crt'] != object.?data[?'tls.crt'])
  variables:
    - name: crt
      expression: base64.decode(object.data['tls.crt'])
    - name: chain
      expression: "isCertificate(variables.crt) ? certificates(variables.crt) : []"
    - name: weak
      expression: >-
        variables.chain.map(crt,
          crt.keyAlgorithm == 'RSA' && crt.keySize < 2048 ||
          crt.keyAlgorithm == 'ECDSA' && crt.keySize > 0 && crt.keySize < 256)
  validations:
    - expression: variables.chain == [] || !variables.weak[0]
      message: the certificate in tls.crt has a weak key; reissue it with RSA 2048, ECDSA P-256 or stronger
    - expression: variables.chain.all(i, crt, i == 0 || crt.isSelfIssued || !variables.weak[i])
      message: an intermediate certificate in tls.crt has a weak key; get a certificate from a stronger issuer
