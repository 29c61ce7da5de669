policies: [../service-account-tokens.yaml]
cases:
  - name: a new token
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example, annotations: {kubernetes.io/service-account.name: deployer}}
      type: kubernetes.io/service-account-token
    expect: {verdict: Warn, messages: ["never expires"]}

  - name: the token controller fills it
    oldObject:
      apiVersion: v1
      kind: Secret
      metadata: {name: example, annotations: {kubernetes.io/service-account.name: deployer}}
      type: kubernetes.io/service-account-token
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example, annotations: {kubernetes.io/service-account.name: deployer}}
      type: kubernetes.io/service-account-token
      stringData:
        token: "example"
    expect: {verdict: Allow}

  - name: another type
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        token: "example"
    expect: {verdict: Allow}
