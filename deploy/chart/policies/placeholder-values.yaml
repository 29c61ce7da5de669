# A password that was meant to be replaced, or a template that was never filled in.
# `changeit` is left out: it is the conventional password of Java keystores, which cert-manager writes too.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: placeholder-values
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
          key.matches('(?i)(password|passphrase|[-_.]pass|pwd|token|secret|(api|access|secret)[-_.]?key)$'))
    - name: written
      expression: >-
        variables.named.filter(key, object.data[key] != null && size(object.data[key]) <= 88 &&
          (oldObject == null || oldObject.?data[?key] != object.data[?key]))
    - name: texts
      expression: >-
        variables.written.transformMapEntry(i, key, isUTF8(base64.decode(object.data[key])),
          {key: string(base64.decode(object.data[key])).trim().lowerAscii()})
    - name: faulty
      expression: >-
        variables.texts.transformList(key, text,
          text in ['password', 'password1', 'password123', 'passw0rd', 'secret', 'admin', 'admin123', 'root',
                   'test', '123456', '12345678', 'qwerty', 'letmein', 'example', 'placeholder', 'todo', 'fixme', 'tbd'] ||
          text.matches('^(please[-_ ]?)?(change|replace)[-_ ]?(me|this)([-_ !].*|[0-9]*)$') ||
          text.matches('^(your[-_ ][-_ a-z]*(password|token|secret|key|here)|x{3,})$') ||
          text.matches('^(<[-_ a-z]+>|\\$\\{\\w+\\}|\\{\\{.*\\}\\})$'),
          key)
  # The computed message avoids the words above, which would be redacted.
  validations:
    - expression: variables.faulty == []
      message: a value is a placeholder or a well-known password; set a real one
      messageExpression: >-
        variables.faulty.join(', ') + ': only a stand-in, or easy to guess; set a real one'
