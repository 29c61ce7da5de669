# The SAP BTP service operator doesn't watch its credentials, but looks them up again after any annotation changes.
# Never stamp services.cloud.sap.com/forceRotate: that rotates a binding.
#
# Edit the lines marked `management` and `release` to match the operator's management namespace and the one that it is
# installed in. If it runs with namespace Secrets turned off, remove the first tier of each chain.
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: sap-service-instances
spec:
  parent:
    apiVersion: services.cloud.sap.com/v1
    kind: ServiceInstance
  references:
    # A stamp would not send these again. Set the instance's `watchParametersFromChanges` for that.
    - name: parameters
      wake: false
      paths: ["$.spec.parametersFrom[*].secretKeyRef"]
    # Replaces the chain. As with the operator, an instance's author may name any Secret in the management namespace,
    # and so learn whether it exists. The field is a bare name, so `Anywhere` reaches no further than that.
    - name: namedCredentials
      namespace: sap-btp-operator # management
      reach: Anywhere
      requiredKeys: [clientid, sm_url, tokenurl]
      paths: ["$.spec.btpAccessCredentialsSecret"]
    - name: credentials
      when: object.spec.?btpAccessCredentialsSecret.orValue('') == ''
      requiredKeys: [clientid, sm_url, tokenurl]
      firstOf:
        - name: sap-btp-service-operator
        - namespace: sap-btp-operator # management
          nameExpression: object.metadata.namespace + '-sap-btp-service-operator'
        - namespace: sap-btp-operator # release
          name: sap-btp-service-operator
    # Credentials with neither a client secret nor a key pair take the pair from a second chain.
    - name: clientCertificate
      when: >-
        related.credentials.exists(s, !('clientsecret' in s.keys) && !('tls.crt' in s.keys && 'tls.key' in s.keys))
      requiredKeys: [tls.crt, tls.key]
      firstOf:
        - name: sap-btp-service-operator-tls
        - namespace: sap-btp-operator # management
          nameExpression: object.metadata.namespace + '-sap-btp-service-operator-tls'
        - namespace: sap-btp-operator # release
          name: sap-btp-service-operator-tls
  onChange:
    setAnnotation: {key: lanyard.dev/inputs-changed}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: sap-service-bindings
spec:
  parent:
    apiVersion: services.cloud.sap.com/v1
    kind: ServiceBinding
  references:
    - name: parameters
      wake: false
      paths: ["$.spec.parametersFrom[*].secretKeyRef"]
    - name: binding
      role: Output
      paths: ["$.spec.secretName"]
    # A binding uses its instance's credentials. Those of an instance in another namespace are not tracked for it.
    - name: instance
      apiVersion: services.cloud.sap.com/v1
      kind: ServiceInstance
      when: object.spec.?serviceInstanceNamespace.orValue('') in ['', string(object.metadata.namespace)]
      wake: false
      paths: ["$.spec.serviceInstanceName"]
    - name: namedCredentials
      namespace: sap-btp-operator # management
      reach: Anywhere
      requiredKeys: [clientid, sm_url, tokenurl]
      expression: related.instance.map(i, i.spec.?btpAccessCredentialsSecret.orValue(''))
    - name: credentials
      when: related.instance.exists(i, i.spec.?btpAccessCredentialsSecret.orValue('') == '')
      requiredKeys: [clientid, sm_url, tokenurl]
      firstOf:
        - name: sap-btp-service-operator
        - namespace: sap-btp-operator # management
          nameExpression: object.metadata.namespace + '-sap-btp-service-operator'
        - namespace: sap-btp-operator # release
          name: sap-btp-service-operator
    - name: clientCertificate
      when: >-
        related.credentials.exists(s, !('clientsecret' in s.keys) && !('tls.crt' in s.keys && 'tls.key' in s.keys))
      requiredKeys: [tls.crt, tls.key]
      firstOf:
        - name: sap-btp-service-operator-tls
        - namespace: sap-btp-operator # management
          nameExpression: object.metadata.namespace + '-sap-btp-service-operator-tls'
        - namespace: sap-btp-operator # release
          name: sap-btp-service-operator-tls
  onChange:
    setAnnotation: {key: lanyard.dev/inputs-changed}
