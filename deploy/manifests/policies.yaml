# Generated from deploy/chart by scripts/manifests.sh.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: docker-config
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: object.?type.orValue('') in ['kubernetes.io/dockerconfigjson', 'kubernetes.io/dockercfg']
    name: is-a-pull-secret
  - expression: oldObject == null || oldObject.?data != object.?data
    name: has-new-data
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - secrets
  validationActions:
  - Warn
  validations:
  - expression: variables.key != '.dockerconfigjson' || variables.isEmpty || variables.isReadable
      || variables.usesHelper && !has(variables.config.auths)
    message: .dockerconfigjson needs "auths", with each "auth" the base64 of user:password;
      use `kubectl create secret docker-registry`
  - expression: variables.key != '.dockercfg' || variables.isEmpty || variables.isReadable
    message: .dockercfg needs servers at its top level, with each "auth" the base64
      of user:password; use `kubectl create secret docker-registry`
  - expression: '!variables.needsHelper || has(variables.config.auths) && !variables.isReadable'
    message: .dockerconfigjson leaves its logins to a credential helper, which the kubelet
      doesn't run; use `kubectl create secret docker-registry`
  - expression: |-
      variables.logins.all(server, login, login.hasPassword || login.username == '' ||
        has(variables.entries[server].identitytoken) || has(variables.entries[server].registrytoken))
    message: a login in the Docker config has a user but no password; add the password
    messageExpression: '''a login in '' + variables.key + '' has a name but nothing
      to sign in with; add its token'''
  - expression: |-
      variables.logins.all(server, login, login.username.startsWith('_json_key') ||
        variables.entries[server].?auth.orValue(null) == null ||
        !variables.entries[server].auth.matches('(Cg==|[AQgw]o=|[048AEIMQUYcgkosw]K)\\s*$'))
    message: an "auth" in the Docker config ends in a newline; encode it with `printf
      %s`, not `echo`
    messageExpression: '''a login in '' + variables.key + '' ends in a newline; encode
      it with `printf %s`, not `echo`'''
  variables:
  - expression: 'object.type == ''kubernetes.io/dockercfg'' ? ''.dockercfg'' : ''.dockerconfigjson'''
    name: key
  - expression: dyn(object.?data[?variables.key].orValue(null))
    name: encoded
  - expression: |-
      variables.encoded == null || variables.encoded == '' || size(variables.encoded) > 65536
        ? b'{}' : base64.decode(variables.encoded)
    name: text
  - expression: isJSON(variables.text) && type(json(variables.text)) == map
    name: isObject
  - expression: 'variables.isObject ? json(variables.text) : dyn({})'
    name: config
  - expression: variables.isObject && variables.config.all(field, value, field == 'auths'
      && value == null)
    name: isEmpty
  - expression: has(variables.config.credsStore) || has(variables.config.credHelpers)
    name: usesHelper
  - expression: has(variables.config.auths) == (variables.key == '.dockerconfigjson')
      && isDockerConfig(variables.text)
    name: isReadable
  - expression: 'variables.isReadable ? dockerConfig(variables.text).auths : {}'
    name: logins
  - expression: 'variables.isReadable ? variables.config.?auths.orValue(variables.config)
      : dyn({})'
    name: entries
  - expression: variables.usesHelper && !variables.logins.exists(server, login, login.hasPassword)
    name: needsHelper
