policies: [../../trackers/cloudnative-pg.yaml]
with: [objects.yaml]
cases:
  - name: what the operator watches, what it does not, and what it reads once
    object:
      apiVersion: postgresql.cnpg.io/v1
      kind: Cluster
      metadata: {namespace: shop, name: sample}
      spec:
        imagePullSecrets: [{name: pull}]
        envFrom: [{configMapRef: {name: ca}}]
        certificates: {serverTLSSecret: tls}
        monitoring: {customQueriesConfigMap: [{name: settings, key: value}]}
        backup: {barmanObjectStore: {s3Credentials: {secretAccessKey: {name: token, key: value}}}}
        bootstrap:
          initdb:
            secret: {name: login}
            postInitSQLRefs: {secretRefs: [{name: files, key: value}], configMapRefs: [{name: settings, key: values.yaml}]}
    expect:
      verdict: Allow
      references:
        secrets: [{name: login}, {name: tls}]
        queries: [{name: settings, keys: [value]}]
        unwatchedSecrets: [{name: token, keys: [value]}]
        podSecrets: [{name: pull}]
        podConfigMaps: [{name: ca}]
        bootstrapSecrets: [{name: files, keys: [value]}]
        bootstrapConfigMaps: [{name: settings, keys: [values.yaml]}]
  - name: the operator's default queries need not exist
    object:
      apiVersion: postgresql.cnpg.io/v1
      kind: Cluster
      metadata: {namespace: shop, name: sample}
      spec:
        monitoring:
          customQueriesSecret: [{name: cnpg-default-monitoring, key: queries}]
          customQueriesConfigMap: [{name: cnpg-default-monitoring, key: queries}]
    expect:
      verdict: Allow
      references: {}
  - name: a Cluster's own must
    object:
      apiVersion: postgresql.cnpg.io/v1
      kind: Cluster
      metadata: {namespace: shop, name: sample}
      spec:
        monitoring:
          customQueriesSecret: [{name: absent, key: queries}]
          customQueriesConfigMap: [{name: absent, key: queries}]
    expect:
      verdict: Warn
      messages: [Secret shop/absent, ConfigMap shop/absent]
      references: {}
