# The API server checks only that a pull Secret is JSON. Any other mistake shows up later, as ImagePullBackOff.
# An empty config is fine: controllers create those, and fill them afterwards.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: docker-config
spec:
  validationActions: [Warn]
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}
  matchConditions:
    - name: is-a-pull-secret
      expression: object.?type.orValue('') in ['kubernetes.io/dockerconfigjson', 'kubernetes.io/dockercfg']
    - name: has-new-data
      expression: oldObject == null || oldObject.?data != object.?data
  variables:
    - name: key
      expression: "object.type == 'kubernetes.io/dockercfg' ? '.dockercfg' : '.dockerconfigjson'"
    - name: encoded
      expression: dyn(object.?data[?variables.key].orValue(null))
    # Over 48 KiB, a config could have more entries than the cost limit allows for. It passes as empty.
    - name: text
      expression: >-
        variables.encoded == null || variables.encoded == '' || size(variables.encoded) > 65536
          ? b'{}' : base64.decode(variables.encoded)
    - name: isObject
      expression: isJSON(variables.text) && type(json(variables.text)) == map
    - name: config
      expression: "variables.isObject ? json(variables.text) : dyn({})"
    - name: isEmpty
      expression: variables.isObject && variables.config.all(field, value, field == 'auths' && value == null)
    - name: usesHelper
      expression: has(variables.config.credsStore) || has(variables.config.credHelpers)
    - name: isReadable
      expression: >-
        has(variables.config.auths) == (variables.key == '.dockerconfigjson') && isDockerConfig(variables.text)
    - name: logins
      expression: "variables.isReadable ? dockerConfig(variables.text).auths : {}"
    - name: entries
      expression: "variables.isReadable ? variables.config.?auths.orValue(variables.config) : dyn({})"
    - name: needsHelper
      expression: variables.usesHelper && !variables.logins.exists(server, login, login.hasPassword)
  # A computed message avoids the word "password": it occurs in the value, and would be redacted.
  validations:
    - expression: >-
        variables.key != '.dockerconfigjson' || variables.isEmpty || variables.isReadable ||
        variables.usesHelper && !has(variables.config.auths)
      message: >-
        .dockerconfigjson needs "auths", with each "auth" the base64 of user:password;
        use `kubectl create secret docker-registry`
    - expression: variables.key != '.dockercfg' || variables.isEmpty || variables.isReadable
      message: >-
        .dockercfg needs servers at its top level, with each "auth" the base64 of user:password;
        use `kubectl create secret docker-registry`
    - expression: >-
        !variables.needsHelper || has(variables.config.auths) && !variables.isReadable
      message: >-
        .dockerconfigjson leaves its logins to a credential helper, which the kubelet doesn't run;
        use `kubectl create secret docker-registry`
    # A login without a user is anonymous, and some clients take a token instead of a password.
    - expression: >-
        variables.logins.all(server, login, login.hasPassword || login.username == '' ||
          has(variables.entries[server].identitytoken) || has(variables.entries[server].registrytoken))
      message: a login in the Docker config has a user but no password; add the password
      messageExpression: "'a login in ' + variables.key + ' has a name but nothing to sign in with; add its token'"
    # The pattern matches base64 whose last byte is a newline. A JSON key, as for GCR, may end in one.
    - expression: >-
        variables.logins.all(server, login, login.username.startsWith('_json_key') ||
          variables.entries[server].?auth.orValue(null) == null ||
          !variables.entries[server].auth.matches('(Cg==|[AQgw]o=|[048AEIMQUYcgkosw]K)\\s*$'))
      message: an "auth" in the Docker config ends in a newline; encode it with `printf %s`, not `echo`
      messageExpression: "'a login in ' + variables.key + ' ends in a newline; encode it with `printf %s`, not `echo`'"
