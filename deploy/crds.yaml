---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trackers.lanyard.dev
spec:
  group: lanyard.dev
  names:
    categories:
    - lanyard
    kind: Tracker
    plural: trackers
    singular: tracker
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.parent.kind
      name: Parent
      type: string
    - jsonPath: .status.parents
      name: Parents
      type: integer
    - jsonPath: .status.failingParents
      name: Failing
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Which objects a kind of resource refers to, and how to wake it when one of them
          changes.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
            type: object
          spec:
            description: >-
              Which objects a kind of resource refers to, and how to wake it when one of them
              changes.
            properties:
              compatibility:
                description: Gives the expressions another engine's functions. `lanyard convert` sets it.
                enum:
                - Kyverno
                - KyvernoClassic
                - KyvernoClassicCel
                type: string
              labelParents:
                description: Whether parents get labels. The default is true.
                type: boolean
              onChange:
                description: >-
                  What to do when a parent's inputs change. Without it, Lanyard only labels and
                  checks.
                properties:
                  generate:
                    description: Keeps the objects that these expressions return.
                    items:
                      properties:
                        apiVersion:
                          type: string
                        expression:
                          description: "CEL over `object`, `variables` and `related`: an object of that kind, or a list of them."
                          type: string
                        kind:
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - expression
                      type: object
                    maxItems: 64
                    minItems: 1
                    type: array
                  generateExisting:
                    description: >-
                      With false, `generate` skips a parent that was last written before the Tracker
                      came into force.
                    type: boolean
                  hook:
                    description: Calls an HTTP controller, in Metacontroller's format.
                    properties:
                      attachments:
                        description: The kinds that the hook may own.
                        items:
                          properties:
                            apiVersion:
                              type: string
                            kind:
                              type: string
                            updateStrategy:
                              description: "What to do when one differs from what the hook wants. The default is `OnDelete`: nothing."
                              enum:
                              - OnDelete
                              - InPlace
                              - Recreate
                              type: string
                          required:
                          - apiVersion
                          - kind
                          type: object
                        type: array
                      customize:
                        description: Says which other objects `sync` and `finalize` need to see.
                        properties:
                          allow:
                            description: The kinds that it may ask for, besides the parent's own Namespace.
                            items:
                              properties:
                                apiVersion:
                                  type: string
                                kind:
                                  type: string
                                reach:
                                  description: Whether it may ask for objects outside the parent's namespace.
                                  enum:
                                  - OwnNamespace
                                  - Granted
                                  - Anywhere
                                  type: string
                                sendData:
                                  description: Whether the hook receives Secret values.
                                  type: boolean
                              required:
                              - apiVersion
                              - kind
                              type: object
                            type: array
                          authorization:
                            description: The `Authorization` header to send.
                            properties:
                              secretRef:
                                properties:
                                  key:
                                    type: string
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                required:
                                - namespace
                                - name
                                - key
                                type: object
                              type:
                                description: The header's scheme. The default is `Bearer`.
                                type: string
                            required:
                            - secretRef
                            type: object
                          caBundle:
                            description: "The CAs to trust instead of the system's: PEM, in base64."
                            type: string
                          clientTLS:
                            description: The client certificate to present.
                            properties:
                              certKey:
                                description: The key of the certificate. The default is `tls.crt`.
                                type: string
                              privateKeyKey:
                                description: The key of its private key. The default is `tls.key`.
                                type: string
                              secretRef:
                                properties:
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                required:
                                - namespace
                                - name
                                type: object
                            required:
                            - secretRef
                            type: object
                          timeout:
                            description: For the whole call. The default is `10s`.
                            type: string
                          url:
                            description: An `http` or `https` URL.
                            type: string
                        required:
                        - url
                        type: object
                      dialect:
                        description: The names of the fields on the wire. The default is `Decorator`.
                        enum:
                        - Decorator
                        - Composite
                        type: string
                      finalize:
                        description: Cleans up after a parent, which gets a finalizer.
                        properties:
                          authorization:
                            description: The `Authorization` header to send.
                            properties:
                              secretRef:
                                properties:
                                  key:
                                    type: string
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                required:
                                - namespace
                                - name
                                - key
                                type: object
                              type:
                                description: The header's scheme. The default is `Bearer`.
                                type: string
                            required:
                            - secretRef
                            type: object
                          caBundle:
                            description: "The CAs to trust instead of the system's: PEM, in base64."
                            type: string
                          clientTLS:
                            description: The client certificate to present.
                            properties:
                              certKey:
                                description: The key of the certificate. The default is `tls.crt`.
                                type: string
                              privateKeyKey:
                                description: The key of its private key. The default is `tls.key`.
                                type: string
                              secretRef:
                                properties:
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                required:
                                - namespace
                                - name
                                type: object
                            required:
                            - secretRef
                            type: object
                          timeout:
                            description: For the whole call. The default is `10s`.
                            type: string
                          url:
                            description: An `http` or `https` URL.
                            type: string
                        required:
                        - url
                        type: object
                      payloadVersion:
                        description: How objects are keyed on the wire. The default is `v1`.
                        enum:
                        - v1
                        - v2
                        type: string
                      resyncPeriod:
                        description: Calls `sync` at least this often, such as `5m`.
                        type: string
                      sync:
                        description: Says what should exist for a parent.
                        properties:
                          authorization:
                            description: The `Authorization` header to send.
                            properties:
                              secretRef:
                                properties:
                                  key:
                                    type: string
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                required:
                                - namespace
                                - name
                                - key
                                type: object
                              type:
                                description: The header's scheme. The default is `Bearer`.
                                type: string
                            required:
                            - secretRef
                            type: object
                          caBundle:
                            description: "The CAs to trust instead of the system's: PEM, in base64."
                            type: string
                          clientTLS:
                            description: The client certificate to present.
                            properties:
                              certKey:
                                description: The key of the certificate. The default is `tls.crt`.
                                type: string
                              privateKeyKey:
                                description: The key of its private key. The default is `tls.key`.
                                type: string
                              secretRef:
                                properties:
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                required:
                                - namespace
                                - name
                                type: object
                            required:
                            - secretRef
                            type: object
                          timeout:
                            description: For the whole call. The default is `10s`.
                            type: string
                          url:
                            description: An `http` or `https` URL.
                            type: string
                        required:
                        - url
                        type: object
                    required:
                    - sync
                    type: object
                  reconciler:
                    description: >-
                      Calls the Rust reconciler that the program embedding Lanyard has for this
                      Tracker.
                    properties:
                      finalize:
                        description: Whether it cleans up after a parent, which then gets a finalizer.
                        type: boolean
                      timeout:
                        description: For one call. The default is `1m`.
                        type: string
                    type: object
                  restart:
                    description: >-
                      Writes a new value to an annotation of its pod template, unless an input is
                      missing.
                    properties:
                      delayExpression:
                        description: "CEL for a time such as `5m`, or an empty string: how long a restart waits after the first change."
                        type: string
                      staged:
                        description: >-
                          Restarts a few workloads at a time, and stops at one that does not finish its
                          rollout.
                        properties:
                          maxConcurrent:
                            description: >-
                              How many of the workloads that wait on one changed input roll at once. The
                              default is 1.
                            format: int32
                            minimum: 1
                            type: integer
                          minReady:
                            description: How long a workload must stay ready to have finished. The default is `5s`.
                            type: string
                          readyWhen:
                            description: "CEL: whether the parent's rollout has finished. A Deployment, StatefulSet or DaemonSet needs none."
                            type: string
                          timeout:
                            description: >-
                              How long a rollout may take before the other workloads are halted. The default
                              is `5m`.
                            type: string
                        type: object
                      templatePath:
                        description: Where the pod template is. The default is `$.spec.template`.
                        type: string
                    type: object
                  setAnnotation:
                    description: Writes a new value to an annotation of the parent.
                    properties:
                      key:
                        description: The key that makes the parent's own operator reconcile it.
                        type: string
                    required:
                    - key
                    type: object
                  setLabel:
                    description: Writes a new value to a label of the parent.
                    properties:
                      key:
                        description: The key that makes the parent's own operator reconcile it.
                        type: string
                    required:
                    - key
                    type: object
                  synchronize:
                    description: >-
                      With false, `generate` creates its objects once, and then leaves them to their
                      users.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: needs exactly one action
                  rule: "[has(self.setAnnotation), has(self.setLabel), has(self.restart), has(self.generate), has(self.hook), has(self.reconciler)].exists_one(given, given)"
              parent:
                description: The objects that have the references.
                properties:
                  apiVersion:
                    description: "`group/version`, or `v1` for the core group."
                    type: string
                  kind:
                    description: Any kind but Secret.
                    type: string
                  namespaceSelector:
                    description: The labels that its namespace must have.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have exactly these values.
                        type: object
                    type: object
                  selector:
                    description: The labels that a parent must have.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have exactly these values.
                        type: object
                    type: object
                  when:
                    description: CEL over `object` that must be true.
                    type: string
                required:
                - apiVersion
                - kind
                type: object
              references:
                description: >-
                  What a parent refers to. Each can read the results of those before it. Only
                  `generate`, a hook or a reconciler can do without any.
                items:
                  properties:
                    addLabels:
                      additionalProperties:
                        type: string
                      description: More labels for the Secret or ConfigMap, such as another operator's watch label.
                      type: object
                    apiVersion:
                      description: Of the related objects. The default is `v1`.
                      type: string
                    exclude:
                      description: CEL that returns the names to leave out. Not for `firstOf` and `selector`.
                      type: string
                    expression:
                      description: "CEL that returns a list of hits. `{'namePattern': RE2}` stands for every Secret or ConfigMap with such a name."
                      type: string
                    firstOf:
                      description: Candidates in order. The first that exists wins.
                      items:
                        properties:
                          name:
                            type: string
                          nameExpression:
                            description: CEL for the name. An empty result skips this candidate.
                            type: string
                          namespace:
                            type: string
                          namespaceExpression:
                            description: CEL for the namespace.
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: needs exactly one of name and nameExpression
                          rule: has(self.name) != has(self.nameExpression)
                        - message: takes only one of namespace and namespaceExpression
                          rule: "!has(self.__namespace__) || !has(self.namespaceExpression)"
                      maxItems: 16
                      minItems: 1
                      type: array
                    keyField:
                      description: >-
                        The field of a hit that names the key in use, or a list of such fields. The
                        default is `key`.
                      x-kubernetes-preserve-unknown-fields: true
                    kind:
                      description: Of the related objects. The default is `Secret`.
                      type: string
                    name:
                      description: A CEL identifier, unique in this Tracker.
                      type: string
                    namespace:
                      description: Where to look when a hit names no namespace. The default is the parent's.
                      type: string
                    paths:
                      description: >-
                        RFC 9535 JSONPath queries. Each hit is a name, or an object with `name` or
                        `secretName` and optionally `namespace`, `key`, `items[].key` and `optional`.
                      items:
                        type: string
                      minItems: 1
                      type: array
                    podSpec:
                      description: "The JSONPath of a pod spec: every place in it that names a Secret, or a ConfigMap."
                      type: string
                    reach:
                      description: Whether a parent's author may name objects outside its namespace.
                      enum:
                      - OwnNamespace
                      - Granted
                      - Anywhere
                      type: string
                    requiredKeys:
                      description: Keys that must be present.
                      items:
                        type: string
                      type: array
                    restartWhen:
                      description: "CEL over `input`, one related object: whether its changes restart the parent."
                      type: string
                    role:
                      description: An `Output` is written by the parent's operator, and gets owner labels.
                      enum:
                      - Input
                      - Output
                      type: string
                    selector:
                      description: Every object with these labels.
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must have exactly these values.
                          type: object
                      type: object
                    sendData:
                      description: Whether `generate`, a hook or a reconciler receives Secret values.
                      type: boolean
                    wake:
                      description: Whether a change wakes the parent. The default is true.
                      type: boolean
                    when:
                      description: "CEL: whether this reference applies to a parent."
                      type: string
                    whenClaimed:
                      description: For a parent whose Output an older parent claims. The default is `Warn`.
                      enum:
                      - Allow
                      - Warn
                      - Deny
                      type: string
                    whenDeleted:
                      description: >-
                        For deleting a Secret or ConfigMap, or a key, that a parent needs. The default
                        is `Warn`.
                      enum:
                      - Allow
                      - Warn
                      - Deny
                      type: string
                    whenForbidden:
                      description: For a parent that names something out of reach. The default is `Warn`.
                      enum:
                      - Allow
                      - Warn
                      - Deny
                      type: string
                    whenMissing:
                      description: For a parent whose object or key is missing. The default is `Warn`.
                      enum:
                      - Allow
                      - Warn
                      - Deny
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: needs exactly one of paths, podSpec, expression, firstOf and selector
                    rule: "[has(self.paths), has(self.podSpec), has(self.expression), has(self.firstOf), has(self.selector)].exists_one(given, given)"
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              statusCondition:
                description: >-
                  The type of a condition to keep in each parent's `status.conditions`. For kinds
                  that you own.
                type: string
              suspend:
                description: Makes all wake-ups wait. Labels, checks and the guard go on.
                type: boolean
              suspendWhen:
                description: "CEL over `object`, `variables` and `now()`: whether a wake-up must wait. It is looked at again each minute."
                type: string
              variables:
                description: CEL over `object`, which the other expressions read as `variables.<name>`.
                items:
                  properties:
                    expression:
                      type: string
                    name:
                      type: string
                  required:
                  - name
                  - expression
                  type: object
                type: array
            required:
            - parent
            type: object
          status:
            default:
              observedGeneration: -1
            description: What Lanyard made of this Tracker, and of its parents.
            properties:
              conditions:
                description: "`Ready` is false while something keeps this generation out of force, and its message has the cause."
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failingParents:
                description: How many of them have a problem.
                minimum: 0
                type: integer
              lastValid:
                description: What stays in force if a later version is invalid.
                properties:
                  generation:
                    format: int64
                    type: integer
                  spec:
                    description: The spec of that generation, as JSON text.
                    type: string
                required:
                - generation
                - spec
                type: object
              observedGeneration:
                description: >-
                  The generation that the conditions are about, or -1 until Lanyard has seen the
                  object.
                format: int64
                type: integer
              parents:
                description: How many parents it has. Absent while it is not in force.
                minimum: 0
                type: integer
              problems:
                description: The first 20 of those, by name.
                items:
                  properties:
                    lastAttemptTime:
                      description: When Lanyard last tried.
                      format: date-time
                      type: string
                    message:
                      description: Its cause, then whatever else holds the parent up.
                      type: string
                    nextAttemptTime:
                      description: When it will try again, unless a change comes first.
                      format: date-time
                      type: string
                    parent:
                      description: "`namespace/name`, or the name alone."
                      type: string
                    reason:
                      description: The gravest problem, in one word such as `Missing` or `HookFailed`.
                      type: string
                  required:
                  - parent
                  - reason
                  - message
                  type: object
                type: array
              typeChecking:
                description: The resources and fields that the spec names and the cluster lacks.
                properties:
                  expressionWarnings:
                    description: The first 20.
                    items:
                      properties:
                        fieldRef:
                          description: Such as `spec.validations[0].expression`.
                          type: string
                        warning:
                          type: string
                      required:
                      - fieldRef
                      - warning
                      type: object
                    type: array
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: admissionpolicies.lanyard.dev
spec:
  group: lanyard.dev
  names:
    categories:
    - lanyard
    kind: AdmissionPolicy
    plural: admissionpolicies
    singular: admissionpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.audit.violations
      name: Violations
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "CEL rules for admission: the specs of Kubernetes' two policy kinds in one, with the binding inline."
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                type: string
            type: object
          spec:
            description: "CEL rules for admission: the specs of Kubernetes' two policy kinds in one, with the binding inline."
            properties:
              auditAnnotations:
                description: Values to add to the request's audit event.
                items:
                  properties:
                    key:
                      type: string
                    valueExpression:
                      description: CEL for the value. `null` or an empty string adds nothing.
                      type: string
                  required:
                  - key
                  - valueExpression
                  type: object
                type: array
              background:
                description: Whether audits judge stored objects by this policy. The default is true.
                type: boolean
              compatibility:
                description: >-
                  Evaluates the policy with another engine's functions and rules. `lanyard
                  convert` sets it.
                enum:
                - Kyverno
                - KyvernoClassic
                - KyvernoClassicCel
                type: string
              existingViolations:
                description: >-
                  For an update whose old object failed the same validation. The default is
                  `Deny`.
                enum:
                - Deny
                - Warn
                type: string
              expandPodTemplates:
                description: Whether validations of Pods also judge the Pod that a workload would make.
                type: boolean
              failurePolicy:
                description: >-
                  Whether an error counts as a failed validation (`Fail`, the default) or is
                  ignored.
                enum:
                - Fail
                - Ignore
                type: string
              lookupNamespace:
                description: The only namespace in which `resource.Get` and `resource.List` may read.
                type: string
              matchConditions:
                description: Expressions that must all be true for the policy to apply.
                items:
                  properties:
                    expression:
                      type: string
                    name:
                      type: string
                  required:
                  - name
                  - expression
                  type: object
                type: array
              matchConstraints:
                description: The requests that the policy applies to.
                properties:
                  excludeResourceRules:
                    description: A request must match none of these.
                    items:
                      properties:
                        apiGroups:
                          description: API groups; `""` is the core group and `*` is all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: API versions; `*` is all.
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            enum:
                            - CREATE
                            - UPDATE
                            - DELETE
                            - CONNECT
                            - "*"
                            type: string
                          type: array
                        resourceNames:
                          description: Object names; none means all.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names, such as `secrets`, `pods/exec`, `*` or `*/*`.
                          items:
                            type: string
                          type: array
                        scope:
                          enum:
                          - Cluster
                          - Namespaced
                          - "*"
                          type: string
                      required:
                      - apiGroups
                      - apiVersions
                      - resources
                      - operations
                      type: object
                    type: array
                  matchPolicy:
                    description: >-
                      Whether requests for other versions of a resource match too (`Equivalent`, the
                      default).
                    enum:
                    - Exact
                    - Equivalent
                    type: string
                  namespaceSelector:
                    description: The labels that the object's namespace must have.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have exactly these values.
                        type: object
                    type: object
                  objectSelector:
                    description: The labels that the object must have, before or after the request.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have exactly these values.
                        type: object
                    type: object
                  resourceRules:
                    description: A request must match one of these.
                    items:
                      properties:
                        apiGroups:
                          description: API groups; `""` is the core group and `*` is all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: API versions; `*` is all.
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            enum:
                            - CREATE
                            - UPDATE
                            - DELETE
                            - CONNECT
                            - "*"
                            type: string
                          type: array
                        resourceNames:
                          description: Object names; none means all.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names, such as `secrets`, `pods/exec`, `*` or `*/*`.
                          items:
                            type: string
                          type: array
                        scope:
                          enum:
                          - Cluster
                          - Namespaced
                          - "*"
                          type: string
                      required:
                      - apiGroups
                      - apiVersions
                      - resources
                      - operations
                      type: object
                    type: array
                type: object
              mutations:
                description: Changes to the object, made in order and before any validation.
                items:
                  properties:
                    applyConfiguration:
                      description: CEL for a partial `Object{...}`, which is merged in by the kind's schema.
                      properties:
                        expression:
                          type: string
                      required:
                      - expression
                      type: object
                    jsonPatch:
                      description: CEL for a list of `JSONPatch{op, path, from, value}`.
                      properties:
                        expression:
                          type: string
                      required:
                      - expression
                      type: object
                    patchType:
                      description: Which of the two other fields is set.
                      enum:
                      - ApplyConfiguration
                      - JSONPatch
                      type: string
                  required:
                  - patchType
                  type: object
                type: array
              paramKind:
                description: The kind of the objects that expressions read as `params`.
                properties:
                  apiVersion:
                    description: "`group/version`, or `v1` for the core group."
                    type: string
                  kind:
                    description: The kind, such as `ConfigMap`.
                    type: string
                required:
                - apiVersion
                - kind
                type: object
              paramRef:
                description: Which objects of `paramKind` to use. The policy is evaluated once for each.
                properties:
                  name:
                    description: One object by name. Give this or `selector`.
                    type: string
                  namespace:
                    description: Where a namespaced kind is looked up. The default is the request's namespace.
                    type: string
                  parameterNotFoundAction:
                    description: Whether finding none skips the policy (`Allow`) or is an error (`Deny`).
                    enum:
                    - Allow
                    - Deny
                    type: string
                  selector:
                    description: Every object with these labels.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have exactly these values.
                        type: object
                    type: object
                type: object
              reinvocationPolicy:
                description: >-
                  Whether the mutations run a second time, to see later ones. The default is
                  `Never`.
                enum:
                - Never
                - IfNeeded
                type: string
              replaceAtomicFields:
                description: >-
                  Whether an `ApplyConfiguration` may replace an atomic list or map. The default
                  is false.
                type: boolean
              tracker:
                description: The Tracker whose references expressions read as `related.<reference>`.
                type: string
              validationActions:
                description: What a failed validation leads to. The default is `[Deny]`.
                items:
                  enum:
                  - Deny
                  - Warn
                  - Audit
                  type: string
                type: array
              validations:
                description: Expressions that must all be true for the request to pass.
                items:
                  properties:
                    expression:
                      description: CEL that is true for an acceptable request.
                      type: string
                    message:
                      description: What to say when it is false.
                      type: string
                    messageExpression:
                      description: CEL for that text. If it fails, `message` is used.
                      type: string
                    reason:
                      description: >-
                        The reason, and so the HTTP code, of the denial. The default is `Forbidden`. On
                        `Invalid`, a client that applies by force deletes the object.
                      enum:
                      - Unauthorized
                      - Forbidden
                      - RequestEntityTooLarge
                      - Invalid
                      type: string
                  required:
                  - expression
                  type: object
                type: array
              variables:
                description: >-
                  Expressions that later ones read as `variables.<name>`, each evaluated on first
                  use.
                items:
                  properties:
                    expression:
                      type: string
                    name:
                      type: string
                  required:
                  - name
                  - expression
                  type: object
                type: array
            required:
            - matchConstraints
            type: object
          status:
            default:
              observedGeneration: -1
            description: What Lanyard made of this policy, and of the objects that the cluster holds.
            properties:
              audit:
                description: >-
                  What the last background audit found. Objects that it could not judge keep
                  their earlier results.
                properties:
                  kinds:
                    description: How many of those objects each kind has.
                    items:
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        violations:
                          minimum: 0
                          type: integer
                      required:
                      - apiVersion
                      - kind
                      - violations
                      type: object
                    type: array
                  lastAuditTime:
                    description: When the audit ended.
                    format: date-time
                    type: string
                  objects:
                    description: The first 20 of those objects, by namespace, kind and name.
                    items:
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        message:
                          description: The first thing that the policy says of the object.
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                      required:
                      - kind
                      - name
                      - apiVersion
                      - message
                      type: object
                    type: array
                  observedGeneration:
                    description: The generation of the policy that it judged by.
                    format: int64
                    type: integer
                  problems:
                    description: What the audit could not read or judge, and why.
                    items:
                      type: string
                    type: array
                  violations:
                    description: >-
                      How many objects break the policy and are not excused. Absent if there are
                      problems and none is known.
                    minimum: 0
                    type: integer
                type: object
              conditions:
                description: "`Ready` is false while something keeps this generation out of force, and its message has the cause."
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              lastValid:
                description: What stays in force if a later version is invalid.
                properties:
                  generation:
                    format: int64
                    type: integer
                  spec:
                    description: The spec of that generation, as JSON text.
                    type: string
                required:
                - generation
                - spec
                type: object
              observedGeneration:
                description: >-
                  The generation that the conditions are about, or -1 until Lanyard has seen the
                  object.
                format: int64
                type: integer
              typeChecking:
                description: The resources and fields that the spec names and the cluster lacks.
                properties:
                  expressionWarnings:
                    description: The first 20.
                    items:
                      properties:
                        fieldRef:
                          description: Such as `spec.validations[0].expression`.
                          type: string
                        warning:
                          type: string
                      required:
                      - fieldRef
                      - warning
                      type: object
                    type: array
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policyexceptions.lanyard.dev
spec:
  group: lanyard.dev
  names:
    categories:
    - lanyard
    kind: PolicyException
    plural: policyexceptions
    singular: policyexception
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.policies
      name: Policies
      type: string
    - jsonPath: .spec.expires
      name: Expires
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Excuses some objects from some policies.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                type: string
            type: object
          spec:
            description: Excuses some objects from some policies.
            properties:
              expires:
                description: When it stops excusing them, such as `2030-01-01T00:00:00Z`.
                format: date-time
                type: string
              match:
                description: The objects. They must meet all that is given, and at least one field must be.
                minProperties: 1
                properties:
                  kinds:
                    description: One of these, such as `Deployment`. A workload's pods are excused with it.
                    items:
                      type: string
                    type: array
                  names:
                    description: One of these. A final `*` stands for any text.
                    items:
                      type: string
                    type: array
                  namespaces:
                    description: One of these. A final `*` stands for any text.
                    items:
                      type: string
                    type: array
                  selector:
                    description: The labels that the object must have.
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have exactly these values.
                        type: object
                    type: object
                type: object
              policies:
                description: The names of the policies, of any kind.
                items:
                  type: string
                minItems: 1
                type: array
              reason:
                description: Why they are excused. Reports show it.
                minLength: 1
                type: string
            required:
            - policies
            - match
            - reason
            type: object
          status:
            default:
              observedGeneration: -1
            description: What Lanyard made of this object.
            properties:
              conditions:
                description: "`Ready` is false while something keeps this generation out of force, and its message has the cause."
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              lastValid:
                description: What stays in force if a later version is invalid.
                properties:
                  generation:
                    format: int64
                    type: integer
                  spec:
                    description: The spec of that generation, as JSON text.
                    type: string
                required:
                - generation
                - spec
                type: object
              observedGeneration:
                description: >-
                  The generation that the conditions are about, or -1 until Lanyard has seen the
                  object.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
