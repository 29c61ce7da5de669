# Parents for each shipped Tracker, by default in a namespace that is named after it. SAP's have a scene of their own.
#   signal      where the stamp goes, if anywhere
#   unlabelled  whether the parent gets no labels
#   related     all that the parent refers to. Each is a Secret with the key `password`, unless it says otherwise.
- tracker: deployments
  signal: /spec/template/metadata/annotations/restart.lanyard.dev~1deployments
  related: &workload-related
    - {name: env, wakes: true}
    - {name: init, wakes: true}
    - {name: volume, wakes: true}
    - {name: projected, wakes: true}
    - {name: settings, kind: ConfigMap, wakes: true}
    - {name: pull}
    - {name: driver}
  parent:
    apiVersion: apps/v1
    kind: Deployment
    metadata: &opted-in {labels: {lanyard.dev/restart: "true"}}
    spec: &workload
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          imagePullSecrets: [{name: pull}]
          initContainers: [{name: init, image: web, envFrom: [{secretRef: {name: init}}]}]
          containers:
            - name: web
              image: web
              env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: env, key: password}}}]
              envFrom: [{configMapRef: {name: settings}}]
          volumes:
            - {name: a, secret: {secretName: volume}}
            - {name: b, projected: {sources: [{secret: {name: projected}}]}}
            - {name: c, csi: {driver: example.com, nodePublishSecretRef: {name: driver}}}
- tracker: stateful-sets
  signal: /spec/template/metadata/annotations/restart.lanyard.dev~1stateful-sets
  related: *workload-related
  parent: {apiVersion: apps/v1, kind: StatefulSet, metadata: *opted-in, spec: *workload}
- tracker: daemon-sets
  signal: /spec/template/metadata/annotations/restart.lanyard.dev~1daemon-sets
  related: *workload-related
  parent: {apiVersion: apps/v1, kind: DaemonSet, metadata: *opted-in, spec: *workload}
- tracker: cron-jobs
  related: [{name: env}, {name: settings, kind: ConfigMap}]
  parent:
    apiVersion: batch/v1
    kind: CronJob
    spec:
      schedule: "@daily"
      jobTemplate:
        spec:
          template:
            spec:
              restartPolicy: Never
              containers:
                - {name: job, image: job, envFrom: [{secretRef: {name: env}}, {configMapRef: {name: settings}}]}
- tracker: ingresses
  unlabelled: true
  related: [{name: tls}]
  parent:
    apiVersion: networking.k8s.io/v1
    kind: Ingress
    spec:
      defaultBackend: {service: {name: web, port: {number: 80}}}
      tls: [{secretName: tls}, {hosts: [default.example.com]}]
- tracker: gateways
  unlabelled: true
  related: [{name: tls}, {name: client}, {name: port-ca}, {name: ca, kind: ConfigMap}, {name: pods, kind: ConfigMap}]
  parent:
    apiVersion: gateway.networking.k8s.io/v1
    kind: Gateway
    spec:
      gatewayClassName: edge
      infrastructure: {parametersRef: {group: "", kind: ConfigMap, name: pods}}
      listeners:
        - name: https
          port: 443
          protocol: HTTPS
          tls: {certificateRefs: [{name: tls}, {group: example.com, kind: Vault, name: other}]}
      tls:
        backend: {clientCertificateRef: {name: client}}
        frontend:
          default: {validation: {caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]}}
          perPort: [{port: 443, tls: {validation: {caCertificateRefs: [{group: "", kind: Secret, name: port-ca}]}}}]
- tracker: flux-git-repositories
  signal: &requested-at /metadata/annotations/reconcile.fluxcd.io~1requestedAt
  related: [{name: login, wakes: true}, {name: keys, wakes: true}]
  parent:
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: GitRepository
    spec: {interval: 1h, url: "https://example.com/a", secretRef: {name: login}, verify: {secretRef: {name: keys}}}
- tracker: flux-oci-repositories
  signal: *requested-at
  related: [{name: login, wakes: true}, {name: tls, wakes: true}]
  parent:
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: OCIRepository
    spec: {interval: 1h, url: "oci://example.com/a", secretRef: {name: login}, certSecretRef: {name: tls}}
- tracker: flux-helm-repositories
  signal: *requested-at
  related: [{name: login, wakes: true}]
  parent:
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    spec: {url: "https://example.com", secretRef: {name: login}}
- tracker: flux-helm-repositories
  namespace: oci
  related: [{name: login}, {name: tls}]
  parent:
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmRepository
    spec: {type: oci, url: "oci://example.com", secretRef: {name: login}, certSecretRef: {name: tls}}
- tracker: flux-helm-charts
  signal: *requested-at
  related: [{name: keys, wakes: true}]
  parent:
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: HelmChart
    spec: {interval: 1h, chart: web, sourceRef: {kind: GitRepository, name: a}, verify: {secretRef: {name: keys}}}
- tracker: flux-buckets
  signal: *requested-at
  related: [{name: login, wakes: true}]
  parent:
    apiVersion: source.toolkit.fluxcd.io/v1
    kind: Bucket
    spec:
      interval: 1h
      bucketName: a
      endpoint: example.com
      sts: {provider: ldap, endpoint: "https://example.com", secretRef: {name: login}}
