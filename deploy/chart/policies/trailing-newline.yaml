# `echo hunter2 | base64` and most editors add a newline, which then becomes part of the password.
# Files end in one by right, so this looks only at one-word values under keys that name a login or an address.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: trailing-newline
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
    - name: named
      expression: >-
        object.data.filter(key,
          key.matches('(?i)(password|passphrase|[-_.]pass|pwd|token|secret|user|username|host|url|uri|dsn)$') ||
          key.matches('(?i)((api|access|secret)[-_.]?key|(client|key)[-_.]?id)$'))
    - name: written
      expression: >-
        variables.named.filter(key, object.data[key] != null && size(object.data[key]) <= 8192 &&
          (oldObject == null || oldObject.?data[?key] != object.data[?key]))
    - name: texts
      expression: >-
        variables.written.transformMapEntry(i, key, isUTF8(base64.decode(object.data[key])),
          {key: string(base64.decode(object.data[key]))})
    # A word that starts with a brace is a JSON file.
    - name: ending
      expression: variables.texts.filter(key, variables.texts[key].matches('^[^\\s{]\\S*\\r?\\n$'))
    # What `openssl rand -base64` prints for 16 or 32 bytes is a key file, whose readers decode it.
    - name: faulty
      expression: >-
        variables.ending.filter(key, size(variables.texts[key]) > 45 ||
          !variables.texts[key].matches('^([A-Za-z0-9+/]{22}==|[A-Za-z0-9+/]{43}=)\\n$'))
  validations:
    - expression: variables.faulty == []
      message: a value ends in a newline; write it with `printf %s`, not `echo`
      messageExpression: >-
        variables.faulty.join(', ') + ': ends in a newline; write it with `printf %s`, not `echo`'
