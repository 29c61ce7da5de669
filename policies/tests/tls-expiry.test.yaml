policies: [../tls-expiry.yaml]
now: 2030-01-01T00:00:00Z
cases:
  - name: a certificate for one hour, from a clock that is ahead
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: |
          -----BEGIN CERTIFICATE-----
          MIIBIzCBy6ADAgECAgEBMAoGCCqGSM49BAMCMBcxFTATBgNVBAMMDGludGVybWVk
          aWF0ZTAeFw0zMDAxMDEwMDA1MDBaFw0zMDAxMDEwMTA1MDBaMA8xDTALBgNVBAMM
          BGxlYWYwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAATdFMseVc69QM/SKtuDsUwB
          1YdHDsIKZzqubuYIYXSWr/c/S6dv0scD/6j62bxfQW5AlKlREzNY4invrQbaCIkz
          oxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqGSM49BAMCA0cAMEQCIHdpz8YhE+JBaJvg
          VZSLASBKLBmO+I8PXJRjxWSNRYaFAiAlwHxu8u0QppT+nM2ZtZxLjLeoK8H1wJxN
          TiPXFfuoeg==
          -----END CERTIFICATE-----
        tls.key: ""
    expect: {verdict: Allow}

  - name: expired
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: |
          -----BEGIN CERTIFICATE-----
          MIIBJDCBy6ADAgECAgEBMAoGCCqGSM49BAMCMBcxFTATBgNVBAMMDGludGVybWVk
          aWF0ZTAeFw0yOTAxMDEwMDAwMDBaFw0yOTEyMzEwMDAwMDBaMA8xDTALBgNVBAMM
          BGxlYWYwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAARuVi4SWq0X58sMUgUkKTrQ
          Pv/FCkD4Z1ND/AZqOfcjRNwkm9uBQN7yorq5dPRNN1lzL+1o4iaW9OAI4IO33Lx+
          oxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqGSM49BAMCA0gAMEUCIC8WVx4pLjntY1ze
          WpeJ1VBvd62SIWWrSaWRu0vO7yzZAiEAuF1onne8i+opfIBby+wIHGajtMpfCFao
          4A6wFxx3UDA=
          -----END CERTIFICATE-----
        tls.key: ""
    expect: {verdict: Warn, messages: ["the certificate in tls.crt has expired"]}

  - name: not valid yet
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: |
          -----BEGIN CERTIFICATE-----
          MIIBJDCBy6ADAgECAgEBMAoGCCqGSM49BAMCMBcxFTATBgNVBAMMDGludGVybWVk
          aWF0ZTAeFw0zMDAyMDEwMDAwMDBaFw0zMDAzMDEwMDAwMDBaMA8xDTALBgNVBAMM
          BGxlYWYwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQxb8+9mS1kaW8eUdlkk/dK
          Bs7Fw9hhxqGjf4mfP1RqO/jwqu/FCQtFGdhAasb4JWlnCAPagmCKony+kzvpX8Mt
          oxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqGSM49BAMCA0gAMEUCIQC7L27ejRb5hVhI
          ZxAsc/As5yl+dA3qNmykBZpnEKfs5wIgDO96fDpFSnRTvYRN5Tj01+omtdh+lHBV
          8zlfd2WEDlE=
          -----END CERTIFICATE-----
        tls.key: ""
    expect: {verdict: Warn, messages: ["not valid yet"]}

  - name: an expired intermediate
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: |
          -----BEGIN CERTIFICATE-----
          MIIBJDCBy6ADAgECAgEBMAoGCCqGSM49BAMCMBcxFTATBgNVBAMMDGludGVybWVk
          aWF0ZTAeFw0yOTEyMDEwMDAwMDBaFw0zMDAzMDEwMDAwMDBaMA8xDTALBgNVBAMM
          BGxlYWYwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQgG8OHSTHBFC3R6zdZ+Iuy
          MMUz+jsAqvS+SM1/csknwgyCPAI2OIkVpk+RZ0/jwxNFr7rP9Kg4Lwty2Np6r/WL
          oxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqGSM49BAMCA0gAMEUCIQCSA19lbus6Y/gr
          Er5NQinU7mr1fZ45FIk+JujT2Z6lPQIgeK4m/7ELUaXIVdM2j/IWXLjDe4QnOMIn
          ylnVTd3YSY8=
          -----END CERTIFICATE-----
          -----BEGIN CERTIFICATE-----
          MIIBJzCBzqADAgECAgEBMAoGCCqGSM49BAMCMA8xDTALBgNVBAMMBHJvb3QwHhcN
          MjkwMTAxMDAwMDAwWhcNMjkwNjAxMDAwMDAwWjAXMRUwEwYDVQQDDAxpbnRlcm1l
          ZGlhdGUwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQ5vF2yKcgFKJZ7QalMmv46
          Tm/UB++Gahr8Nr/nTfgSrCtO+bHAWR1Gn3UNyQ/tayVGmndTdNf5k32UGLQcpZV+
          oxMwETAPBgNVHRMBAf8EBTADAQH/MAoGCCqGSM49BAMCA0gAMEUCIHHQ3mn32B/V
          rKtX5aLjrIyIDxerxbq0o8JxYfsOw5/HAiEA0Aios7d7O8bdVSAP02IZRjaWr448
          hunR3e7rRVI8PkM=
          -----END CERTIFICATE-----
        tls.key: ""
    expect: {verdict: Warn, messages: ["an intermediate certificate"]}

  - name: an expired copy of the root
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: |
          -----BEGIN CERTIFICATE-----
          MIIBKDCBzqADAgECAgEBMAoGCCqGSM49BAMCMA8xDTALBgNVBAMMBHJvb3QwHhcN
          MjkxMjAxMDAwMDAwWhcNMzAwMzAxMDAwMDAwWjAXMRUwEwYDVQQDDAxpbnRlcm1l
          ZGlhdGUwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQ5vF2yKcgFKJZ7QalMmv46
          Tm/UB++Gahr8Nr/nTfgSrCtO+bHAWR1Gn3UNyQ/tayVGmndTdNf5k32UGLQcpZV+
          oxMwETAPBgNVHRMBAf8EBTADAQH/MAoGCCqGSM49BAMCA0kAMEYCIQDceHYuBxCL
          9BCxbHIT005lcodc3GJvFk2RPenfroVvfAIhAPuwtLrDvt5/NHJz4vsprPLfm70m
          +oJEfI7ulyykKFl9
          -----END CERTIFICATE-----
          -----BEGIN CERTIFICATE-----
          MIIBHzCBxqADAgECAgEBMAoGCCqGSM49BAMCMA8xDTALBgNVBAMMBHJvb3QwHhcN
          MjkwMTAxMDAwMDAwWhcNMjkwNjAxMDAwMDAwWjAPMQ0wCwYDVQQDDARyb290MFkw
          EwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEwIaW0LKnPGxPWnyoDuwnDP+K9EldSmhZ
          dlb34DvKYhcEgKr/a3ofDSes1MLX0Fy1S7Ra2vSbsQUTaZLhJ7QCCKMTMBEwDwYD
          VR0TAQH/BAUwAwEB/zAKBggqhkjOPQQDAgNIADBFAiEAvTNaT3GfJl/OTpyopcMR
          WWG5PSkZ5NRlJXvNpKLMe5ICIEkXKdiOAiu9GRyeiGVbiQBK0D4sPc1//SFhDUzd
          XARV
          -----END CERTIFICATE-----
        tls.key: ""
    expect: {verdict: Allow}

  - name: an Opaque Secret is filled with an expired one
    oldObject:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        tls.crt: ""
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        tls.crt: |
          -----BEGIN CERTIFICATE-----
          MIIBJDCBy6ADAgECAgEBMAoGCCqGSM49BAMCMBcxFTATBgNVBAMMDGludGVybWVk
          aWF0ZTAeFw0yOTAxMDEwMDAwMDBaFw0yOTEyMzEwMDAwMDBaMA8xDTALBgNVBAMM
          BGxlYWYwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAARuVi4SWq0X58sMUgUkKTrQ
          Pv/FCkD4Z1ND/AZqOfcjRNwkm9uBQN7yorq5dPRNN1lzL+1o4iaW9OAI4IO33Lx+
          oxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqGSM49BAMCA0gAMEUCIC8WVx4pLjntY1ze
          WpeJ1VBvd62SIWWrSaWRu0vO7yzZAiEAuF1onne8i+opfIBby+wIHGajtMpfCFao
          4A6wFxx3UDA=
          -----END CERTIFICATE-----
    expect: {verdict: Warn, messages: ["has expired"]}

  - name: blanks
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: ""
        tls.key: ""
    expect: {verdict: Allow}

  - name: a change of labels does not warn again
    oldObject: &stored
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: |
          -----BEGIN CERTIFICATE-----
          MIIBJDCBy6ADAgECAgEBMAoGCCqGSM49BAMCMBcxFTATBgNVBAMMDGludGVybWVk
          aWF0ZTAeFw0yOTAxMDEwMDAwMDBaFw0yOTEyMzEwMDAwMDBaMA8xDTALBgNVBAMM
          BGxlYWYwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAARuVi4SWq0X58sMUgUkKTrQ
          Pv/FCkD4Z1ND/AZqOfcjRNwkm9uBQN7yorq5dPRNN1lzL+1o4iaW9OAI4IO33Lx+
          oxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqGSM49BAMCA0gAMEUCIC8WVx4pLjntY1ze
          WpeJ1VBvd62SIWWrSaWRu0vO7yzZAiEAuF1onne8i+opfIBby+wIHGajtMpfCFao
          4A6wFxx3UDA=
          -----END CERTIFICATE-----
        tls.key: ""
    object:
      <<: *stored
      metadata: {name: example, labels: {team: shop}}
    expect: {verdict: Allow}
