apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: servicebindings.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: ServiceBinding, plural: servicebindings}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [secretName]
              properties:
                secretName: {type: string}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: lanyard.dev/v1alpha1
kind: Tracker
metadata:
  name: service-bindings
spec:
  parent: {apiVersion: example.com/v1, kind: ServiceBinding}
  references:
    - name: credentials
      firstOf:
        - name: broker
        - {namespace: broker-system, nameExpression: "object.metadata.namespace + '-broker'"}
        - {namespace: broker-system, name: broker}
      requiredKeys: [url, token]
      sendData: true
    - name: result
      paths: ["$.spec.secretName"]
      role: Output
  onChange:
    reconciler: {finalize: true, timeout: 30s}
  statusCondition: Ready
