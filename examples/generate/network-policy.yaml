# Lets only a team's own pods connect to the pods of its namespace.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata: {name: network-policy}
spec:
  parent:
    apiVersion: v1
    kind: Namespace
    selector: {matchExpressions: [{key: team, operator: Exists}]}
  onChange:
    generate:
      - apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        expression: |
          {
            'metadata': {'name': 'same-team'},
            'spec': {
              'podSelector': {},
              'ingress': [{'from': [{'namespaceSelector': {'matchLabels': {'team': object.metadata.labels.team}}}]}]
            }
          }
