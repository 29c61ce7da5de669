# What exists in both clusters, and is given to `check` with --with.
- {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: gold}, annotations: {owner: orders}}}
- {apiVersion: v1, kind: Namespace, metadata: {name: lab}}
- {apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: limits}, data: {max: "2"}}
- {apiVersion: v1, kind: ConfigMap, metadata: {namespace: lab, name: limits}, data: {max: "0"}}
- {apiVersion: v1, kind: ConfigMap, metadata: {namespace: lab, name: ban-a, labels: {ban: "yes"}}, data: {word: a}}
- {apiVersion: v1, kind: ConfigMap, metadata: {namespace: lab, name: ban-b, labels: {ban: "yes"}}, data: {word: b}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: ceiling}, value: 3}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata: {namespace: shop, name: writer}
  rules: [{apiGroups: [""], resources: [configmaps], verbs: [create, list]}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {namespace: shop, name: writer}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: writer}
  subjects: [{kind: User, name: writer}, {kind: ServiceAccount, namespace: shop, name: robot}]
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: widgets.example.com}
  spec:
    group: example.com
    scope: Namespaced
    names: {kind: Widget, plural: widgets}
    versions:
      - name: v1
        served: true
        storage: true
        schema:
          openAPIV3Schema:
            type: object
            properties:
              spec:
                type: object
                properties:
                  size: {type: integer, default: 1}
                  ratio: {type: number}
                  maybe: {type: string, nullable: true}
                  plain: {type: array, items: {type: string}}
                  tags: {type: array, items: {type: string}, x-kubernetes-list-type: set}
                  sealed: {type: object, additionalProperties: {type: string}, x-kubernetes-map-type: atomic}
                  free: {type: object, x-kubernetes-preserve-unknown-fields: true}
                  parts:
                    type: array
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys: [name]
                    items:
                      type: object
                      required: [name]
                      properties: {name: {type: string}, colour: {type: string, default: grey}, note: {type: string}}
