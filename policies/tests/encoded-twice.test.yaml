policies: [../encoded-twice.yaml]
cases:
  - name: a certificate, in lines
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        ca.crt: "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJKRENCeTZBREFnRUNBZ0VCTUFvR0NDcUdT\nTTQ5QkFNQ01CY3hGVEFUQmdOVkJBTU1ER2x1ZEdWeWJXVmsKYVdGMFpUQWVGdzB5T1RFeU1ERXdN\nREF3TURCYUZ3MHpNREF6TURFd01EQXdNREJhTUE4eERUQUxCZ05WQkFNTQpCR3hsWVdZd1dUQVRC\nZ2NxaGtqT1BRSUJCZ2dxaGtqT1BRTUJCd05DQUFRZ0c4T0hTVEhCRkMzUjZ6ZForSXV5Ck1NVXor\nanNBcXZTK1NNMS9jc2tud2d5Q1BBSTJPSWtWcGsrUlowL2p3eE5GcjdyUDlLZzRMd3R5Mk5wNnIv\nV0wKb3hBd0RqQU1CZ05WSFJNQkFmOEVBakFBTUFvR0NDcUdTTTQ5QkFNQ0EwZ0FNRVVDSVFDU0Ex\nOWxidXM2WS9ncgpFcjVOUWluVTdtcjFmWjQ1RklrK0p1alQyWjZsUFFJZ2VLNG0vN0VMVWFYSVZk\nTTJqL0lXWExqRGU0UW5PTUluCnlsblZUZDNZU1k4PQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0t\nCg==\n"
    expect: {verdict: Warn, messages: ["ca.crt: encoded twice; encode it once, or put it as it is under stringData"]}

  - name: a JSON file
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        settings.json: "ewogICJhIjogMQp9"
    expect: {verdict: Warn, messages: ["settings.json: encoded twice"]}

  - name: a kubeconfig
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        kubeconfig: "YXBpVmVyc2lvbjogdjEKa2luZDogQ29uZmlnCg=="
    expect: {verdict: Warn, messages: ["kubeconfig: encoded twice"]}

  - name: a URL
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        DATABASE_URL: "cG9zdGdyZXM6Ly9kYi5leGFtcGxlL3Nob3A="
    expect: {verdict: Warn, messages: ["DATABASE_URL: encoded twice"]}

  - name: a login
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        username: "YWRtaW4="
        password: "RXhhbXBsZS13b3Jkcy00Mgo="
    expect: {verdict: Warn, messages: ["password, username: encoded twice"]}

  - name: encoded once
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        ca.crt: |
          -----BEGIN CERTIFICATE-----
          MIIBJDCBy6ADAgECAgEBMAoGCCqGSM49BAMCMBcxFTATBgNVBAMMDGludGVybWVk
          aWF0ZTAeFw0yOTEyMDEwMDAwMDBaFw0zMDAzMDEwMDAwMDBaMA8xDTALBgNVBAMM
          BGxlYWYwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQgG8OHSTHBFC3R6zdZ+Iuy
          MMUz+jsAqvS+SM1/csknwgyCPAI2OIkVpk+RZ0/jwxNFr7rP9Kg4Lwty2Np6r/WL
          oxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqGSM49BAMCA0gAMEUCIQCSA19lbus6Y/gr
          Er5NQinU7mr1fZ45FIk+JujT2Z6lPQIgeK4m/7ELUaXIVdM2j/IWXLjDe4QnOMIn
          ylnVTd3YSY8=
          -----END CERTIFICATE-----
        settings.json: "{}"
        url: "https://example.com"
        username: "postgres"
    expect: {verdict: Allow}

  - name: passwords that only look encoded
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        a-password: "Example1"
        b-password: "deadbeefdeadbeefdeadbeefdeadbeef"
        c-password: "yMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5uc="
        d-password: "test"
        e-password: ""
    expect: {verdict: Allow}

  - name: passwords that a generator encoded
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        chart-password: "YUIzZEU2Z0g5aksybU41cA=="
        digest-password: "MDEyMzQ1Njc4OWFiY2RlZg=="
        ecr-password: "eyJwYXlsb2FkIjoiZXhhbXBsZSJ9"
    expect: {verdict: Allow}

  - name: keys and tokens that are base64 by design
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        fernet-key: "ZXhhbXBsZWV4YW1wbGVleGFtcGxlZXhhbXBsZQ=="
        token: "eyJhIjoiZXhhbXBsZSJ9"
        master.key: "yMnKy8zNzs/Q0dLT1NXW19jZ2tvc3d7f4OHi4+Tl5uc="
        caBundle: "LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0t"
    expect: {verdict: Allow}

  - name: a name that says so
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        base64-settings.json: "eyJhIjogMX0="
    expect: {verdict: Allow}

  - name: a Helm release
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: helm.sh/release.v1
      stringData:
        release: "H4sIAGV4YW1wbGU="
    expect: {verdict: Allow}

  - name: a change of labels does not warn again
    oldObject: &stored
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        username: "YWRtaW4="
    object:
      <<: *stored
      metadata: {name: example, labels: {team: shop}}
    expect: {verdict: Allow}
