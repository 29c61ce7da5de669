policies: [../placeholder-values.yaml]
cases:
  - name: a reminder
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        password: "ChangeMe"
    expect: {verdict: Warn, messages: ["password: only a stand-in, or easy to guess; set a real one"]}

  - name: the word itself, which the message survives
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        API_KEY: "placeholder"
    expect: {verdict: Warn, messages: ["API_KEY: only a stand-in, or easy to guess; set a real one"]}

  - name: well-known passwords
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        db-pass: "123456"
        pwd: "admin\n"
    expect: {verdict: Warn, messages: ["db-pass, pwd: only"]}

  - name: templates that were not filled
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        a-token: "<no value>"
        b-token: "${UNSET}"
        c-token: "{{ .Values.x }}"
        d-token: "your-key-here"
        e-token: "REPLACE_ME"
    expect: {verdict: Warn, messages: ["a-token, b-token, c-token, d-token, e-token: only"]}

  - name: a password that contains such a word
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        password: "example-test-admin"
    expect: {verdict: Allow}

  - name: a user may be admin
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        username: "admin"
        environment: "test"
    expect: {verdict: Allow}

  - name: a keystore's password
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        keystore-password: "changeit"
    expect: {verdict: Allow}

  - name: empty and binary values
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      data:
        password: ""
        token: "//4="
    expect: {verdict: Allow}

  - name: a change of labels does not warn again
    oldObject: &stored
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        password: "changeme"
    object:
      <<: *stored
      metadata: {name: example, labels: {team: shop}}
    expect: {verdict: Allow}
