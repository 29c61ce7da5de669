policies: [../tls-weak-key.yaml]
cases:
  - name: RSA 2048
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: |
          -----BEGIN CERTIFICATE-----
          MIIB8DCCAZagAwIBAgIBATAKBggqhkjOPQQDAjAXMRUwEwYDVQQDDAxpbnRlcm1l
          ZGlhdGUwHhcNMjkxMjAxMDAwMDAwWhcNMzAwMzAxMDAwMDAwWjAPMQ0wCwYDVQQD
          DARsZWFmMIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8AMIIBCgKCAQEAzA7kb544oJ0G
          6hCJlYXadeBpg6n5U3CrUGoNmU6zFJ9o7w5OkcUSZ3lw5y9W75XKkC6Qo7ev08Bl
          7D9AoP3aJhckQcZqTaj6PimwJ4JlZQLFNPnp3yqN6qsJpJOGzUgHvFCZQAXCETdv
          /mkBdLMsmRfWbMBPV+daVuDwjPFCbxWGH6fpvcdvNwld4HVBr5Nz6Y7ZorqcSW1R
          0y62Bj928cC2EJE2+1gXqaIoPpXP5PMhzJt8Uc5ykL/4RyEG7uDzJSZbksf3dgUb
          pkyNOHXwwDnthsSm92cgepzkgq8Rqu22E2m+PkpnMdtMoImfC5JnZ3ou57zUVYOP
          kkYuza8pPwIDAQABoxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqGSM49BAMCA0gAMEUC
          IQCoUN7EutsgLwwc4WdHt/T77fHiOsaUhK4/bbKp+EZNoQIgNSbRa1eLt+ihUcLe
          3UfPk41HdG4GCZSmLUjBmFKxtbM=
          -----END CERTIFICATE-----
        tls.key: ""
    expect: {verdict: Allow}

  - name: P-256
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

  - name: Ed25519
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: |
          -----BEGIN CERTIFICATE-----
          MIH2MIGcoAMCAQICAQEwCgYIKoZIzj0EAwIwFzEVMBMGA1UEAwwMaW50ZXJtZWRp
          YXRlMB4XDTI5MTIwMTAwMDAwMFoXDTMwMDMwMTAwMDAwMFowDzENMAsGA1UEAwwE
          bGVhZjAqMAUGAytlcAMhAANWG1/+zjV1nqoGjhNR0g1BdVnQQJbbY7+q8HOTdjy1
          oxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqGSM49BAMCA0kAMEYCIQDoHFBDSShe8Qds
          QnILxnQfjVLu5AFgmNMvWzIdJX/y4gIhAIJd7v25BuWpIi9WO2GIGEi3bqY71TZ6
          iFKZA2vbut8M
          -----END CERTIFICATE-----
        tls.key: ""
    expect: {verdict: Allow}

  - name: a curve of unknown size
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: |
          -----BEGIN CERTIFICATE-----
          MIIBRjCB7KADAgECAgEBMAoGCCqGSM49BAMCMBcxFTATBgNVBAMMDGludGVybWVk
          aWF0ZTAeFw0yOTEyMDEwMDAwMDBaFw0zMDAzMDEwMDAwMDBaMA8xDTALBgNVBAMM
          BGxlYWYwejAUBgcqhkjOPQIBBgkrJAMDAggBAQsDYgAEUSdSFbCVBMHP44vWbcRv
          Q2ij+soAkfFIiZF9eqKSdtWxQqE5l6Z7njTz2lUTtXQLSoi1Jw8onkU+S57O5a2+
          z043YAVmu1UWZZsY0e6y+TBZdawdkj2nbvngW47cnMEdoxAwDjAMBgNVHRMBAf8E
          AjAAMAoGCCqGSM49BAMCA0kAMEYCIQC20onYn/sNYm9QhwWTT94ad6jKEjOLmUTG
          ELUMkKuIqwIhAM13KOpIyLCJwNDKlgfBz4a6OxOq6wJ0Ii6l6RK8oUDR
          -----END CERTIFICATE-----
        tls.key: ""
    expect: {verdict: Allow}

  - name: RSA 1024
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: |
          -----BEGIN CERTIFICATE-----
          MIIBbDCCARKgAwIBAgIBATAKBggqhkjOPQQDAjAXMRUwEwYDVQQDDAxpbnRlcm1l
          ZGlhdGUwHhcNMjkxMjAxMDAwMDAwWhcNMzAwMzAxMDAwMDAwWjAPMQ0wCwYDVQQD
          DARsZWFmMIGfMA0GCSqGSIb3DQEBAQUAA4GNADCBiQKBgQC8hrRFpyHXYDalS2u0
          0lorvuzezH5On2VZb/uL6qVEf8u4+mwaIO8jM9XKCyD/mo1RC7NfKu9c1mktQi89
          6Xs6XJtA4eRnLSm22WvPtRyqyCc2D5ssU7novVC05yWjthBD+VRnzfp0wz+v/NjJ
          t4HfcyegSlD74nDqKclRQi50VQIDAQABoxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqG
          SM49BAMCA0gAMEUCIQCROttdygTCPiwjjduErztd7xA67uCkJeKBa40Db46qwwIg
          XN+564Pyxtc4FwIilgPC4E6XmeVMVX+xGGd0d5ljzOA=
          -----END CERTIFICATE-----
        tls.key: ""
    expect: {verdict: Warn, messages: ["the certificate in tls.crt has a weak key"]}

  - name: an intermediate on P-224
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example}
      type: kubernetes.io/tls
      stringData:
        tls.crt: |
          -----BEGIN CERTIFICATE-----
          MIIBHDCBy6ADAgECAgEBMAoGCCqGSM49BAMCMBcxFTATBgNVBAMMDGludGVybWVk
          aWF0ZTAeFw0yOTEyMDEwMDAwMDBaFw0zMDAzMDEwMDAwMDBaMA8xDTALBgNVBAMM
          BGxlYWYwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAATsEeNBYa4GVl9VdXi0Rw83
          sk1L52dYmqN9DNylWiBryWKiVl+n3U19kUicxA4WHfvaS8TDtgO1GOeIl5K8Pgt7
          oxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqGSM49BAMCA0AAMD0CHQDpUlKdsl5Kyxv+
          2fiNpJz/md0qvnMwSF7jTlLOAhwiWhtAbir/47AOY31zG4oMhybXRuX6BJhciJ2G
          -----END CERTIFICATE-----
          -----BEGIN CERTIFICATE-----
          MIIBHDCBw6ADAgECAgEBMAoGCCqGSM49BAMCMA8xDTALBgNVBAMMBHJvb3QwHhcN
          MjkxMjAxMDAwMDAwWhcNMzAwMzAxMDAwMDAwWjAXMRUwEwYDVQQDDAxpbnRlcm1l
          ZGlhdGUwTjAQBgcqhkjOPQIBBgUrgQQAIQM6AAQwHVTWAFG0SbppKPAfWZC4Id8j
          B1HdO0o4nP0x7idTMDA14p6ZvI2s0DPH8pFkTKSRiRCaGLQpJ6MTMBEwDwYDVR0T
          AQH/BAUwAwEB/zAKBggqhkjOPQQDAgNIADBFAiEAzM+uzGQyHe+BkH1FQ/PI4XHO
          K0c9Dvmfech5INRUvFwCIHhq5lbgI9W+TMFkcUHyk0utsF0CsjEOTfgJVRN1OQL+
          -----END CERTIFICATE-----
        tls.key: ""
    expect: {verdict: Warn, messages: ["an intermediate certificate"]}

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
          MIIBbDCCARKgAwIBAgIBATAKBggqhkjOPQQDAjAXMRUwEwYDVQQDDAxpbnRlcm1l
          ZGlhdGUwHhcNMjkxMjAxMDAwMDAwWhcNMzAwMzAxMDAwMDAwWjAPMQ0wCwYDVQQD
          DARsZWFmMIGfMA0GCSqGSIb3DQEBAQUAA4GNADCBiQKBgQC8hrRFpyHXYDalS2u0
          0lorvuzezH5On2VZb/uL6qVEf8u4+mwaIO8jM9XKCyD/mo1RC7NfKu9c1mktQi89
          6Xs6XJtA4eRnLSm22WvPtRyqyCc2D5ssU7novVC05yWjthBD+VRnzfp0wz+v/NjJ
          t4HfcyegSlD74nDqKclRQi50VQIDAQABoxAwDjAMBgNVHRMBAf8EAjAAMAoGCCqG
          SM49BAMCA0gAMEUCIQCROttdygTCPiwjjduErztd7xA67uCkJeKBa40Db46qwwIg
          XN+564Pyxtc4FwIilgPC4E6XmeVMVX+xGGd0d5ljzOA=
          -----END CERTIFICATE-----
        tls.key: ""
    object:
      <<: *stored
      metadata: {name: example, labels: {team: shop}}
    expect: {verdict: Allow}
