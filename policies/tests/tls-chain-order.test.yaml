policies: [../tls-chain-order.yaml]
cases:
  - name: leaf, intermediate, root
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
          MIIBKDCBzqADAgECAgEBMAoGCCqGSM49BAMCMA8xDTALBgNVBAMMBHJvb3QwHhcN
          MjkxMjAxMDAwMDAwWhcNMzAwMzAxMDAwMDAwWjAXMRUwEwYDVQQDDAxpbnRlcm1l
          ZGlhdGUwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQ5vF2yKcgFKJZ7QalMmv46
          Tm/UB++Gahr8Nr/nTfgSrCtO+bHAWR1Gn3UNyQ/tayVGmndTdNf5k32UGLQcpZV+
          oxMwETAPBgNVHRMBAf8EBTADAQH/MAoGCCqGSM49BAMCA0kAMEYCIQDceHYuBxCL
          9BCxbHIT005lcodc3GJvFk2RPenfroVvfAIhAPuwtLrDvt5/NHJz4vsprPLfm70m
          +oJEfI7ulyykKFl9
          -----END CERTIFICATE-----
          -----BEGIN CERTIFICATE-----
          MIIBHjCBxqADAgECAgEBMAoGCCqGSM49BAMCMA8xDTALBgNVBAMMBHJvb3QwHhcN
          MjkxMjAxMDAwMDAwWhcNMzAwMzAxMDAwMDAwWjAPMQ0wCwYDVQQDDARyb290MFkw
          EwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEwIaW0LKnPGxPWnyoDuwnDP+K9EldSmhZ
          dlb34DvKYhcEgKr/a3ofDSes1MLX0Fy1S7Ra2vSbsQUTaZLhJ7QCCKMTMBEwDwYD
          VR0TAQH/BAUwAwEB/zAKBggqhkjOPQQDAgNHADBEAiA40NlpseWmUxnO9yj9OyzA
          dBx/RvBymex/1iRJx+PDhAIgAZ8AIubKFcCfcmaeHIoiF2cRFWvIObJhJ0/ayOlt
          Od8=
          -----END CERTIFICATE-----
        tls.key: ""
    expect: {verdict: Allow}

  - name: a leaf alone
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
        tls.key: ""
    expect: {verdict: Allow}

  - name: a bundle of authorities
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: |
          -----BEGIN CERTIFICATE-----
          MIIBHjCBxqADAgECAgEBMAoGCCqGSM49BAMCMA8xDTALBgNVBAMMBHJvb3QwHhcN
          MjkxMjAxMDAwMDAwWhcNMzAwMzAxMDAwMDAwWjAPMQ0wCwYDVQQDDARyb290MFkw
          EwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEwIaW0LKnPGxPWnyoDuwnDP+K9EldSmhZ
          dlb34DvKYhcEgKr/a3ofDSes1MLX0Fy1S7Ra2vSbsQUTaZLhJ7QCCKMTMBEwDwYD
          VR0TAQH/BAUwAwEB/zAKBggqhkjOPQQDAgNHADBEAiA40NlpseWmUxnO9yj9OyzA
          dBx/RvBymex/1iRJx+PDhAIgAZ8AIubKFcCfcmaeHIoiF2cRFWvIObJhJ0/ayOlt
          Od8=
          -----END CERTIFICATE-----
          -----BEGIN CERTIFICATE-----
          MIIBKDCBzqADAgECAgEBMAoGCCqGSM49BAMCMA8xDTALBgNVBAMMBHJvb3QwHhcN
          MjkxMjAxMDAwMDAwWhcNMzAwMzAxMDAwMDAwWjAXMRUwEwYDVQQDDAxpbnRlcm1l
          ZGlhdGUwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQ5vF2yKcgFKJZ7QalMmv46
          Tm/UB++Gahr8Nr/nTfgSrCtO+bHAWR1Gn3UNyQ/tayVGmndTdNf5k32UGLQcpZV+
          oxMwETAPBgNVHRMBAf8EBTADAQH/MAoGCCqGSM49BAMCA0kAMEYCIQDceHYuBxCL
          9BCxbHIT005lcodc3GJvFk2RPenfroVvfAIhAPuwtLrDvt5/NHJz4vsprPLfm70m
          +oJEfI7ulyykKFl9
          -----END CERTIFICATE-----
        tls.key: ""
    expect: {verdict: Allow}

  - name: the leaf last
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
          MIIBJDCBy6ADAgECAgEBMAoGCCqGSM49BAMCMBcxFTATBgNVBAMMDGludGVybWVk
          aWF0ZTAeFw0yOTEyMDEwMDAwMDBaFw0zMDAzMDEwMDAwMDBaMA8xDTALBgNVBAMM
          BGxlYWYwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQgG8OHSTHBFC3R6zdZ+Iuy
          MMUz+jsAqvS+SM1/csknwgyCPAI2OIkVpk+RZ0/jwxNFr7rP9Kg4Lwty2Np6r/WL
          oxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqGSM49BAMCA0gAMEUCIQCSA19lbus6Y/gr
          Er5NQinU7mr1fZ45FIk+JujT2Z6lPQIgeK4m/7ELUaXIVdM2j/IWXLjDe4QnOMIn
          ylnVTd3YSY8=
          -----END CERTIFICATE-----
        tls.key: ""
    expect: {verdict: Warn, messages: ["out of order"]}

  - name: a missing intermediate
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
          MIIBHjCBxqADAgECAgEBMAoGCCqGSM49BAMCMA8xDTALBgNVBAMMBHJvb3QwHhcN
          MjkxMjAxMDAwMDAwWhcNMzAwMzAxMDAwMDAwWjAPMQ0wCwYDVQQDDARyb290MFkw
          EwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEwIaW0LKnPGxPWnyoDuwnDP+K9EldSmhZ
          dlb34DvKYhcEgKr/a3ofDSes1MLX0Fy1S7Ra2vSbsQUTaZLhJ7QCCKMTMBEwDwYD
          VR0TAQH/BAUwAwEB/zAKBggqhkjOPQQDAgNHADBEAiA40NlpseWmUxnO9yj9OyzA
          dBx/RvBymex/1iRJx+PDhAIgAZ8AIubKFcCfcmaeHIoiF2cRFWvIObJhJ0/ayOlt
          Od8=
          -----END CERTIFICATE-----
        tls.key: ""
    expect: {verdict: Warn, messages: ["has a gap"]}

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
          MIIBKDCBzqADAgECAgEBMAoGCCqGSM49BAMCMA8xDTALBgNVBAMMBHJvb3QwHhcN
          MjkxMjAxMDAwMDAwWhcNMzAwMzAxMDAwMDAwWjAXMRUwEwYDVQQDDAxpbnRlcm1l
          ZGlhdGUwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQ5vF2yKcgFKJZ7QalMmv46
          Tm/UB++Gahr8Nr/nTfgSrCtO+bHAWR1Gn3UNyQ/tayVGmndTdNf5k32UGLQcpZV+
          oxMwETAPBgNVHRMBAf8EBTADAQH/MAoGCCqGSM49BAMCA0kAMEYCIQDceHYuBxCL
          9BCxbHIT005lcodc3GJvFk2RPenfroVvfAIhAPuwtLrDvt5/NHJz4vsprPLfm70m
          +oJEfI7ulyykKFl9
          -----END CERTIFICATE-----
          -----BEGIN CERTIFICATE-----
          MIIBJDCBy6ADAgECAgEBMAoGCCqGSM49BAMCMBcxFTATBgNVBAMMDGludGVybWVk
          aWF0ZTAeFw0yOTEyMDEwMDAwMDBaFw0zMDAzMDEwMDAwMDBaMA8xDTALBgNVBAMM
          BGxlYWYwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQgG8OHSTHBFC3R6zdZ+Iuy
          MMUz+jsAqvS+SM1/csknwgyCPAI2OIkVpk+RZ0/jwxNFr7rP9Kg4Lwty2Np6r/WL
          oxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqGSM49BAMCA0gAMEUCIQCSA19lbus6Y/gr
          Er5NQinU7mr1fZ45FIk+JujT2Z6lPQIgeK4m/7ELUaXIVdM2j/IWXLjDe4QnOMIn
          ylnVTd3YSY8=
          -----END CERTIFICATE-----
        tls.key: ""
    object:
      <<: *stored
      metadata: {name: example, labels: {team: shop}}
    expect: {verdict: Allow}
