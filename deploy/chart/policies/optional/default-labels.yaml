# Gives each Secret the labels in `defaults` that it lacks, and never changes one that it has. Edit them to suit.
# Don't add app.kubernetes.io/managed-by: Helm reads it to decide what it owns.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: default-labels
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}
  matchConditions:
    # Helm takes the labels of a release's Secret for labels of the release.
    - name: is-not-a-helm-release
      expression: object.?type.orValue('') != 'helm.sh/release.v1'
  variables:
    - name: defaults
      expression: "{'app.kubernetes.io/part-of': string(request.namespace), 'owner-team': 'unassigned'}"
    - name: missing
      expression: variables.defaults.transformMap(key, value, !object.metadata.?labels[?key].hasValue(), value)
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: "Object{metadata: Object.metadata{labels: variables.missing}}"
