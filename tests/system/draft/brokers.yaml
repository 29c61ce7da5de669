# A field for each way of naming a Secret or ConfigMap, and some that only look like one.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: brokers.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Broker, plural: brokers}
  versions:
    - {name: v1beta1, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, properties: {secretName: &text {type: string}}}
            spec:
              type: object
              properties:
                adminSecretRef: &named {type: object, properties: {name: *text}}
                secretStoreRef: *named
                vault: {<<: *named, description: The vault to sync secrets with.}
                license: {<<: *named, description: A reference to the ConfigMap with the license.}
                token: {type: object, properties: {name: *text, key: *text, namespace: *text}}
                headers: {type: object, additionalProperties: {type: object, properties: {secretName: *text}}}
                pullSecrets: {type: array, items: *text}
                clientSecret: {type: string, description: The OAuth client secret.}
                caSecret: {type: string, description: The Secret that holds the authority.}
                secretKey: {type: string, description: The name of the key in the Secret.}
                credential: {type: string, description: The name of the Secret with the login.}
                urlSecretName: {type: string, description: Where the address will be written. It has one key.}
                ldapSecret: *text
                destination: {type: object, properties: {name: {type: string, description: Name of the Secret}, labels: {type: object}}}
                shared: {type: object, required: [secretName], properties: {secretName: *text, secretNamespace: *text, caSecretName: *text}}
                userSecret: {type: object, properties: {name: *text, mapping: {type: object}}}
                issuerRef:
                  type: object
                  description: The issuer. Its Secret is not read.
                  properties: {kind: *text, name: *text}
                keyPair:
                  type: object
                  required: [secretName, certificate, key]
                  properties:
                    secretName: *text
                    certificate: {type: string, description: The name of the certificate in the Secret.}
                    key: *text
                role: {type: object, properties: {name: *text, secretName: *text}}
                valuesFrom:
                  type: array
                  items:
                    type: object
                    required: [kind]
                    properties: {kind: {type: string, enum: [Secret, ConfigMap]}, name: *text, valuesKey: *text}
                source: {type: object, properties: {kind: {type: string, enum: [Bucket]}, name: *text, key: *text}}
                bundles:
                  type: array
                  items: {type: object, properties: {type: {type: string, enum: [configMap, url]}, name: *text}}
                pod:
                  type: object
                  properties:
                    containers: {type: array, items: {type: object, properties: {image: *text, secretRef: *named}}}
