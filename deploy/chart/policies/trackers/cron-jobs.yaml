# Labels and checks only: each run starts new pods, which read the current values.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: cron-jobs
spec:
  parent:
    apiVersion: batch/v1
    kind: CronJob
  references:
    - name: secrets
      podSpec: $.spec.jobTemplate.spec.template.spec
    - name: configMaps
      kind: ConfigMap
      podSpec: $.spec.jobTemplate.spec.template.spec
