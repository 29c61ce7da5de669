# Rolls a workload's pods when a Secret or ConfigMap that its containers read changes. Only a change to the pod
# template starts a rollout, so that is where the stamp goes.
#
# A restart is drastic, so each workload opts in, with a label on itself and not on its template:
#   kubectl label deployment web lanyard.dev/restart=true
#
# A Secret or ConfigMap opts out with an annotation:
#   kubectl annotate configmap trust-bundle lanyard.dev/restart=false
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: deployments
spec:
  parent:
    apiVersion: apps/v1
    kind: Deployment
    selector:
      matchLabels: {lanyard.dev/restart: "true"}
  references:
    # Labels and checks every Secret. A new pull Secret or storage driver login is no reason to restart.
    - name: secrets
      podSpec: $.spec.template.spec
      wake: false
    # Those that the containers read. `secrets` has already warned of them.
    - name: consumedSecrets
      whenMissing: Allow
      whenDeleted: Allow
      paths:
        - $.spec.template.spec['containers','initContainers'][*].env[*].valueFrom.secretKeyRef
        - $.spec.template.spec['containers','initContainers'][*].envFrom[*].secretRef
        - $.spec.template.spec.volumes[*].secret
        - $.spec.template.spec.volumes[*].projected.sources[*].secret
    - name: configMaps
      kind: ConfigMap
      podSpec: $.spec.template.spec
  onChange:
    restart: {}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: stateful-sets
spec:
  parent:
    apiVersion: apps/v1
    kind: StatefulSet
    selector:
      matchLabels: {lanyard.dev/restart: "true"}
  references:
    - name: secrets
      podSpec: $.spec.template.spec
      wake: false
    - name: consumedSecrets
      whenMissing: Allow
      whenDeleted: Allow
      paths:
        - $.spec.template.spec['containers','initContainers'][*].env[*].valueFrom.secretKeyRef
        - $.spec.template.spec['containers','initContainers'][*].envFrom[*].secretRef
        - $.spec.template.spec.volumes[*].secret
        - $.spec.template.spec.volumes[*].projected.sources[*].secret
    - name: configMaps
      kind: ConfigMap
      podSpec: $.spec.template.spec
  onChange:
    restart: {}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: daemon-sets
spec:
  parent:
    apiVersion: apps/v1
    kind: DaemonSet
    selector:
      matchLabels: {lanyard.dev/restart: "true"}
  references:
    - name: secrets
      podSpec: $.spec.template.spec
      wake: false
    - name: consumedSecrets
      whenMissing: Allow
      whenDeleted: Allow
      paths:
        - $.spec.template.spec['containers','initContainers'][*].env[*].valueFrom.secretKeyRef
        - $.spec.template.spec['containers','initContainers'][*].envFrom[*].secretRef
        - $.spec.template.spec.volumes[*].secret
        - $.spec.template.spec.volumes[*].projected.sources[*].secret
    - name: configMaps
      kind: ConfigMap
      podSpec: $.spec.template.spec
  onChange:
    restart: {}
