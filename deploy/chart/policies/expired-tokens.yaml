# A JSON Web Token that has expired by the time it is stored, under any key.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: expired-tokens
spec:
  validationActions: [Warn]
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}
  matchConditions:
    - name: has-data
      expression: has(object.data)
  variables:
    # ZXlK is how `eyJ`, the start of a token, looks in `data`.
    - name: written
      expression: >-
        object.data.transformList(key, value,
          value != null && value.startsWith('ZXlK') && size(value) <= 65536 &&
            (oldObject == null || oldObject.?data[?key] != object.data[?key]),
          key)
    - name: tokens
      expression: "variables.written.transformMapEntry(i, key, {key: base64.decode(object.data[key])})"
    - name: faulty
      expression: >-
        variables.tokens.transformList(key, token, isJWT(token) && jwt(token).?expiresAt.orValue(now()) < now(), key)
  validations:
    - expression: variables.faulty == []
      message: a JSON Web Token has expired; get a new one
      messageExpression: >-
        variables.faulty.join(', ') + ': this JWT has expired; get a new one'
