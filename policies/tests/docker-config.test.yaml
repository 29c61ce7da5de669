policies: [../docker-config.yaml]
cases:
  - name: what kubectl writes
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"auths": {"registry.example": {"username": "user", "password": "example", "auth": "dXNlcjpleGFtcGxl"}}}'
    expect: {verdict: Allow}

  - name: what OpenShift writes
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockercfg
      stringData:
        .dockercfg: '{"registry.example": {"auth": "PHRva2VuPjpleGFtcGxl"}}'
    expect: {verdict: Allow}

  - name: empty, to be filled
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: "{}"
    expect: {verdict: Allow}

  - name: no servers
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"auths": {}}'
    expect: {verdict: Allow}

  - name: null for servers
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"auths": null}'
    expect: {verdict: Allow}

  - name: a chart without a login
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"auths": {"registry.example": {"username": "", "password": "", "auth": "Og=="}}}'
    expect: {verdict: Allow}

  - name: an identity token
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"auths": {"registry.example": {"auth": "dXNlcjo=", "identitytoken": "example"}}}'
    expect: {verdict: Allow}

  - name: a JSON key ends in a newline
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"auths": {"registry.example": {"auth": "X2pzb25fa2V5Ont9Cg=="}}}'
    expect: {verdict: Allow}

  - name: a helper beside a login
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"auths": {"registry.example": {"auth": "dXNlcjpleGFtcGxl"}}, "credsStore": "desktop"}'
    expect: {verdict: Allow}

  - name: the old format under the new type
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"registry.example": {"auth": "dXNlcjpleGFtcGxl"}}'
    expect: {verdict: Warn, messages: [".dockerconfigjson needs \"auths\""]}

  - name: the new format under the old type
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockercfg
      stringData:
        .dockercfg: '{"auths": {"registry.example": {"auth": "dXNlcjpleGFtcGxl"}}}'
    expect: {verdict: Warn, messages: [".dockercfg needs servers"]}

  - name: auth is not encoded
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"auths": {"registry.example": {"auth": "user:example"}}}'
    expect: {verdict: Warn, messages: [".dockerconfigjson needs"]}

  - name: not an object
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: "[]"
    expect: {verdict: Warn, messages: [".dockerconfigjson needs"]}

  - name: a copy of Docker Desktop's file
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"auths": {"registry.example": {}}, "credsStore": "desktop"}'
    expect: {verdict: Warn, messages: ["credential helper"]}

  - name: nothing but helpers
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"credHelpers": {"registry.example": "gcloud"}}'
    expect: {verdict: Warn, messages: ["credential helper"]}

  - name: no password
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"auths": {"registry.example": {"username": "robot", "password": ""}}}'
    expect: {verdict: Warn, messages: ["a login in .dockerconfigjson has a name but nothing to sign in with; add its token"]}

  - name: auth from echo, with 0 of padding
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"auths": {"registry.example": {"auth": "dXNlcjpleGFtcGxlMTIK"}}}'
    expect: {verdict: Warn, messages: ["a login in .dockerconfigjson ends in a newline"]}

  - name: auth from echo, with 1 of padding
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"auths": {"registry.example": {"auth": "dXNlcjpleGFtcGxlMQo="}}}'
    expect: {verdict: Warn, messages: ["a login in .dockerconfigjson ends in a newline"]}

  - name: auth from echo, with 2 of padding
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: '{"auths": {"registry.example": {"auth": "dXNlcjpleGFtcGxlCg=="}}}'
    expect: {verdict: Warn, messages: ["a login in .dockerconfigjson ends in a newline"]}

  - name: a change of labels does not warn again
    oldObject: &stored
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/dockerconfigjson
      stringData:
        .dockerconfigjson: "[]"
    object:
      <<: *stored
      metadata: {name: example, labels: {team: shop}}
    expect: {verdict: Allow}
