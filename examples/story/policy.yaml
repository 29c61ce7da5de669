apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: long-passwords
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}
  validations:
    # Values are base64, as in the API: 12 characters take 16, without padding.
    - expression: "!has(object.data) || !has(object.data.password) || object.data.password.matches('^[^=]{16}')"
      message: the password must have at least 12 characters
