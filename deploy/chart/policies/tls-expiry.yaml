# A certificate that clients refuse on the day it is stored. One that expires soon is fine:
# some issuers give out certificates that last an hour.
apiVersion: lanyard.dev/v1alpha1
kind: AdmissionPolicy
metadata:
  name: tls-expiry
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
    - expression: variables.chain == [] || variables.chain[0].notAfter >= now()
      message: the certificate in tls.crt has expired; renew it
    # The hour allows for an issuer whose clock is ahead.
    - expression: variables.chain == [] || variables.chain[0].notBefore <= now() + duration('1h')
      message: the certificate in tls.crt is not valid yet; keep the current one until it is
    # Clients use their own copy of a root.
    - expression: variables.chain.all(i, crt, i == 0 || crt.isSelfIssued || crt.notAfter >= now())
      message: an intermediate certificate in tls.crt has expired; get the current chain from the issuer
