# For a parent chart's `condition: lanyard.enabled`.
enabled: true

# Required: a full reference, with a tag or digest. docs/operations.md shows how to build one.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The files of policies/ and policies/optional/.
policies:
  docker-config: true
  encoded-twice: true
  expired-tokens: true
  json-files: true
  placeholder-values: true
  service-account-tokens: true
  tls-chain-order: true
  tls-expiry: true
  tls-format: true
  tls-key-pair: true
  tls-weak-key: true
  trailing-newline: true
  config-map-private-keys: false
  default-labels: false

# Makes a policy stricter, as in: {tls-expiry: {validationActions: [Deny], failurePolicy: Fail}}
policyOverrides: {}

# Has every policy on Pods also judge the Pod that a workload would make.
expandPodTemplates: false

# The leader judges what the cluster holds, and for that may list the common built-in kinds. See docs/audit.md.
audit:
  enabled: true
  # Up to 24h. A change to a policy or exception starts an audit too.
  interval: 1h

# The files of policies/trackers/. Each brings the permissions that it needs. After `false`, Helm keeps those until an
# upgrade finds the labels gone. Where the chart is rendered without a cluster, as by Argo CD, go through `cleanup`.
trackers:
  cert-manager: false
  cloudnative-pg: false
  cron-jobs: false
  external-secrets: false
  flux-releases: false
  flux-sources: false
  gateway: false
  ingress: false
  reloader: false
  sap-btp: false
  service-monitors: false
  workloads: false

# Makes the Trackers of `workloads` and `reloader` restart one workload at a time, and stop at one that fails.
# `true`, or the options, as in: {maxConcurrent: 2, timeout: 10m}
stagedRestarts: null

# Makes the wake-ups of all those Trackers wait: always, or while a CEL expression holds, as in:
# now().getHours('Europe/Berlin') >= 6
suspend: false
suspendWhen: ""

# Where those Trackers' operators keep their own Secrets.
operatorNamespaces:
  certManager: cert-manager
  sapManagement: sap-btp-operator
  sapRelease: sap-btp-operator

# Namespaces whose writes are never sent to Lanyard, besides its own.
exemptNamespaces: []
# Namespaces that are judged while Lanyard is up, and pass while it is down. Name those of your network and DNS.
failOpenNamespaces: [kube-system]

rbac:
  # Read and label Secrets in every namespace. Trackers need it, and so does the audit of policies on Secrets.
  secrets: true
  # For policies that use `authorizer`.
  subjectAccessReviews: false
  # What Trackers may `generate` in every namespace, as in: [secrets, networkpolicies.networking.k8s.io]
  # With any, Lanyard may also label Namespaces, which are the usual parents.
  generate: []

certificate:
  # cert-manager, or lanyard for a CA that Lanyard keeps and rotates itself.
  source: cert-manager
  # Of the serving certificate, in hours.
  lifetime: 720h
  # With cert-manager: your own issuer instead of the chart's CA, as in: {kind: ClusterIssuer, name: corporate}
  issuerRef: {}
  # PEM. For an issuer that supplies no ca.crt, which leaves the CA injector nothing to copy.
  caBundle: ""

# Requires the API server's client certificate.
clientAuth:
  # A ConfigMap in the release's namespace whose ca.crt signed it.
  caConfigMap: ""
  # The common names to accept. Empty accepts any that the CA signed.
  names: []

service:
  port: 443
  # For development: sends the API server to this host, where Lanyard runs outside the cluster.
  externalName: ""

# For an API server that cannot reach the pod network, as on EKS with another CNI. The ports are then the node's.
hostNetwork: false
# Empty for ClusterFirst, or with hostNetwork for ClusterFirstWithHostNet.
dnsPolicy: ""
ports:
  webhook: 8443
  admin: 8080

log:
  level: info
  format: json

# More flags for `lanyard serve`, as in: [--merge-window=5s]
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

replicas: 2
resources:
  requests: {cpu: 100m, memory: 128Mi}
  # No CPU limit: a throttled webhook delays every write that it reviews.
  limits: {memory: 512Mi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Empty for a spread over nodes and zones where possible. An entry without a labelSelector selects Lanyard's pods.
topologySpreadConstraints: []
podAnnotations: {}
podLabels: {}
# For every object but the CRDs. The pods get the labels too.
commonLabels: {}
commonAnnotations: {}

# Both need the Prometheus operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap, with the label by which Grafana's sidecar finds it.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
