# The cases that need a private key are in tests/system/shipped.rs, which generates them.
policies: [../tls-key-pair.yaml]
cases:
  - name: blanks for cert-manager to fill
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: ""
        tls.key: ""
    expect: {verdict: Allow}

  - name: a certificate whose key is kept elsewhere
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

  - name: an unreadable key is left to tls-format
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
        tls.key: "example"
    expect: {verdict: Allow}

  - name: no key at all
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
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
    expect: {verdict: Allow}
