# Where a pod's containers read a Secret or ConfigMap. A pull Secret leaves no value in a pod.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: pods}
spec:
  parent: {apiVersion: v1, kind: Pod}
  references:
    - name: secrets
      paths:
        - $.spec['containers','initContainers','ephemeralContainers'][*].env[*].valueFrom.secretKeyRef
        - $.spec['containers','initContainers','ephemeralContainers'][*].envFrom[*].secretRef
        - $.spec.volumes[*].secret
        - $.spec.volumes[*].projected.sources[*].secret
    - {name: configMaps, kind: ConfigMap, podSpec: $.spec}
