# The Prometheus Operator ignores a ServiceMonitor's annotations, so the stamp is a label. It does watch referenced
# Secrets, but by default not in every namespace (--watch-referenced-objects-in-all-namespaces).
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: service-monitors
spec:
  parent:
    apiVersion: monitoring.coreos.com/v1
    kind: ServiceMonitor
  references:
    - name: secrets
      paths:
        - $.spec.endpoints[*].authorization.credentials
        - $.spec.endpoints[*].basicAuth.password
        - $.spec.endpoints[*].basicAuth.username
        - $.spec.endpoints[*].bearerTokenSecret
        - $.spec.endpoints[*].oauth2.clientId.secret
        - $.spec.endpoints[*].oauth2.clientSecret
        - $.spec.endpoints[*].oauth2.tlsConfig.ca.secret
        - $.spec.endpoints[*].oauth2.tlsConfig.cert.secret
        - $.spec.endpoints[*].oauth2.tlsConfig.keySecret
        - $.spec.endpoints[*].tlsConfig.ca.secret
        - $.spec.endpoints[*].tlsConfig.cert.secret
        - $.spec.endpoints[*].tlsConfig.keySecret
        - $.spec.endpoints[*].proxyConnectHeader.*[*]
        - $.spec.endpoints[*].oauth2.proxyConnectHeader.*[*]
    - name: configMaps
      kind: ConfigMap
      paths:
        - $.spec.endpoints[*].oauth2.clientId.configMap
        - $.spec.endpoints[*].oauth2.tlsConfig.ca.configMap
        - $.spec.endpoints[*].oauth2.tlsConfig.cert.configMap
        - $.spec.endpoints[*].tlsConfig.ca.configMap
        - $.spec.endpoints[*].tlsConfig.cert.configMap
  onChange:
    setLabel: {key: lanyard.dev/inputs-changed}
