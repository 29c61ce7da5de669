# A token in a Secret never expires, and everyone who can read the Secret can use it.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: service-account-tokens
spec:
  validationActions: [Warn]
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}
  validations:
    - expression: object.?type.orValue('') != 'kubernetes.io/service-account-token'
      message: this token never expires; prefer `kubectl create token` or a projected volume
