# Where Kubernetes' own kinds name Secrets and ConfigMaps. Only `check`, `explain` and `secrets` use these Trackers.
# A kind stands before those that it controls, so that the search can leave out what only repeats its controller.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: deployments}
spec:
  parent: {apiVersion: apps/v1, kind: Deployment}
  references:
    - {name: secrets, podSpec: $.spec.template.spec}
    - {name: configMaps, kind: ConfigMap, podSpec: $.spec.template.spec}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: stateful-sets}
spec:
  parent: {apiVersion: apps/v1, kind: StatefulSet}
  references:
    - {name: secrets, podSpec: $.spec.template.spec}
    - {name: configMaps, kind: ConfigMap, podSpec: $.spec.template.spec}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: daemon-sets}
spec:
  parent: {apiVersion: apps/v1, kind: DaemonSet}
  references:
    - {name: secrets, podSpec: $.spec.template.spec}
    - {name: configMaps, kind: ConfigMap, podSpec: $.spec.template.spec}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: replica-sets}
spec:
  parent: {apiVersion: apps/v1, kind: ReplicaSet}
  references:
    - {name: secrets, podSpec: $.spec.template.spec}
    - {name: configMaps, kind: ConfigMap, podSpec: $.spec.template.spec}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: replication-controllers}
spec:
  parent: {apiVersion: v1, kind: ReplicationController}
  references:
    - {name: secrets, podSpec: $.spec.template.spec}
    - {name: configMaps, kind: ConfigMap, podSpec: $.spec.template.spec}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: cron-jobs}
spec:
  parent: {apiVersion: batch/v1, kind: CronJob}
  references:
    - {name: secrets, podSpec: $.spec.jobTemplate.spec.template.spec}
    - {name: configMaps, kind: ConfigMap, podSpec: $.spec.jobTemplate.spec.template.spec}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: jobs}
spec:
  parent: {apiVersion: batch/v1, kind: Job}
  references:
    - {name: secrets, podSpec: $.spec.template.spec}
    - {name: configMaps, kind: ConfigMap, podSpec: $.spec.template.spec}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: pods}
spec:
  parent: {apiVersion: v1, kind: Pod}
  references:
    - {name: secrets, podSpec: $.spec}
    - {name: configMaps, kind: ConfigMap, podSpec: $.spec}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: service-accounts}
spec:
  parent: {apiVersion: v1, kind: ServiceAccount}
  references:
    - {name: secrets, paths: ["$['secrets','imagePullSecrets'][*].name"]}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: ingresses}
spec:
  parent: {apiVersion: networking.k8s.io/v1, kind: Ingress}
  references:
    - {name: certificates, paths: ["$.spec.tls[*].secretName"]}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: persistent-volumes}
spec:
  parent: {apiVersion: v1, kind: PersistentVolume}
  variables:
    # Where a volume's Secret is if it does not say: with the pod, and so with the claim.
    - name: home
      expression: object.spec.?claimRef.namespace.orValue('')
    - name: written
      expression: >-
        ['cephfs', 'cinder', 'flexVolume', 'iscsi', 'rbd', 'scaleIO', 'storageos'].map(driver, dyn(object.spec)[?driver].secretRef.orValue({}))
        + ['controllerExpand', 'controllerPublish', 'nodeExpand', 'nodePublish', 'nodeStage'].map(step, dyn(object.spec).?csi[?step + 'SecretRef'].orValue({}))
        + [dyn({'name': object.spec.?azureFile.secretName.orValue(''), 'namespace': object.spec.?azureFile.secretNamespace.orValue(variables.home)})]
  references:
    - name: secrets
      expression: >-
        variables.written.map(it, {'name': it.?name.orValue(''), 'namespace': it.?namespace.orValue(variables.home)})
          .filter(it, it['namespace'] != '')
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: storage-classes}
spec:
  parent: {apiVersion: storage.k8s.io/v1, kind: StorageClass}
  variables:
    - name: parameters
      expression: object.?parameters.orValue({})
  references:
    # As in csi.storage.k8s.io/provisioner-secret-name and adminSecretName. A template names no one Secret.
    - name: secrets
      expression: >-
        variables.parameters.filter(key, key.matches('(?i)secret-?name$'))
          .map(key, {'name': string(variables.parameters[key]), 'namespace': string(variables.parameters[?key + 'space'].orValue(''))})
          .filter(it, it['namespace'] != '' && !(it['name'] + it['namespace']).matches('[$]'))