---
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: encoded-twice
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: has(object.data)
    name: has-data
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - secrets
  validationActions:
  - Warn
  validations:
  - expression: variables.faulty == []
    message: a value is base64-encoded twice; encode it once, or put it as it is under
      stringData
    messageExpression: 'variables.faulty.join('', '') + '': encoded twice; encode it
      once, or put it as it is under stringData'''
  variables:
  - expression: |-
      object.data.filter(key,
        key.matches('(?i)(\\.(crt|pem|key|json)|ssh-privatekey|kubeconfig|url|uri|dsn|password|user|username)$') &&
        !key.matches('(?i)base64|b64|encoded'))
    name: named
  - expression: |-
      variables.named.filter(key, object.data[key] != null &&
        (oldObject == null || oldObject.?data[?key] != object.data[?key]))
    name: written
  - expression: |-
      variables.written.transformMapEntry(i, key,
        {key: base64.decode(size(object.data[key]) > 64 ? object.data[key].substring(0, 64) : object.data[key])})
    name: once
  - expression: |-
      variables.once.transformMap(key, value,
        isUTF8(value) && isBase64(string(value)) && isUTF8(base64.decode(string(value))) &&
          base64.encode(base64.decode(string(value))) == string(value).trim(),
        string(base64.decode(string(value))))
    name: twice
  - expression: |-
      variables.twice.transformList(key, text,
        key.matches('(?i)\\.json$') ? text.matches('^[{\\[]\\s*["{]') :
        key.matches('(?i)kubeconfig$') ? text.startsWith('apiVersion:') :
        key.matches('(?i)(url|uri|dsn)$') ? text.matches('^[a-z][a-z0-9+:]+://') :
        key.matches('(?i)(password|user|name)$')
          ? size(text) >= 5 && text.matches('^[A-Za-z][a-z]{3,}([A-Za-z][a-z]{3,}|[-_.@!# 0-9])*\\n?$')
          : text.startsWith('-----BEGIN '),
        key)
    name: faulty
---
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: expired-tokens
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: has(object.data)
    name: has-data
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - secrets
  validationActions:
  - Warn
  validations:
  - expression: variables.faulty == []
    message: a JSON Web Token has expired; get a new one
    messageExpression: 'variables.faulty.join('', '') + '': this JWT has expired; get
      a new one'''
  variables:
  - expression: |-
      object.data.transformList(key, value,
        value != null && value.startsWith('ZXlK') && size(value) <= 65536 &&
          (oldObject == null || oldObject.?data[?key] != object.data[?key]),
        key)
    name: written
  - expression: 'variables.written.transformMapEntry(i, key, {key: base64.decode(object.data[key])})'
    name: tokens
  - expression: variables.tokens.transformList(key, token, isJWT(token) && jwt(token).?expiresAt.orValue(now())
      < now(), key)
    name: faulty
---
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: json-files
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: has(object.data)
    name: has-data
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - secrets
  validationActions:
  - Warn
  validations:
  - expression: variables.faulty == []
    message: a file named *.json is not valid JSON; check it with `jq`
    messageExpression: 'variables.faulty.join('', '') + '': not valid JSON; check it
      with `jq`'''
  variables:
  - expression: |-
      object.data.filter(key, key.endsWith('.json') && object.data[key] != null &&
        (oldObject == null || oldObject.?data[?key] != object.data[?key]))
    name: written
  - expression: 'variables.written.transformMapEntry(i, key, {key: base64.decode(object.data[key])})'
    name: files
  - expression: variables.files.transformMap(key, file, !isJSON(file) && isUTF8(file),
      string(file))
    name: unparsed
  - expression: variables.unparsed.transformMap(key, text, !text.matches('(^|\\s)/[/*]|\\{\\{|\\$\\{'),
      text)
    name: plain
  - expression: |-
      variables.plain.transformList(key, text,
        text.trim() != '' && !text.startsWith('\uFEFF') && !text.contains('}\n{') && !text.contains('}\r\n{'),
        key)
    name: faulty
---
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: placeholder-values
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: has(object.data)
    name: has-data
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - secrets
  validationActions:
  - Warn
  validations:
  - expression: variables.faulty == []
    message: a value is a placeholder or a well-known password; set a real one
    messageExpression: 'variables.faulty.join('', '') + '': only a stand-in, or easy
      to guess; set a real one'''
  variables:
  - expression: |-
      object.data.filter(key,
        key.matches('(?i)(password|passphrase|[-_.]pass|pwd|token|secret|(api|access|secret)[-_.]?key)$'))
    name: named
  - expression: |-
      variables.named.filter(key, object.data[key] != null && size(object.data[key]) <= 88 &&
        (oldObject == null || oldObject.?data[?key] != object.data[?key]))
    name: written
  - expression: |-
      variables.written.transformMapEntry(i, key, isUTF8(base64.decode(object.data[key])),
        {key: string(base64.decode(object.data[key])).trim().lowerAscii()})
    name: texts
  - expression: |-
      variables.texts.transformList(key, text,
        text in ['password', 'password1', 'password123', 'passw0rd', 'secret', 'admin', 'admin123', 'root',
                 'test', '123456', '12345678', 'qwerty', 'letmein', 'example', 'placeholder', 'todo', 'fixme', 'tbd'] ||
        text.matches('^(please[-_ ]?)?(change|replace)[-_ ]?(me|this)([-_ !].*|[0-9]*)$') ||
        text.matches('^(your[-_ ][-_ a-z]*(password|token|secret|key|here)|x{3,})$') ||
        text.matches('^(<[-_ a-z]+>|\\$\\{\\w+\\}|\\{\\{.*\\}\\})$'),
        key)
    name: faulty
