policies: [pull-secret.yaml, network-policy.yaml, connection-url.yaml, namespace-labels.yaml]
cases:
  - name: a labelled namespace gets the pull Secret and its team's NetworkPolicy
    given:
      - apiVersion: v1
        kind: Secret
        metadata: {namespace: central, name: registry}
        type: kubernetes.io/dockerconfigjson
        stringData: {.dockerconfigjson: '{"auths": {}}'}
    object: {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {pull: "true", team: orders}}}
    expect:
      verdict: Allow
      generated:
        - kind: Secret
          metadata: {namespace: shop, name: registry}
          type: kubernetes.io/dockerconfigjson
          stringData: {.dockerconfigjson: '{"auths": {}}'}
        - kind: NetworkPolicy
          metadata: {namespace: shop, name: same-team}
          spec: {ingress: [{from: [{namespaceSelector: {matchLabels: {team: orders}}}]}]}

  - name: any other namespace gets nothing
    object: {apiVersion: v1, kind: Namespace, metadata: {name: lab}}
    expect: {verdict: Allow, generated: []}

  - name: a Service gets a URL from two keys
    given:
      - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: login}, stringData: {username: me, password: "a@/"}}
    object:
      apiVersion: v1
      kind: Service
      metadata: {namespace: shop, name: db, annotations: {example.com/login: login}}
      spec: {ports: [{port: 5432}]}
    expect:
      verdict: Allow
      generated:
        - {kind: Secret, metadata: {name: db-url}, stringData: {url: "postgres://%6d%65:%61%40%2f@db.shop"}}

  - name: a Deployment gets the labels of its Namespace
    given:
      - {apiVersion: v1, kind: Namespace, metadata: {name: lab, labels: {example.com/cost-centre: "42"}}}
    object:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {namespace: lab, name: web}
      spec:
        selector: {matchLabels: {app: web}}
        template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
    expect:
      verdict: Allow
      generated:
        - {kind: ConfigMap, metadata: {name: web-namespace}, data: {example.com_cost-centre: "42"}}
