# CloudNativePG watches the Secrets and ConfigMaps that have its reload label, and decides itself what a change calls
# for. Lanyard adds that label and stamps nothing. Never stamp kubectl.kubernetes.io/restartedAt on a Cluster: that
# restarts the database.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: cnpg-clusters
spec:
  parent:
    apiVersion: postgresql.cnpg.io/v1
    kind: Cluster
  references:
    - name: secrets
      addLabels: {cnpg.io/reload: "true"}
      paths:
        - $.spec.backup.barmanObjectStore.azureCredentials.connectionString
        - $.spec.backup.barmanObjectStore.azureCredentials.storageAccount
        - $.spec.backup.barmanObjectStore.azureCredentials.storageKey
        - $.spec.backup.barmanObjectStore.azureCredentials.storageSasToken
        - $.spec.backup.barmanObjectStore.endpointCA
        - $.spec.backup.barmanObjectStore.googleCredentials.applicationCredentials
        - $.spec.backup.barmanObjectStore.s3Credentials['accessKeyId','region','secretAccessKey','sessionToken']
        - $.spec.bootstrap.initdb.secret
        - $.spec.bootstrap.pg_basebackup.secret
        - $.spec.bootstrap.recovery.secret
        - $.spec.certificates['clientCASecret','replicationTLSSecret','serverCASecret','serverTLSSecret']
        - $.spec.externalClusters[*].barmanObjectStore.azureCredentials.connectionString
        - $.spec.externalClusters[*].barmanObjectStore.azureCredentials.storageAccount
        - $.spec.externalClusters[*].barmanObjectStore.azureCredentials.storageKey
        - $.spec.externalClusters[*].barmanObjectStore.azureCredentials.storageSasToken
        - $.spec.externalClusters[*].barmanObjectStore.endpointCA
        - $.spec.externalClusters[*].barmanObjectStore.googleCredentials.applicationCredentials
        - $.spec.externalClusters[*].barmanObjectStore.s3Credentials.accessKeyId
        - $.spec.externalClusters[*].barmanObjectStore.s3Credentials.region
        - $.spec.externalClusters[*].barmanObjectStore.s3Credentials.secretAccessKey
        - $.spec.externalClusters[*].barmanObjectStore.s3Credentials.sessionToken
        - $.spec.externalClusters[*]['password','sslCert','sslKey','sslRootCert']
        - $.spec.managed.roles[*].passwordSecret
        - $.spec.monitoring.customQueriesSecret[*]
        - $.spec.postgresql.ldap.bindSearchAuth.bindPassword
        - $.spec.superuserSecret
    # The operator adds its default queries to this list before it creates their ConfigMap.
    - name: queries
      kind: ConfigMap
      addLabels: {cnpg.io/reload: "true"}
      whenMissing: Allow
      paths: ["$.spec.monitoring.customQueriesConfigMap[*]"]
    # Handed to the pods as they are, so there is nothing to reload.
    - name: podSecrets
      paths:
        - $.spec.env[*].valueFrom.secretKeyRef
        - $.spec.envFrom[*].secretRef
        - $.spec.imagePullSecrets[*]
        - $.spec.projectedVolumeTemplate.sources[*].secret
    - name: podConfigMaps
      kind: ConfigMap
      paths:
        - $.spec.env[*].valueFrom.configMapKeyRef
        - $.spec.envFrom[*].configMapRef
        - $.spec.projectedVolumeTemplate.sources[*].configMap
    # Read once, when the database is created.
    - name: bootstrapSecrets
      whenDeleted: Allow
      paths:
        - $.spec.bootstrap.initdb.postInitApplicationSQLRefs.secretRefs[*]
        - $.spec.bootstrap.initdb.postInitSQLRefs.secretRefs[*]
        - $.spec.bootstrap.initdb.postInitTemplateSQLRefs.secretRefs[*]
        - $.spec.bootstrap.recovery.backup.endpointCA
    - name: bootstrapConfigMaps
      kind: ConfigMap
      whenDeleted: Allow
      paths:
        - $.spec.bootstrap.initdb.postInitApplicationSQLRefs.configMapRefs[*]
        - $.spec.bootstrap.initdb.postInitSQLRefs.configMapRefs[*]
        - $.spec.bootstrap.initdb.postInitTemplateSQLRefs.configMapRefs[*]
