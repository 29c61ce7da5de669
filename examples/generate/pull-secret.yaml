# Keeps a copy of central/registry in each namespace with the label pull=true.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: pull-secret}
spec:
  parent: {apiVersion: v1, kind: Namespace, selector: {matchLabels: {pull: "true"}}}
  references:
    - {name: source, namespace: central, firstOf: [{name: registry}], sendData: true}
  onChange:
    generate:
      - apiVersion: v1
        kind: Secret
        expression: "related.source.map(s, {'metadata': {'name': 'registry'}, 'type': s.type, 'data': s.data})"
