# The defaults of Kubernetes 1.34 that its OpenAPI document does not state, by Go type. The facts
# are from pkg/apis/*/v*/defaults.go, under the default feature gates.
#
# A type's rules run in order, and each fills only fields that are absent. Under `if`, each field
# must have one of the listed values, where null is absent. Rules under `Type/field` apply within
# that field alone.

# Pods
core.v1.PodSpec:
  - dnsPolicy: ClusterFirst
    restartPolicy: Always
    schedulerName: default-scheduler
    securityContext: {}
    terminationGracePeriodSeconds: 30
core.v1.Container: &container
  - {terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File}
core.v1.EphemeralContainer: *container
core.v1.Probe: [{timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3}]
core.v1.HTTPGetAction: [{path: /, scheme: HTTP, port: 0}]
core.v1.TCPSocketAction: [{port: 0}]
core.v1.ObjectFieldSelector: [{apiVersion: v1}]
core.v1.ResourceFieldSelector: [{divisor: "0"}]
core.v1.SecretVolumeSource: &files [{defaultMode: 420}]
core.v1.ConfigMapVolumeSource: *files
core.v1.DownwardAPIVolumeSource: *files
core.v1.ProjectedVolumeSource: *files
core.v1.ServiceAccountTokenProjection: [{expirationSeconds: 3600}]
core.v1.HostPathVolumeSource: [{type: ""}]

# Workloads
apps.v1.DeploymentSpec: [{replicas: 1, revisionHistoryLimit: 10, progressDeadlineSeconds: 600}]
apps.v1.DeploymentStrategy: &rolling
  - {type: RollingUpdate}
  - {if: {type: [RollingUpdate]}, rollingUpdate: {}}
apps.v1.DaemonSetUpdateStrategy: *rolling
apps.v1.RollingUpdateDeployment: [{maxUnavailable: 25%, maxSurge: 25%}]
apps.v1.RollingUpdateDaemonSet: [{maxUnavailable: 1, maxSurge: 0}]
apps.v1.DaemonSetSpec: [{revisionHistoryLimit: 10}]
apps.v1.ReplicaSetSpec: [{replicas: 1}]
apps.v1.StatefulSetSpec:
  - replicas: 1
    revisionHistoryLimit: 10
    podManagementPolicy: OrderedReady
    persistentVolumeClaimRetentionPolicy: {}
apps.v1.StatefulSetUpdateStrategy: [{if: {type: [null]}, type: RollingUpdate, rollingUpdate: {}}]
apps.v1.RollingUpdateStatefulSetStrategy: [{partition: 0}]
apps.v1.StatefulSetPersistentVolumeClaimRetentionPolicy: [{whenDeleted: Retain, whenScaled: Retain}]
batch.v1.CronJobSpec:
  - {concurrencyPolicy: Allow, suspend: false, successfulJobsHistoryLimit: 3, failedJobsHistoryLimit: 1}
batch.v1.PodFailurePolicyOnPodConditionsPattern: [{status: "True"}]
# A CronJob's template does not get these.
batch.v1.Job/spec:
  - {if: {parallelism: [null]}, completions: 1}
  - {if: {backoffLimitPerIndex: [null]}, backoffLimit: 6}
  - {if: {podFailurePolicy: [null]}, podReplacementPolicy: TerminatingOrFailed}
  - parallelism: 1
    backoffLimit: 2147483647
    podReplacementPolicy: Failed
    completionMode: NonIndexed
    suspend: false
    manualSelector: false

# Autoscalers
autoscaling.v1.HorizontalPodAutoscalerSpec: [{minReplicas: 1, targetCPUUtilizationPercentage: 80}]
autoscaling.v2.HorizontalPodAutoscalerSpec:
  - minReplicas: 1
    metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]
autoscaling.v2.HorizontalPodAutoscalerBehavior: [{scaleUp: {}, scaleDown: {}}]
autoscaling.v2.HorizontalPodAutoscalerBehavior/scaleUp:
  - stabilizationWindowSeconds: 0
    selectPolicy: Max
    policies: [{type: Pods, value: 4, periodSeconds: 15}, {type: Percent, value: 100, periodSeconds: 15}]
autoscaling.v2.HorizontalPodAutoscalerBehavior/scaleDown:
  - {selectPolicy: Max, policies: [{type: Percent, value: 100, periodSeconds: 15}]}

