# CloudNativePG watches most of a Cluster's Secrets and ConfigMaps once they have its reload label, and decides itself
# what a change calls for. Lanyard adds that label, and stamps the Cluster for the rest. Never stamp
# kubectl.kubernetes.io/restartedAt: that restarts the database.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: cnpg-clusters
spec:
  parent:
    apiVersion: postgresql.cnpg.io/v1
    kind: Cluster
  references:
    # The operator adds cnpg-default-monitoring to both lists of queries before it creates and labels that object.
    - name: secrets
      wake: false
      addLabels: {cnpg.io/reload: "true"}
      paths:
        - $.spec.backup.barmanObjectStore.endpointCA
        - $.spec.bootstrap.initdb.secret
        - $.spec.bootstrap.pg_basebackup.secret
        - $.spec.bootstrap.recovery.secret
        - $.spec.certificates['clientCASecret','replicationTLSSecret','serverCASecret','serverTLSSecret']
        - $.spec.externalClusters[*].barmanObjectStore.endpointCA
        - $.spec.externalClusters[*]['password','sslCert','sslKey','sslRootCert']
        - $.spec.managed.roles[*].passwordSecret
        - $.spec.monitoring.customQueriesSecret[?@.name != 'cnpg-default-monitoring']
        - $.spec.superuserSecret
    - name: queries
      kind: ConfigMap
      wake: false
      addLabels: {cnpg.io/reload: "true"}
      paths: ["$.spec.monitoring.customQueriesConfigMap[?@.name != 'cnpg-default-monitoring']"]
    # The label does nothing for these. Each instance reads them again when the Cluster changes, without a restart.
    - name: unwatchedSecrets
      paths:
        - $.spec.backup.barmanObjectStore.azureCredentials.connectionString
        - $.spec.backup.barmanObjectStore.azureCredentials.storageAccount
        - $.spec.backup.barmanObjectStore.azureCredentials.storageKey
        - $.spec.backup.barmanObjectStore.azureCredentials.storageSasToken
        - $.spec.backup.barmanObjectStore.googleCredentials.applicationCredentials
        - $.spec.backup.barmanObjectStore.s3Credentials['accessKeyId','region','secretAccessKey','sessionToken']
        - $.spec.externalClusters[*].barmanObjectStore.azureCredentials.connectionString
        - $.spec.externalClusters[*].barmanObjectStore.azureCredentials.storageAccount
        - $.spec.externalClusters[*].barmanObjectStore.azureCredentials.storageKey
        - $.spec.externalClusters[*].barmanObjectStore.azureCredentials.storageSasToken
        - $.spec.externalClusters[*].barmanObjectStore.googleCredentials.applicationCredentials
        - $.spec.externalClusters[*].barmanObjectStore.s3Credentials.accessKeyId
        - $.spec.externalClusters[*].barmanObjectStore.s3Credentials.region
        - $.spec.externalClusters[*].barmanObjectStore.s3Credentials.secretAccessKey
        - $.spec.externalClusters[*].barmanObjectStore.s3Credentials.sessionToken
        - $.spec.postgresql.ldap.bindSearchAuth.bindPassword
    # Handed to the pods as they are, so there is nothing to reload.
    - name: podSecrets
      wake: false
      paths:
        - $.spec.env[*].valueFrom.secretKeyRef
        - $.spec.envFrom[*].secretRef
        - $.spec.imagePullSecrets[*]
        - $.spec.projectedVolumeTemplate.sources[*].secret
    - name: podConfigMaps
      kind: ConfigMap
      wake: false
      paths:
        - $.spec.env[*].valueFrom.configMapKeyRef
        - $.spec.envFrom[*].configMapRef
        - $.spec.projectedVolumeTemplate.sources[*].configMap
    # Read once, when the database is created.
    - name: bootstrapSecrets
      wake: false
      whenDeleted: Allow
      paths:
        - $.spec.bootstrap.initdb.postInitApplicationSQLRefs.secretRefs[*]
        - $.spec.bootstrap.initdb.postInitSQLRefs.secretRefs[*]
        - $.spec.bootstrap.initdb.postInitTemplateSQLRefs.secretRefs[*]
        - $.spec.bootstrap.recovery.backup.endpointCA
    - name: bootstrapConfigMaps
      kind: ConfigMap
      wake: false
      whenDeleted: Allow
      paths:
        - $.spec.bootstrap.initdb.postInitApplicationSQLRefs.configMapRefs[*]
        - $.spec.bootstrap.initdb.postInitSQLRefs.configMapRefs[*]
        - $.spec.bootstrap.initdb.postInitTemplateSQLRefs.configMapRefs[*]
  onChange:
    setAnnotation: {key: lanyard.dev/inputs-changed}
