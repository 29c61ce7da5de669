policies: [../optional/config-map-private-keys.yaml]
cases:
  - name: a key
    object:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: example}
      data:
        tls.key: "-----BEGIN EXAMPLE PRIVATE KEY-----\nAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
    expect: {verdict: Deny, messages: ["tls.key: holds a private key"]}

  - name: a key inside other files
    object:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: example}
      data:
        a.yaml: "key: |\n  -----BEGIN EXAMPLE PRIVATE KEY-----\n  AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
        b.json: '{"key": "-----BEGIN EXAMPLE PRIVATE KEY-----\nAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"}'
    expect: {verdict: Deny, messages: ["a.yaml, b.json: holds"]}

  - name: a certificate
    object:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: example}
      data:
        ca.crt: |
          -----BEGIN CERTIFICATE-----
          MIIBHjCBxqADAgECAgEBMAoGCCqGSM49BAMCMA8xDTALBgNVBAMMBHJvb3QwHhcN
          MjkxMjAxMDAwMDAwWhcNMzAwMzAxMDAwMDAwWjAPMQ0wCwYDVQQDDARyb290MFkw
          EwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEwIaW0LKnPGxPWnyoDuwnDP+K9EldSmhZ
          dlb34DvKYhcEgKr/a3ofDSes1MLX0Fy1S7Ra2vSbsQUTaZLhJ7QCCKMTMBEwDwYD
          VR0TAQH/BAUwAwEB/zAKBggqhkjOPQQDAgNHADBEAiA40NlpseWmUxnO9yj9OyzA
          dBx/RvBymex/1iRJx+PDhAIgAZ8AIubKFcCfcmaeHIoiF2cRFWvIObJhJ0/ayOlt
          Od8=
          -----END CERTIFICATE-----
    expect: {verdict: Allow}

  - name: a mention
    object:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: example}
      data:
        help: "Paste what follows -----BEGIN EXAMPLE PRIVATE KEY----- here."
    expect: {verdict: Allow}

  - name: no data
    object:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: example}
    expect: {verdict: Allow}

  - name: a change of labels is let through
    oldObject: &stored
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: example}
      data:
        tls.key: "-----BEGIN EXAMPLE PRIVATE KEY-----\nAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
    object:
      <<: *stored
      metadata: {name: example, labels: {team: shop}}
    expect: {verdict: Allow}