---
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: service-account-tokens
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      resources:
      - secrets
  validationActions:
  - Warn
  validations:
  - expression: object.?type.orValue('') != 'kubernetes.io/service-account-token'
    message: this token never expires; prefer `kubectl create token` or a projected
      volume
---
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: tls-chain-order
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: object.?data[?'tls.crt'].orValue(null) != null && (oldObject == null
      || oldObject.?data[?'tls.crt'] != object.?data[?'tls.crt'])
    name: has-a-new-certificate
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - secrets
  validationActions:
  - Warn
  validations:
  - expression: size(variables.chain) < 2 || variables.chain.all(crt, crt.isCA || crt.isSelfIssued)
      || isOrderedChain(variables.crt)
    message: the chain in tls.crt is out of order or has a gap; put the leaf first,
      then each certificate's issuer
  variables:
  - expression: base64.decode(object.data['tls.crt'])
    name: crt
  - expression: 'isCertificate(variables.crt) ? certificates(variables.crt) : []'
    name: chain
---
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: tls-expiry
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: object.?data[?'tls.crt'].orValue(null) != null && (oldObject == null
      || oldObject.?data[?'tls.crt'] != object.?data[?'tls.crt'])
    name: has-a-new-certificate
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - secrets
  validationActions:
  - Warn
  validations:
  - expression: variables.chain == [] || variables.chain[0].notAfter >= now()
    message: the certificate in tls.crt has expired; renew it
  - expression: variables.chain == [] || variables.chain[0].notBefore <= now() + duration('1h')
    message: the certificate in tls.crt is not valid yet; keep the current one until
      it is
  - expression: variables.chain.all(i, crt, i == 0 || crt.isSelfIssued || crt.notAfter
      >= now())
    message: an intermediate certificate in tls.crt has expired; get the current chain
      from the issuer
  variables:
  - expression: base64.decode(object.data['tls.crt'])
    name: crt
  - expression: 'isCertificate(variables.crt) ? certificates(variables.crt) : []'
    name: chain
