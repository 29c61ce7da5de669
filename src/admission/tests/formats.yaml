# Keys are out of order on purpose: serde_json's `preserve_order` must change nothing.
objects:
  - apiVersion: example.com/v1
    kind: Database
    metadata: {namespace: shop, name: orders-with-a-name-that-is-longer-than-any-label-value-may-be-by-far, uid: the-uid, labels: {z: "1", a: "2"}}
    spec:
      output: result
      whole: db
      keyed: {name: db, key: password}
      foreign: {namespace: vault, name: shared}
      service: web
      node: worker
      free: {z: 1, a: [{y: true, b: null}]}
  - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: result}, type: Opaque, data: {z: eg==, a: YQ==}}
  - {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: db, labels: {tier: a}}, type: Opaque, data: {user: YXBw, password: b25l}}
  - {apiVersion: v1, kind: Secret, metadata: {namespace: vault, name: shared, labels: {tier: b}}, type: kubernetes.io/tls, data: {tls.key: aw==}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: db}, data: {z: text}, binaryData: {a: YQ==}}
  - {apiVersion: v1, kind: Service, metadata: {namespace: shop, name: web, labels: {z: "1", a: "2"}, annotations: {y: "1", b: "2"}}, spec: {type: ClusterIP, ports: [{port: 80, name: http}]}}
  - {apiVersion: v1, kind: Node, metadata: {name: worker}, spec: {unschedulable: true, podCIDR: 192.0.2.0/24}}
  - apiVersion: gateway.networking.k8s.io/v1beta1
    kind: ReferenceGrant
    metadata: {namespace: vault, name: grant}
    spec: {to: [{group: "", kind: Secret}], from: [{group: example.com, kind: Database, namespace: shop}]}

revisions:
  - name: whole
    references: [{name: a, paths: [$.spec.whole]}]
    is: v1.74b0eaea.b47aab345894a3bdc2f55e568339c9b0.0b878aa608f0413148af576c726d140a
  - name: key
    references: [{name: a, paths: [$.spec.keyed]}]
    is: v1.74b0eaea.26990709fa24fbbccc3a5ab1b7e1fcfb.e3880049ee404e713c2cbc81633d5e15
  - name: config-map
    references: [{name: a, kind: ConfigMap, paths: [$.spec.whole]}]
    is: v1.74b0eaea.fd20ee72062d1a988639af1091d47330.90e7da0c1fc8eb9c610f192b13012fc9
  - name: selector
    references: [{name: a, selector: {matchLabels: {tier: a}, matchExpressions: [{key: z, operator: DoesNotExist}, {key: tier, operator: NotIn, values: [c, b]}]}}]
    is: v1.74b0eaea.427587b2b041f6c1fee5c86666da849f.f2ce5ae064755058c03c8c74a7a6c32b
  - name: selector-elsewhere
    references: [{name: a, namespace: vault, selector: {matchExpressions: [{key: tier, operator: Exists}, {key: tier, operator: In, values: [b, a]}]}}]
    is: v1.74b0eaea.8a6dadee191ed828e17bdd4422ccb5ea.0b58b73c483c2ecd8b9a650d49777745
  - name: chain
    references: [{name: a, firstOf: [{name: absent}, {namespace: vault, nameExpression: "'shared'"}, {name: db}]}]
    is: v1.74b0eaea.2aec526d70b9e03c5882d73b6ba0ccd8.9fcbfe57f1df3ff8569354375c52eaa7
  - name: dependent
    references: [{name: a, paths: [$.spec.whole], wake: false}, {name: b, when: "size(related.a) > 0 && object.spec.free != {}", paths: [$.spec.keyed]}]
    is: v1.74b0eaea.d2c35c4d5558ea51209f1706ef2fdec7.190abb94fe3cd50b3f8a12bd08414f27
  - name: dependent-on-all
    references: [{name: a, paths: [$.spec.whole]}, {name: b, reach: Granted, expression: "size(related.a) < size(object) ? ['result'] : []"}]
    is: v1.74b0eaea.6081fcf056d5747398354c7076c04ecc.12552218bb2b59bc0c24cfe2ee34a155
  - name: dependent-anywhere
    references: [{name: a, paths: [$.spec.whole]}, {name: b, reach: Anywhere, kind: ConfigMap, firstOf: [{nameExpression: "related.a[0].metadata.name"}]}]
    is: v1.74b0eaea.6bba6f671f0ce80b780e102f673cee48.21a92c4f8defa2ba53feec8e3c0e6c18
  - name: output
    references: [{name: a, paths: [$.spec.whole, $.spec.output]}, {name: b, paths: [$.spec.output], role: Output}]
    is: v1.74b0eaea.ad7bd97f5b745206b44cc5c50f1450d7.ad7fb1ce6667513c0fbefab03bfad57d
  - name: own-namespace
    references: [{name: a, paths: [$.spec.foreign], reach: OwnNamespace}]
    is: v1.74b0eaea.c91c82f8743e96ed45cb423cbf1abde2.896e5951710a4cab3eb504c3deda3302
  - name: granted
    references: [{name: a, paths: [$.spec.foreign], reach: Granted}]
    is: v1.74b0eaea.0324f669ee7da18aa4fec2f574f8397b.dfdb1925ad354e1a8b09fcfea520b618
  - name: anywhere
    references: [{name: a, paths: [$.spec.foreign], reach: Anywhere}]
    is: v1.74b0eaea.ace3eeb762d9b572dcf3d4f5453b72d3.81c7ae0efd68a5f0fb8f99a17f37e499
  - name: other-kind
    references: [{name: a, kind: Service, paths: [$.spec.service]}]
    is: v1.74b0eaea.cda74444669a81b14719d87afc887325.1071961e346d8c444368b0b2cdd1b0f1
  - name: cluster-scoped
    references: [{name: a, kind: Node, paths: [$.spec.node], reach: Anywhere}]
    is: v1.74b0eaea.431d56a1dbe864bfe32d7ac9a1d1708e.967030bdb14f7b07dd607d9b3c393c0f

