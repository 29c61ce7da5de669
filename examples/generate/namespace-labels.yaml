# Gives each Deployment a ConfigMap with the labels of its Namespace.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: namespace-labels}
spec:
  parent: {apiVersion: apps/v1, kind: Deployment}
  references:
    - name: home
      kind: Namespace
      firstOf: [{nameExpression: object.metadata.namespace}]
  onChange:
    generate:
      - apiVersion: v1
        kind: ConfigMap
        # A label's key may have a slash, and a ConfigMap's may not.
        expression: |
          related.home.map(home, {
            'metadata': {'name': object.metadata.name + '-namespace'},
            'data': home.metadata.labels.transformMapEntry(key, value, {key.replace('/', '_'): value})
          })
