policies: [../../trackers/cron-jobs.yaml]
with: [objects.yaml]
cases:
  - name: all that a job's pods name
    object:
      apiVersion: batch/v1
      kind: CronJob
      metadata: {namespace: shop, name: sample}
      spec:
        jobTemplate:
          spec:
            template:
              spec:
                imagePullSecrets: [{name: pull}]
                containers: [{name: job, envFrom: [{secretRef: {name: login}}, {configMapRef: {name: settings}}]}]
    expect:
      verdict: Allow
      references:
        secrets: [{name: login}, {name: pull}]
        configMaps: [{name: settings}]
