# Denies a private key in a ConfigMap, which far more people may read than a Secret.
# It finds a key inside a YAML or JSON file too. It doesn't look in binaryData.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: config-map-private-keys
spec:
  validationActions: [Deny]
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}
  matchConditions:
    - name: has-data
      expression: has(object.data)
  variables:
    - name: written
      expression: >-
        object.data.filter(key, object.data[key] != null && object.data[key].contains('PRIVATE KEY-----') &&
          (oldObject == null || oldObject.?data[?key] != object.data[?key]))
    # Text that only mentions the BEGIN line has no base64 after it.
    - name: faulty
      expression: variables.written.filter(key, object.data[key].matches('TE KEY-----(\\s|\\\\n)+[\\w+/]{40}'))
  validations:
    - expression: variables.faulty == []
      message: a value holds a private key; move it to a Secret
      messageExpression: >-
        variables.faulty.join(', ') + ': holds a private key; move it to a Secret'