- tracker: flux-helm-releases
  related:
    - {name: values, added: &watch {reconcile.fluxcd.io/watch: Enabled}}
    - {name: defaults, kind: ConfigMap, keys: [values.yaml], added: *watch}
    - {name: remote, added: *watch}
    - {name: keys}
  parent:
    apiVersion: helm.toolkit.fluxcd.io/v2
    kind: HelmRelease
    spec:
      interval: 1h
      chart:
        spec: {chart: web, sourceRef: {kind: HelmRepository, name: a}, verify: {provider: cosign, secretRef: {name: keys}}}
      kubeConfig: {secretRef: {name: remote}}
      valuesFrom: [{kind: Secret, name: values, valuesKey: password}, {kind: ConfigMap, name: defaults}]
- tracker: flux-kustomizations
  related:
    - {name: sops, added: *watch}
    - {name: variables, added: *watch}
    - {name: defaults, kind: ConfigMap, added: *watch}
  parent:
    apiVersion: kustomize.toolkit.fluxcd.io/v1
    kind: Kustomization
    spec:
      interval: 1h
      prune: true
      sourceRef: {kind: GitRepository, name: a}
      decryption: {provider: sops, secretRef: {name: sops}}
      postBuild: {substituteFrom: [{kind: Secret, name: variables}, {kind: ConfigMap, name: defaults}]}
- tracker: cert-manager-certificates
  unlabelled: true
  related: [{name: tls, owned: true}, {name: keystore}]
  parent:
    apiVersion: cert-manager.io/v1
    kind: Certificate
    spec:
      secretName: tls
      issuerRef: {name: a}
      keystores: {pkcs12: {create: true, passwordSecretRef: {name: keystore, key: password}}}
- tracker: cert-manager-issuers
  signal: &inputs-changed /metadata/annotations/lanyard.dev~1inputs-changed
  related: [{name: account, owned: true}, {name: dns}, {name: token}, {name: client, wakes: true}]
  parent:
    apiVersion: cert-manager.io/v1
    kind: Issuer
    # The schema takes two kinds of issuer at once, which saves a sample.
    spec:
      acme:
        server: https://example.com
        privateKeySecretRef: {name: account}
        solvers: [{dns01: {cloudflare: {apiTokenSecretRef: {name: dns, key: password}}}}]
      vault: &vault
        server: https://example.com
        path: pki
        auth: {tokenSecretRef: {name: token, key: password}}
        clientKeySecretRef: {name: client, key: password}
- tracker: cert-manager-cluster-issuers
  signal: *inputs-changed
  namespace: cert-manager
  related: [{name: account}, {name: token}, {name: client, wakes: true}]
  parent:
    apiVersion: cert-manager.io/v1
    kind: ClusterIssuer
    spec:
      acme: {server: "https://example.com", privateKeySecretRef: {name: account}, disableAccountKeyGeneration: true}
      vault: *vault
- tracker: service-monitors
  signal: /metadata/labels/lanyard.dev~1inputs-changed
  related: [{name: login, wakes: true}, {name: proxy, wakes: true}, {name: ca, kind: ConfigMap, wakes: true}]
  parent:
    apiVersion: monitoring.coreos.com/v1
    kind: ServiceMonitor
    spec:
      selector: {}
      endpoints:
        - basicAuth: {password: {name: login, key: password}}
          proxyConnectHeader: {Authorization: [{name: proxy, key: password}]}
          tlsConfig: {ca: {configMap: {name: ca, key: password}}}
- tracker: cnpg-clusters
  signal: *inputs-changed
  related:
    - {name: app, added: &reload {cnpg.io/reload: "true"}}
    - {name: tls, added: *reload}
    - {name: s3, wakes: true}
    - {name: ldap, wakes: true}
    - {name: queries, kind: ConfigMap, added: *reload}
    - {name: seed}
    - {name: pull}
  parent:
    apiVersion: postgresql.cnpg.io/v1
    kind: Cluster
    spec:
      instances: 1
      imagePullSecrets: [{name: pull}]
      bootstrap: {initdb: {secret: {name: app}, postInitSQLRefs: {secretRefs: [{name: seed, key: password}]}}}
      certificates: {serverTLSSecret: tls}
      postgresql: {ldap: {bindSearchAuth: {bindPassword: {name: ldap, key: password}}}}
      monitoring: {customQueriesConfigMap: [{name: queries, key: password}]}
      backup:
        barmanObjectStore: {destinationPath: "s3://a", s3Credentials: {secretAccessKey: {name: s3, key: password}}}
- tracker: external-secrets-stores
  signal: *inputs-changed
  related: [{name: token, wakes: true}, {name: ca, wakes: true}]
  parent:
    apiVersion: external-secrets.io/v1
    kind: SecretStore
    spec:
      provider:
        vault:
          server: https://example.com
          auth: {tokenSecretRef: {name: token, key: password}}
          caProvider: {type: Secret, name: ca, key: password}
- tracker: external-secrets
  unlabelled: true
  related: [{name: made, owned: true}]
  parent:
    apiVersion: external-secrets.io/v1
    kind: ExternalSecret
    spec: {target: {name: made}}