# Networks
core.v1.ServiceSpec:
  - {type: ClusterIP, sessionAffinity: None}
  - {if: {sessionAffinity: [ClientIP]}, sessionAffinityConfig: {}}
  - {if: {type: [ClusterIP, NodePort, LoadBalancer]}, internalTrafficPolicy: Cluster}
  - {if: {type: [NodePort, LoadBalancer]}, externalTrafficPolicy: Cluster}
  - {if: {type: [LoadBalancer]}, allocateLoadBalancerNodePorts: true}
core.v1.SessionAffinityConfig: [{clientIP: {}}]
core.v1.ClientIPConfig: [{timeoutSeconds: 10800}]
core.v1.EndpointPort: &tcp [{protocol: TCP}]
networking.v1.NetworkPolicyPort: *tcp
discovery.v1.EndpointPort: [{name: "", protocol: TCP}]
networking.v1.NetworkPolicySpec:
  - {if: {egress: [null]}, policyTypes: [Ingress]}
  - {policyTypes: [Ingress, Egress]}
networking.v1.IngressClassParametersReference: [{scope: Cluster}]

# Storage and devices
core.v1.PersistentVolume/spec: [{persistentVolumeReclaimPolicy: Retain, volumeMode: Filesystem}]
core.v1.PersistentVolumeStatus: &pending [{phase: Pending}]
core.v1.PersistentVolumeClaimStatus: *pending
core.v1.PersistentVolumeClaimSpec: [{volumeMode: Filesystem}]
storage.v1.StorageClass: [{reclaimPolicy: Delete, volumeBindingMode: Immediate}]
storage.v1.CSIDriverSpec:
  - attachRequired: true
    podInfoOnMount: false
    storageCapacity: false
    requiresRepublish: false
    seLinuxMount: false
    fsGroupPolicy: ReadWriteOnceWithFSType
    volumeLifecycleModes: [Persistent]
resource.v1.ExactDeviceRequest: &devices
  - {allocationMode: ExactCount}
  - {if: {allocationMode: [ExactCount]}, count: 1}
resource.v1.DeviceSubRequest: *devices
resource.v1.DeviceCapacity: &no-amount [{value: "0"}]
resource.v1.Counter: *no-amount

# Access and admission
rbac.v1.RoleRef: [{apiGroup: rbac.authorization.k8s.io}]
rbac.v1.Subject: [{if: {kind: [User, Group]}, apiGroup: rbac.authorization.k8s.io}]
admissionregistration.v1.MatchResources: &match
  - &everything {matchPolicy: Equivalent, namespaceSelector: {}, objectSelector: {}}
admissionregistration.v1beta1.MatchResources: *match
admissionregistration.v1.ValidatingWebhook: [*everything, &call {failurePolicy: Fail, timeoutSeconds: 10}]
admissionregistration.v1.MutatingWebhook: [*everything, *call, {reinvocationPolicy: Never}]
admissionregistration.v1.RuleWithOperations: &any-scope [{scope: "*"}]
admissionregistration.v1.NamedRuleWithOperations: *any-scope
admissionregistration.v1beta1.NamedRuleWithOperations: *any-scope
admissionregistration.v1.ValidatingAdmissionPolicySpec: &fail [{failurePolicy: Fail}]
admissionregistration.v1beta1.MutatingAdmissionPolicySpec: *fail
admissionregistration.v1.ServiceReference: &https [{port: 443}]

# The rest
core.v1.Secret: [{type: Opaque}]
core.v1.NamespaceStatus: [{phase: Active}]
scheduling.v1.PriorityClass: [{preemptionPolicy: PreemptLowerPriority}]
flowcontrol.v1.FlowSchemaSpec: [{matchingPrecedence: 1000}]
flowcontrol.v1.ExemptPriorityLevelConfiguration: [{nominalConcurrencyShares: 0, lendablePercent: 0}]
flowcontrol.v1.LimitedPriorityLevelConfiguration: [{nominalConcurrencyShares: 30, lendablePercent: 0}]
flowcontrol.v1.QueuingConfiguration: [{handSize: 8, queues: 64, queueLengthLimit: 50}]
io.k8s.kube-aggregator.pkg.apis.apiregistration.v1.ServiceReference: *https
io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.ServiceReference: *https
io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.CustomResourceDefinitionSpec:
  - {conversion: {strategy: None}}