---
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: tls-format
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: object.?type.orValue('') == 'kubernetes.io/tls'
    name: is-tls
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - secrets
  validationActions:
  - Warn
  validations:
  - expression: '!(''tls.crt'' in variables.written) || isCertificate(variables.crt)'
    message: tls.crt is not a PEM certificate; store the whole file, with its BEGIN
      and END lines
  - expression: '!(''tls.key'' in variables.written) || isPrivateKey(base64.decode(object.data[''tls.key'']))
      || variables.isUnknownAlgorithm'
    message: tls.key is not an unencrypted PEM private key; convert or decrypt it with
      `openssl pkey`
  variables:
  - expression: |-
      ['tls.crt', 'tls.key'].filter(key,
        object.?data[?key].orValue(null) != null && !(object.data[key] in ['', 'Cg==']) &&
        (oldObject == null || oldObject.?data[?key] != object.data[?key]))
    name: written
  - expression: 'object.?data[?''tls.crt''].orValue(null) == null ? b'''' : base64.decode(object.data[''tls.crt''])'
    name: crt
  - expression: isCertificate(variables.crt) && certificate(variables.crt).keyAlgorithm
      == 'Unknown'
    name: isUnknownAlgorithm
---
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: tls-key-pair
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: '[''tls.crt'', ''tls.key''].all(key, object.?data[?key].orValue(null)
      != null) && (oldObject == null || [''tls.crt'', ''tls.key''].exists(key, oldObject.?data[?key]
      != object.data[?key]))'
    name: has-a-new-pair
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - secrets
  validationActions:
  - Warn
  validations:
  - expression: '!variables.comparable || isKeyPair(variables.crt, variables.key)'
    message: tls.key does not belong to the first certificate in tls.crt; store the
      key that it was issued for
  variables:
  - expression: base64.decode(object.data['tls.crt'])
    name: crt
  - expression: base64.decode(object.data['tls.key'])
    name: key
  - expression: isPrivateKey(variables.key) && privateKey(variables.key).size > 0 &&
      isCertificate(variables.crt)
    name: comparable
---
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: tls-weak-key
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: object.?data[?'tls.crt'].orValue(null) != null && (oldObject == null
      || oldObject.?data[?'tls.crt'] != object.?data[?'tls.crt'])
    name: has-a-new-certificate
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - secrets
  validationActions:
  - Warn
  validations:
  - expression: variables.chain == [] || !variables.weak[0]
    message: the certificate in tls.crt has a weak key; reissue it with RSA 2048, ECDSA
      P-256 or stronger
  - expression: variables.chain.all(i, crt, i == 0 || crt.isSelfIssued || !variables.weak[i])
    message: an intermediate certificate in tls.crt has a weak key; get a certificate
      from a stronger issuer
  variables:
  - expression: base64.decode(object.data['tls.crt'])
    name: crt
  - expression: 'isCertificate(variables.crt) ? certificates(variables.crt) : []'
    name: chain
  - expression: |-
      variables.chain.map(crt,
        crt.keyAlgorithm == 'RSA' && crt.keySize < 2048 ||
        crt.keyAlgorithm == 'ECDSA' && crt.keySize > 0 && crt.keySize < 256)
    name: weak
---
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: trailing-newline
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: has(object.data)
    name: has-data
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - secrets
  validationActions:
  - Warn
  validations:
  - expression: variables.faulty == []
    message: a value ends in a newline; write it with `printf %s`, not `echo`
    messageExpression: 'variables.faulty.join('', '') + '': ends in a newline; write
      it with `printf %s`, not `echo`'''
  variables:
  - expression: |-
      object.data.filter(key,
        key.matches('(?i)(password|passphrase|[-_.]pass|pwd|token|secret|user|username|host|url|uri|dsn)$') ||
        key.matches('(?i)((api|access|secret)[-_.]?key|(client|key)[-_.]?id)$'))
    name: named
  - expression: |-
      variables.named.filter(key, object.data[key] != null && size(object.data[key]) <= 8192 &&
        (oldObject == null || oldObject.?data[?key] != object.data[?key]))
    name: written
  - expression: |-
      variables.written.transformMapEntry(i, key, isUTF8(base64.decode(object.data[key])),
        {key: string(base64.decode(object.data[key]))})
    name: texts
  - expression: variables.texts.filter(key, variables.texts[key].matches('^[^\\s{]\\S*\\r?\\n$'))
    name: ending
  - expression: |-
      variables.ending.filter(key, size(variables.texts[key]) > 45 ||
        !variables.texts[key].matches('^([A-Za-z0-9+/]{22}==|[A-Za-z0-9+/]{43}=)\\n$'))
    name: faulty
