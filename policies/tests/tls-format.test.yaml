# The cases that need a private key are in tests/system/shipped.rs, which generates them.
policies: [../tls-format.yaml]
cases:
  - name: a certificate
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

  - name: blanks for cert-manager to fill
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: ""
        tls.key: "\n"
    expect: {verdict: Allow}

  - name: a path instead of the file
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: "./tls.crt"
        tls.key: ""
    expect: {verdict: Warn, messages: ["tls.crt is not a PEM certificate"]}

  - name: line breaks turned into spaces
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: "-----BEGIN CERTIFICATE----- MIIBJDCBy6ADAgECAgEBMAoGCCqGSM49BAMCMBcxFTATBgNVBAMMDGludGVybWVk aWF0ZTAeFw0yOTEyMDEwMDAwMDBaFw0zMDAzMDEwMDAwMDBaMA8xDTALBgNVBAMM BGxlYWYwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQgG8OHSTHBFC3R6zdZ+Iuy MMUz+jsAqvS+SM1/csknwgyCPAI2OIkVpk+RZ0/jwxNFr7rP9Kg4Lwty2Np6r/WL oxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqGSM49BAMCA0gAMEUCIQCSA19lbus6Y/gr Er5NQinU7mr1fZ45FIk+JujT2Z6lPQIgeK4m/7ELUaXIVdM2j/IWXLjDe4QnOMIn ylnVTd3YSY8= -----END CERTIFICATE----- "
        tls.key: ""
    expect: {verdict: Warn, messages: ["tls.crt is not a PEM certificate"]}

  - name: a certificate where the key belongs
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: ""
        tls.key: |
          -----BEGIN CERTIFICATE-----
          MIIBJDCBy6ADAgECAgEBMAoGCCqGSM49BAMCMBcxFTATBgNVBAMMDGludGVybWVk
          aWF0ZTAeFw0yOTEyMDEwMDAwMDBaFw0zMDAzMDEwMDAwMDBaMA8xDTALBgNVBAMM
          BGxlYWYwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAAQgG8OHSTHBFC3R6zdZ+Iuy
          MMUz+jsAqvS+SM1/csknwgyCPAI2OIkVpk+RZ0/jwxNFr7rP9Kg4Lwty2Np6r/WL
          oxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqGSM49BAMCA0gAMEUCIQCSA19lbus6Y/gr
          Er5NQinU7mr1fZ45FIk+JujT2Z6lPQIgeK4m/7ELUaXIVdM2j/IWXLjDe4QnOMIn
          ylnVTd3YSY8=
          -----END CERTIFICATE-----
    expect: {verdict: Warn, messages: ["tls.key is not an unencrypted"]}

  - name: an Opaque Secret may hold any format
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      stringData:
        tls.crt: "example"
    expect: {verdict: Allow}

  - name: a change of labels does not warn again
    oldObject: &stored
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: "./tls.crt"
        tls.key: ""
    object:
      <<: *stored
      metadata: {name: example, labels: {team: shop}}
    expect: {verdict: Allow}
