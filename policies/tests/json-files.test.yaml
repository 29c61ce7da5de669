policies: [../json-files.yaml]
cases:
  - name: valid
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        a.json: "{\"url\": \"https://example.com\"}\n"
    expect: {verdict: Allow}

  - name: quotes lost to a shell
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        a.json: "{url: https://example.com}"
        b.json: "[]"
    expect: {verdict: Warn, messages: ["a.json: not valid JSON; check it with `jq`"]}

  - name: cut short
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        a.json: '{"a": [1, '
    expect: {verdict: Warn, messages: ["a.json: not valid"]}

  - name: what lenient readers take
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        empty.json: "\n"
        comments.json: "{\n  // why\n  \"a\": 1\n}"
        mark.json: "\ufeff{}"
        template.json: '{"port": ${PORT}}'
        lines.json: "{\"a\": 1}\n{\"a\": 2}\n"
    expect: {verdict: Allow}

  - name: compressed
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      data:
        a.json: "H4sIAA=="
    expect: {verdict: Allow}

  - name: one object on each line, with CRLF
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        a.json: "{}\r\n{}\r\n"
    expect: {verdict: Allow}

  - name: another name
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        a.json.tmpl: "{"
    expect: {verdict: Allow}

  - name: a change of labels does not warn again
    oldObject: &stored
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        a.json: "{"
    object:
      <<: *stored
      metadata: {name: example, labels: {team: shop}}
    expect: {verdict: Allow}
