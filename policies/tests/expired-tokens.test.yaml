# The tokens are unsigned.
policies: [../expired-tokens.yaml]
now: 2030-01-01T00:00:00Z
cases:
  - name: expired a second ago
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        license: "eyJhbGciOiJub25lIn0.eyJleHAiOjE4OTM0NTU5OTl9.\n"
    expect: {verdict: Warn, messages: ["license: this JWT has expired; get a new one"]}

  - name: good for another minute
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        token: "eyJhbGciOiJub25lIn0.eyJleHAiOjE4OTM0NTYwNjB9."
    expect: {verdict: Allow}

  - name: no expiry
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        token: "eyJhbGciOiJub25lIn0.eyJzdWIiOiJleGFtcGxlIn0."
    expect: {verdict: Allow}

  - name: base64 of JSON, but no token
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        token: "eyJleHAiOjF9"
    expect: {verdict: Allow}

  - name: a change of labels does not warn again
    oldObject: &stored
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        token: "eyJhbGciOiJub25lIn0.eyJleHAiOjF9."
    object:
      <<: *stored
      metadata: {name: example, labels: {team: shop}}
    expect: {verdict: Allow}
