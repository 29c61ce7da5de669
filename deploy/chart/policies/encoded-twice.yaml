# Base64 under `stringData`, or `b64enc` on a value that was encoded already.
#
# That a value decodes proves nothing: random keys, ECR passwords, tunnel tokens and Helm releases are all
# base64 by design. So the key's name must say what belongs there, and just that must appear on decoding again.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: encoded-twice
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
          key.matches('(?i)(\\.(crt|pem|key|json)|ssh-privatekey|kubeconfig|url|uri|dsn|password|user|username)$') &&
          !key.matches('(?i)base64|b64|encoded'))
    - name: written
      expression: >-
        variables.named.filter(key, object.data[key] != null &&
          (oldObject == null || oldObject.?data[?key] != object.data[?key]))
    # The first 48 bytes tell enough, and come before any line break of `base64`.
    - name: once
      expression: >-
        variables.written.transformMapEntry(i, key,
          {key: base64.decode(size(object.data[key]) > 64 ? object.data[key].substring(0, 64) : object.data[key])})
    # Encoding must give the same text back, which a password that only has the right letters seldom does.
    - name: twice
      expression: >-
        variables.once.transformMap(key, value,
          isUTF8(value) && isBase64(string(value)) && isUTF8(base64.decode(string(value))) &&
            base64.encode(base64.decode(string(value))) == string(value).trim(),
          string(base64.decode(string(value))))
    # A login must come out as words and digits: some charts do encode random letters to make a password.
    - name: faulty
      expression: >-
        variables.twice.transformList(key, text,
          key.matches('(?i)\\.json$') ? text.matches('^[{\\[]\\s*["{]') :
          key.matches('(?i)kubeconfig$') ? text.startsWith('apiVersion:') :
          key.matches('(?i)(url|uri|dsn)$') ? text.matches('^[a-z][a-z0-9+:]+://') :
          key.matches('(?i)(password|user|name)$')
            ? size(text) >= 5 && text.matches('^[A-Za-z][a-z]{3,}([A-Za-z][a-z]{3,}|[-_.@!# 0-9])*\\n?$')
            : text.startsWith('-----BEGIN '),
          key)
  validations:
    - expression: variables.faulty == []
      message: a value is base64-encoded twice; encode it once, or put it as it is under stringData
      messageExpression: >-
        variables.faulty.join(', ') + ': encoded twice; encode it once, or put it as it is under stringData'