marks:
  - - a: '2'
      ref.lanyard.dev/75ed77d87c0bc5d681e2e4621eaedd5d: 'true'
      tracker.lanyard.dev/t: 'true'
      z: '1'
    - revision.lanyard.dev/t: 'v1.74b0eaea.c8e090ad7efc36bcef538d70f44bc222.b09aa47494a7dc4916aa8ed6750f64a8'
  - - a: '2'
      lanyard.dev/id: '75ed77d87c0bc5d681e2e4621eaedd5d'
      lanyard.dev/owner-group: 'example.com'
      lanyard.dev/owner-id: 'e880640c885d5e0b9dde4786d3538c29'
      lanyard.dev/owner-kind: 'Database'
      lanyard.dev/owner-name: 'orders-with-a-name-that-is-longer-than-any-lab-a984e5831efd57d1'
      lanyard.dev/owner-namespace: 'shop'
      lanyard.dev/tracked: 'true'
      tracker.lanyard.dev/t: 'true'
      z: '1'
    - lanyard.dev/added-labels: 'a,z'
      lanyard.dev/fingerprint: 'v1.74b0eaea.8e925823e6524428cf0f25dc80ea904c'
      lanyard.dev/owner: '{"group":"example.com","kind":"Database","name":"orders-with-a-name-that-is-longer-than-any-label-value-may-be-by-far","namespace":"shop","role":"Output","tracker":"t","uid":"the-uid"}'
attachment:
  namespace: shop
  name: child
  labels:
    lanyard.dev/owner-group: 'example.com'
    lanyard.dev/owner-id: 'e880640c885d5e0b9dde4786d3538c29'
    lanyard.dev/owner-kind: 'Database'
    lanyard.dev/owner-name: 'orders-with-a-name-that-is-longer-than-any-lab-a984e5831efd57d1'
    lanyard.dev/owner-namespace: 'shop'
  annotations:
    lanyard.dev/owner: '{"group":"example.com","kind":"Database","name":"orders-with-a-name-that-is-longer-than-any-label-value-may-be-by-far","namespace":"shop","object":"shop/child","role":"Attachment","tracker":"t","uid":"the-uid"}'

webhooks:
  - {spec: {validationActions: [Warn]}, is: open}
  - {spec: {}, is: closed}
  - {spec: {matchConstraints: {objectSelector: {matchLabels: {z: "1", a: "2"}}}}, is: closed-37b5b341582c}
  - {spec: {matchConstraints: {namespaceSelector: {matchExpressions: [{key: a, operator: NotIn, values: [c, b]}]}}}, is: closed-816b6655a121}
  - spec: {matchConstraints: {excludeResourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets], resourceNames: [a], scope: Namespaced}]}}
    is: closed-7e90086b9a41
