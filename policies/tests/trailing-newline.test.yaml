policies: [../trailing-newline.yaml]
cases:
  - name: a password from echo
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        password: "example\n"
        username: "shop"
    expect: {verdict: Warn, messages: ["password: ends in a newline; write it with `printf %s`, not `echo`"]}

  - name: several keys, and a Windows line ending
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        API_KEY: "one\r\n"
        dbUrl: "postgres://db.example\n"
    expect: {verdict: Warn, messages: ["API_KEY, dbUrl: ends"]}

  - name: no newline
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        password: "example"
    expect: {verdict: Allow}

  - name: files
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        config.yaml: "a: b\n"
        .htpasswd: "user:example\n"
        .pgpass: "db:5432:*:user:example\n"
        auth: "user:example\n"
        id_ed25519.pub: "ssh-ed25519 example\n"
        token: "{\"kind\":\"example\"}\n"
        secret: "one\ntwo\n"
    expect: {verdict: Allow}

  - name: a key from `openssl rand -base64 32`
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        cookie-secret: "yMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5uc=\n"
    expect: {verdict: Allow}

  - name: empty, blank and binary values
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      data:
        password: ""
        token: "Cg=="
        secret: "//4K"
    expect: {verdict: Allow}

  - name: another key changes
    oldObject:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        password: "example\n"
        token: "one"
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        password: "example\n"
        token: "two"
    expect: {verdict: Allow}

  - name: the value changes
    oldObject:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        password: "one"
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        password: "two\n"
    expect: {verdict: Warn, messages: ["password: ends"]}

  - name: a change of labels does not warn again
    oldObject: &stored
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        password: "example\n"
    object:
      <<: *stored
      metadata: {name: example, labels: {team: shop}}
    expect: {verdict: Allow}
