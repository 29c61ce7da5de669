# A server can't load a certificate with another one's key; many then keep serving the old pair.
# A value that can't be read at all is left to tls-format.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: tls-key-pair
spec:
  validationActions: [Warn]
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}
  matchConditions:
    - name: has-a-new-pair
      expression: >-
        ['tls.crt', 'tls.key'].all(key, object.?data[?key].orValue(null) != null) &&
        (oldObject == null || ['tls.crt', 'tls.key'].exists(key, oldObject.?data[?key] != object.data[?key]))
  variables:
    - name: crt
      expression: base64.decode(object.data['tls.crt'])
    - name: key
      expression: base64.decode(object.data['tls.key'])
    # The size is 0 for an algorithm or a curve that Lanyard doesn't know.
    - name: comparable
      expression: >-
        isPrivateKey(variables.key) && privateKey(variables.key).size > 0 && isCertificate(variables.crt)
  validations:
    - expression: "!variables.comparable || isKeyPair(variables.crt, variables.key)"
      message: tls.key does not belong to the first certificate in tls.crt; store the key that it was issued for
