policies: [../../trackers/service-monitors.yaml]
with: [objects.yaml]
cases:
  - name: the keys that all endpoints name
    object:
      apiVersion: monitoring.coreos.com/v1
      kind: ServiceMonitor
      metadata: {namespace: shop, name: sample}
      spec:
        endpoints:
          - basicAuth: {username: {name: login, key: user}, password: {name: login, key: password}}
            proxyConnectHeader: {Authorization: [{name: proxy, key: value}]}
          - tlsConfig:
              ca: {configMap: {name: ca, key: ca.crt}}
              cert: {secret: {name: tls, key: tls.crt}}
              keySecret: {name: tls, key: tls.key}
    expect:
      verdict: Allow
      references:
        secrets:
          - {name: login, keys: [user, password]}
          - {name: proxy, keys: [value]}
          - {name: tls, keys: [tls.crt, tls.key]}
        configMaps: [{name: ca, keys: [ca.crt]}]
