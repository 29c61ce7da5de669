# A server sends tls.crt as it stands, and strict clients need each certificate followed by its issuer.
# A file of nothing but authorities is a bundle, which has no order.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: tls-chain-order
spec:
  validationActions: [Warn]
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}
  matchConditions:
    - name: has-a-new-certificate
      expression: >-
        object.?data[?'tls.crt'].orValue(null) != null &&
        (oldObject == null || oldObject.?data[?'tls.crt'] != object.?data[?'tls.crt'])
  variables:
    - name: crt
      expression: base64.decode(object.data['tls.crt'])
    - name: chain
      expression: "isCertificate(variables.crt) ? certificates(variables.crt) : []"
  validations:
    - expression: >-
        size(variables.chain) < 2 || variables.chain.all(crt, crt.isCA || crt.isSelfIssued) ||
        isOrderedChain(variables.crt)
      message: the chain in tls.crt is out of order or has a gap; put the leaf first, then each certificate's issuer
