policies: [../../trackers/workloads.yaml]
with: [objects.yaml]
cases:
  - name: a Deployment's containers consume all but its pull Secret and its driver's login
    object: &deployment
      apiVersion: apps/v1
      kind: Deployment
      metadata: {namespace: shop, name: web, labels: {lanyard.dev/restart: "true"}}
      spec:
        template:
          spec:
            imagePullSecrets: [{name: pull}]
            initContainers: [{name: init, envFrom: [{secretRef: {name: token}}]}]
            containers:
              - name: web
                env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}]
                envFrom: [{configMapRef: {name: settings}}]
            volumes:
              - {name: a, secret: {secretName: tls, items: [{key: tls.crt, path: a}]}}
              - {name: b, projected: {sources: [{secret: {name: files}}]}}
              - {name: c, csi: {driver: example.com, nodePublishSecretRef: {name: keys}}}
    expect: &all
      verdict: Allow
      references:
        secrets:
          - {name: pull}
          - {name: keys}
          - {name: token}
          - {name: files}
          - {name: login, keys: [password]}
          - {name: tls, keys: [tls.crt]}
        consumedSecrets: [{name: token}, {name: files}, {name: login, keys: [password]}, {name: tls, keys: [tls.crt]}]
        configMaps: [{name: settings}]
  - name: so do a StatefulSet's
    object: {<<: *deployment, kind: StatefulSet}
    expect: *all
  - name: and a DaemonSet's
    object: {<<: *deployment, kind: DaemonSet}
    expect: *all
  - name: a workload without the label is left alone
    object: {<<: *deployment, metadata: {namespace: shop, name: web}}
    expect: {verdict: Allow, references: {}}
