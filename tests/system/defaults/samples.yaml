# Valid objects for what happens on creation, and for the kinds that no policy of the API server sees.
- {apiVersion: v1, kind: Pod, spec: &pod {restartPolicy: Never, containers: [{name: a, image: nginx}]}}
- apiVersion: v1
  kind: Pod
  spec:
    hostNetwork: true
    containers: [{name: a, image: "nginx:1", ports: [{containerPort: 80}], resources: &limits {limits: {cpu: 1, memory: 1Gi}}}]
- {apiVersion: v1, kind: Pod, spec: {resources: *limits, containers: [{name: a, image: a, resources: {requests: {cpu: 0.5}}}]}}
- {apiVersion: batch/v1, kind: Job, spec: {template: {spec: *pod}}}
- {apiVersion: batch/v1, kind: Job, spec: {template: {metadata: &labelled {labels: {a: b}}, spec: *pod}}}
- {apiVersion: batch/v1, kind: Job, metadata: {labels: {c: d}}, spec: {template: {metadata: *labelled, spec: *pod}}}
- {apiVersion: batch/v1, kind: Job, spec: {manualSelector: true, selector: &selector {matchLabels: {a: b}}, template: {metadata: *labelled, spec: *pod}}}
- {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: *pod}}}}}
- {apiVersion: apps/v1, kind: Deployment, spec: &workload {selector: *selector, template: &template {metadata: *labelled, spec: {containers: [{name: a, image: a}]}}}}
- {apiVersion: apps/v1, kind: DaemonSet, spec: *workload}
- {apiVersion: apps/v1, kind: ReplicaSet, spec: *workload}
- {apiVersion: apps/v1, kind: StatefulSet, spec: *workload}
- {apiVersion: v1, kind: ReplicationController, spec: {template: *template}}
- {apiVersion: v1, kind: PodTemplate, template: *template}
- {apiVersion: v1, kind: Namespace}
- {apiVersion: v1, kind: Namespace, spec: {finalizers: [example.com/a]}}
- {apiVersion: v1, kind: Service, spec: {ports: &ports [{port: 80}]}}
- {apiVersion: v1, kind: Service, spec: {type: LoadBalancer, ports: *ports}}
- {apiVersion: v1, kind: Service, spec: {clusterIP: None}}
- {apiVersion: v1, kind: Service, spec: {clusterIP: None, selector: {a: b}}}
- {apiVersion: v1, kind: Service, spec: {type: ExternalName, externalName: example.com}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, dataSource: {kind: PersistentVolumeClaim, name: a}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy}
- {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.com/a}}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4}
- {apiVersion: policy/v1, kind: PodDisruptionBudget}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass}
- {apiVersion: resource.k8s.io/v1, kind: DeviceClass}
- {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, spec: &scaler {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}
- {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: *scaler}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  webhooks: &webhooks
    - name: a.example.com
      sideEffects: None
      admissionReviewVersions: [v1]
      clientConfig: {service: {namespace: a, name: a}}
      rules: &rules [{apiGroups: [a], apiVersions: [v1], operations: [CREATE], resources: [a]}]
- {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, webhooks: *webhooks}
- apiVersion: admissionregistration.k8s.io/v1beta1
  kind: MutatingAdmissionPolicy
  spec:
    matchConstraints: {resourceRules: *rules}
    reinvocationPolicy: Never
    mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'remove', path: '/a'}]"}}]
