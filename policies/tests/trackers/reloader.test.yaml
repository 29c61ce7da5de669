policies: [../../trackers/reloader.yaml]
with: [objects.yaml]
cases:
  - name: auto takes what the containers read
    object: &auto
      apiVersion: apps/v1
      kind: Deployment
      metadata: {namespace: shop, name: web, annotations: {reloader.stakater.com/auto: "true"}}
      spec:
        template:
          spec:
            imagePullSecrets: [{name: pull}]
            containers:
              - name: web
                env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: login, key: password}}}]
                envFrom: [{configMapRef: {name: settings}}]
            volumes: [{name: a, secret: {secretName: tls}}]
    expect: &auto-chooses
      verdict: Allow
      references:
        secrets: [{name: login, keys: [password]}, {name: tls}]
        configMaps: [{name: settings}]
  - {name: auto on a StatefulSet, object: {<<: *auto, kind: StatefulSet}, expect: *auto-chooses}
  - {name: auto on a DaemonSet, object: {<<: *auto, kind: DaemonSet}, expect: *auto-chooses}
  - name: search takes the same, less what is excluded
    object: &search
      <<: *auto
      metadata:
        namespace: shop
        name: web
        annotations: {reloader.stakater.com/search: "true", secrets.exclude.reloader.stakater.com/reload: tls}
    expect: &search-chooses
      verdict: Allow
      references:
        searchedSecrets: [{name: login, keys: [password]}]
        searchedConfigMaps: [{name: settings}]
  - {name: search on a StatefulSet, object: {<<: *search, kind: StatefulSet}, expect: *search-chooses}
  - {name: search on a DaemonSet, object: {<<: *search, kind: DaemonSet}, expect: *search-chooses}
  - name: reload takes names and patterns
    object: &reload
      <<: *auto
      metadata:
        namespace: shop
        name: web
        annotations: {secret.reloader.stakater.com/reload: "token, p.*, absent", configmap.reloader.stakater.com/reload: ca}
    expect: &reload-chooses
      verdict: Allow
      references:
        namedSecrets: [{name: token}, {name: proxy}, {name: pull}]
        namedConfigMaps: [{name: ca}]
  - {name: reload on a StatefulSet, object: {<<: *reload, kind: StatefulSet}, expect: *reload-chooses}
  - {name: reload on a DaemonSet, object: {<<: *reload, kind: DaemonSet}, expect: *reload-chooses}
  - name: a workload without the annotations is left alone
    object: {<<: *auto, metadata: {namespace: shop, name: web}}
    expect: {verdict: Allow, references: {}}
