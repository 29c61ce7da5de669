# The format is in case.rs. The last case must have an effect.

# JSONPatch. The first case takes its operations from the request.
- name: patch
  policy:
    matchConstraints: &widgets {resourceRules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [widgets]}]}
    mutations:
      - patchType: JSONPatch
        jsonPatch:
          expression: >-
            object.spec.free.ops.map(o, 'value' in o ?
              JSONPatch{op: o.op, path: o.path, value: o.value} : JSONPatch{op: o.op, path: o.path, from: o.?from.orValue('')})
  requests:
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {plain: [a, b], free: {ops: [{op: add, path: /spec/plain/-, value: c}, {op: add, path: /spec/plain/0, value: z}, {op: add, path: /spec/plain/-2, value: w}]}}}
      expect: {fields: {/spec/plain: [z, a, b, w, c]}}
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {plain: [a, b, c], free: {ops: [{op: remove, path: /spec/plain/-1}, {op: replace, path: /spec/plain/0, value: z}, {op: replace, path: /spec/free/new, value: 1}]}}}
      expect: {fields: {/spec/plain: [z, b], /spec/free/new: 1}}
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {plain: [a, b], free: {ops: [{op: copy, from: /spec/plain, path: /spec/free/a~1b~0}, {op: move, from: /spec/plain/0, path: /spec/plain/1}]}}}
      expect: {fields: {/spec/plain: [b, a], /spec/free/a~1b~0: [a, b]}}
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {free: {ops: [{op: add, path: /spec/size, value: 5}, {op: test, path: /spec/size, value: 6}]}}}
      expect: {fields: {/spec/ratio: null}}
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {free: {ops: [{op: test, path: /spec/size, value: 1}, {op: add, path: /spec/ratio, value: 0.5}]}}}
      expect: {fields: {/spec/ratio: 0.5}}
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {free: {ops: [{op: test, path: /spec/ratio, value: null}, {op: add, path: /spec/ratio, value: 0.5}]}}}
      expect: {fields: {/spec/ratio: null}}
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {free: {ops: [{op: test, path: /spec/nothing/a, value: 1}]}}}
      expect: {denied: test operation does not apply}
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {free: {ops: [{op: add, path: /spec/nothing/a, value: 1}]}}}
      expect: {denied: doc is missing path}
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {free: {ops: [{op: remove, path: /spec/nothing}]}}}
      expect: {denied: nonexistent key}
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {free: {ops: [{op: replace, path: /spec/nothing/a, value: 1}]}}}
      expect: {denied: doc is missing path}
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {plain: [a], free: {ops: [{op: add, path: /spec/plain/2, value: z}]}}}
      expect: {denied: invalid index}
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {plain: [a], free: {ops: [{op: replace, path: /spec/plain/1, value: z}]}}}
      sameText: false
      expect: {denied: replace}
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {free: {ops: [{op: move, from: /spec/nothing, path: /spec/free/a}]}}}
      sameText: false
      expect: {denied: move}
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {free: {ops: [{op: append, path: /spec/size}]}}}
      expect: {denied: Unexpected kind}
- name: escape-key
  policy:
    mutations:
      - {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey('a.io/b'), value: 'c'}]"}}
  requests:
    - {expect: {fields: {/metadata/labels/a.io~1b: c}}}
    - {method: PUT, existing: {}, expect: {fields: {/metadata/labels/a.io~1b: c}}}
- name: object-as-value
  policy:
    matchConstraints: &pods {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
    mutations:
      - {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/containers/-', value: Object.spec.containers{name: 'side', image: 'car', args: ['a']}}]"}}
  requests:
    - object: &pod {kind: Pod, spec: {containers: [{name: a, image: a, ports: [{containerPort: 80}]}, {name: b, image: b, env: [{name: A, value: "1"}]}]}}
      expect: {fields: {/spec/containers/2/args: [a]}}
- name: unknown-field
  policy:
    failurePolicy: Ignore
    mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/' + object.data.key, value: 'x'}]"}}]
  requests:
    - {object: {data: {key: nothing}}, sameText: false, expect: {denied: unknown field}}
    - {object: {data: {key: immutable}}, sameText: false, expect: {denied: cannot unmarshal}}
- name: empty-map-is-dropped
  policy:
    mutations:
      - {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/data', value: {}}]"}}
      - {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/data/a', value: 'b'}]"}}
  requests: [{expect: {denied: doc is missing path}}]

# ApplyConfiguration
- name: merge-by-key
  policy:
    matchConstraints: *pods
    mutations:
      - patchType: ApplyConfiguration
        applyConfiguration:
          expression: >-
            Object{metadata: Object.metadata{labels: {'new': 'label'}, finalizers: ['a.io/b']}, spec: Object.spec{
              securityContext: Object.spec.securityContext{runAsNonRoot: true},
              containers: [
                Object.spec.containers{name: 'side', image: 'car'},
                Object.spec.containers{name: 'b', env: [Object.spec.containers.env{name: 'B', value: '2'}],
                  resources: Object.spec.containers.resources{limits: {'cpu': '1'}}},
                Object.spec.containers{name: 'a', ports: [Object.spec.containers.ports{containerPort: 80, name: 'http'}]}]}}
  requests:
    - {object: *pod, expect: {fields: {/spec/containers/0/name: side, /spec/containers/1/env/1/name: B, /spec/containers/2/ports/0/name: http, /spec/containers/2/ports/1: null}}}
- name: list-order
  policy:
    matchConstraints: *widgets
    mutations:
      - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{tags: object.spec.free.tags}}"}}
  requests:
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {tags: [a, b], free: {tags: [c]}}}, expect: {fields: {/spec/tags: [a, b, c]}}}
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {tags: [a, b, c], free: {tags: [x, b, z]}}}, expect: {fields: {/spec/tags: [a, x, b, c, z]}}}
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {tags: [a, b, c, d, e], free: {tags: [d, x, b]}}}, expect: {fields: {/spec/tags: [a, c, d, e, x, b]}}}
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {tags: [a, b, c, d, e, f], free: {tags: [c, a, e]}}}, expect: {fields: {/spec/tags: [b, c, d, f, a, e]}}}
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {tags: [a], free: {tags: []}}}, expect: {fields: {/spec/tags: [a]}}}
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {free: {tags: [a]}}}, expect: {fields: {/spec/tags: [a]}}}
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {free: {tags: [a, a]}}}, sameText: false, expect: {denied: duplicate}}
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {free: {tags: [1]}}}, sameText: false, expect: {denied: expected string}}
- name: custom-schema
  policy:
    matchConstraints: *widgets
    mutations:
      - patchType: ApplyConfiguration
        applyConfiguration:
          expression: >-
            Object{spec: Object.spec{parts: [Object.spec.parts{name: 'b', note: 'merged'}, Object.spec.parts{name: 'c'}],
              free: Object.spec.free{nested: {'b': 2}, list: [9]}}}
      - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{free: {'saw': object.spec.parts[2].colour}}}"}}
  requests:
    - object: {apiVersion: example.com/v1, kind: Widget, spec: {parts: [{name: a}, {name: b, colour: red}], free: {nested: {a: 1}, list: [1, 2]}}}
      expect: {fields: {/spec/parts/1: {name: b, colour: red, note: merged}, /spec/free: {nested: {a: 1, b: 2}, list: [9], saw: grey}}}
- name: refused-configurations
  policy:
    matchConstraints: *widgets
    mutations:
      - patchType: ApplyConfiguration
        applyConfiguration:
          expression: >-
            object.spec.size == 1 ? Object{spec: Object.spec{plain: ['a']}} :
            object.spec.size == 2 ? Object{spec: Object.spec{sealed: {'a': 'b'}}} :
            object.spec.size == 3 ? Object{spec: Object.spec{nothing: 1}} :
            object.spec.size == 4 ? Object{spec: Object.other{size: 1}} :
            object.spec.size == 5 ? Object{spec: Object.spec{parts: [Object.spec.parts{note: 'no key'}]}} :
            Object{spec: Object.spec{size: object.nothing}}
  requests:
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {size: 1}}, expect: {denied: "structs: .spec.plain"}}
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {size: 2}}, expect: {denied: "structs: .spec.sealed"}}
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {size: 3}}, expect: {denied: field not declared}}
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {size: 4}}, expect: {denied: type mismatch}}
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {size: 5}}, sameText: false, expect: {denied: key field}}
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {size: 6}}, expect: {denied: "no such key: nothing"}}
- name: atomic-in-a-list
  policy:
    matchConstraints: *pods
    mutations:
      - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'a', command: ['sh']}]}}"}}
  requests: [{object: *pod, expect: {denied: ".spec.containers[0].command"}}]
- name: secret-data
  policy:
    matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [secrets]}]}
    mutations:
      - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{immutable: true, metadata: Object.metadata{annotations: {'keys': string(size(object.data))}}}"}}
  requests:
    - {object: {kind: Secret, stringData: {first: some-value, second: other-value}}, expect: {fields: {/immutable: true, /metadata/annotations/keys: "2"}}}
    - {method: DELETE, object: {kind: Secret}, existing: {}}

# Numbers and formats
- name: whole-doubles
  policy:
    matchConstraints: *pods
    mutations:
      - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{activeDeadlineSeconds: 30.0 * 2.0}}"}}
      - patchType: JSONPatch
        jsonPatch:
          expression: >-
            [JSONPatch{op: 'test', path: '/spec/containers/0/ports/0/containerPort', value: 80.0},
              JSONPatch{op: 'add', path: '/spec/containers/1/ports', value: [{'containerPort': 81.0}]}]
  requests: [{object: *pod, expect: {fields: {/spec/activeDeadlineSeconds: 60, /spec/containers/1/ports/0/containerPort: 81}}}]
- name: formats
  policy:
    matchConstraints: &pods-and-secrets {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods, secrets]}]}
    mutations: &misformed
      - patchType: ApplyConfiguration
        applyConfiguration:
          expression: >-
            object.kind == 'Secret' ? Object{data: {'a': 'not base64'}} :
            object.spec.hostname == 'integer' ? Object{spec: Object.spec{activeDeadlineSeconds: 1.5}} :
            object.spec.hostname == 'time' ? Object{metadata: Object.metadata{creationTimestamp: 'today'}} :
            Object{spec: Object.spec{overhead: {'cpu': 'lots'}}}
  requests:
    - {object: {kind: Secret}, sameText: false, expect: {denied: base64}}
    - {object: &integer {kind: Pod, spec: {hostname: integer, containers: &one [{name: a, image: a}]}}, sameText: false, expect: {denied: cannot convert float64}}
    - {object: &time {kind: Pod, spec: {hostname: time, containers: *one}}, sameText: false, expect: {denied: parsing time}}
    - {object: &quantity {kind: Pod, spec: {hostname: quantity, containers: *one}}, sameText: false, expect: {denied: quantities must match}}
- name: formats-ignored
  policy: {failurePolicy: Ignore, matchConstraints: *pods-and-secrets, mutations: *misformed}
  requests: [{object: {kind: Secret}}, {object: *integer}, {object: *time}, {object: *quantity}]
- name: formats-patched
  policy:
    failurePolicy: Ignore
    matchConstraints: *pods-and-secrets
    mutations:
      - patchType: JSONPatch
        jsonPatch:
          expression: >-
            [object.kind == 'Secret' ? JSONPatch{op: 'add', path: '/data', value: {'a': 'not base64'}} :
            object.spec.hostname == 'integer' ? JSONPatch{op: 'add', path: '/spec/activeDeadlineSeconds', value: 1.5} :
            JSONPatch{op: 'add', path: '/spec/overhead', value: {'cpu': 'lots'}}]
  requests:
    - {object: {kind: Secret}, sameText: false, expect: {denied: base64}}
    - {object: *integer, sameText: false, expect: {denied: cannot unmarshal}}
    - {object: *quantity, sameText: false, expect: {denied: quantities must match}}

# Decoding. An unknown operation quotes what the policy sees, before the object is validated.
- name: defaults-between
  policy:
    matchConstraints: *pods
    mutations:
      - patchType: JSONPatch
        jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/containers/-', value: Object.spec.containers{name: 'b', image: 'b', resources: Object.spec.containers.resources{limits: {'cpu': '1'}}}}]"}
      - patchType: ApplyConfiguration
        applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'saw': object.spec.containers[1].imagePullPolicy + object.spec.containers[1].resources.requests.cpu}}}"}
  requests:
    - object: {kind: Pod, spec: {containers: [{name: a, image: a}]}}
      expect: {fields: {/metadata/labels/saw: Always1}}
- name: quantities
  policy:
    matchConstraints: *pods
    mutations:
      - {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: object.spec.volumes.map(v, string(v.emptyDir.sizeLimit)).join(' '), path: '/a'}]"}}
  requests:
    - object:
        kind: Pod
        spec:
          volumes:
            - {emptyDir: {sizeLimit: 1}}
            - {emptyDir: {sizeLimit: 0.5}}
            - {emptyDir: {sizeLimit: 2000}}
            - {emptyDir: {sizeLimit: 1024Mi}}
            - {emptyDir: {sizeLimit: 1.5Gi}}
            - {emptyDir: {sizeLimit: 0.5Ki}}
            - {emptyDir: {sizeLimit: 1000Ki}}
            - {emptyDir: {sizeLimit: 1.1Ki}}
            - {emptyDir: {sizeLimit: 1000m}}
            - {emptyDir: {sizeLimit: "1.500"}}
            - {emptyDir: {sizeLimit: "+1"}}
            - {emptyDir: {sizeLimit: "-0.10"}}
            - {emptyDir: {sizeLimit: "12e2"}}
            - {emptyDir: {sizeLimit: "1e3"}}
            - {emptyDir: {sizeLimit: "10e-1"}}
            - {emptyDir: {sizeLimit: 0Gi}}
            - {emptyDir: {sizeLimit: 0.1n}}
            - {emptyDir: {sizeLimit: 1500M}}
            - {emptyDir: {sizeLimit: 9Ei}}
      expect: {denied: "1 500m 2k 1Gi 1536Mi 512 1000Ki 1126400m 1 1.500 +1 -100m"}
- name: go-types
  policy:
    matchConstraints: *pods
    mutations:
      - &sight
        patchType: JSONPatch
        jsonPatch:
          expression: >-
            [JSONPatch{path: '/a', op: '%s'.format([[has(object.spec.hostNetwork), dyn(has(object.spec.hostUsers)),
              object.spec.nodeSelector, object.spec.containers.map(c, [c.resources, c.env, c.securityContext])]])}]
  requests:
    - object: {kind: Pod}
      verbatim:
        spec:
          hostNetwork: false
          hostUsers: false
          nodeSelector: {a: null}
          containers: [{name: a, env: [{name: A, value: ""}], securityContext: {runAsUser: 0, privileged: false}}]
      expect: &decoded {denied: '[false, true, {"a":""}, [[{}, [{"name":"A"}], {"privileged":false, "runAsUser":0}]]]'}
- name: go-types-between
  policy:
    matchConstraints: *pods
    mutations:
      - patchType: JSONPatch
        jsonPatch:
          expression: >-
            [JSONPatch{op: 'replace', path: '/spec', value: Object.spec{hostNetwork: false, hostUsers: false, nodeSelector: {'a': ''},
              containers: [Object.spec.containers{name: 'c', env: [Object.spec.containers.env{name: 'A', value: ''}],
                securityContext: Object.spec.containers.securityContext{runAsUser: 0, privileged: false}}]}}]
      - *sight
  requests: [{object: *pod, expect: *decoded}]
- name: custom-nulls
  policy:
    matchConstraints: *widgets
    mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: '%s'.format([object.spec]), path: '/a'}]"}}]
  requests:
    - object: {apiVersion: example.com/v1, kind: Widget}
      verbatim: {spec: {size: null, ratio: null, maybe: null, sealed: {a: null}, free: {a: null}}}
      expect: {denied: '{"free":{"a":null}, "maybe":null, "sealed":{}, "size":1}'}

# Order, errors and reinvocation
- name: in-order
  policy:
    variables: [{name: trail, expression: "object.data.trail"}]
    mutations:
      - &append {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'trail': variables.trail + 'x'}}"}}
      - *append
  requests: [{object: {data: {trail: ""}}, expect: {fields: {/data/trail: xx}}}]
- name: ignored-failure
  policy:
    failurePolicy: Ignore
    variables: &trail [{name: trail, expression: "object.data.trail"}]
    mutations: [*append, {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/data/a', value: 'b'}, JSONPatch{op: 'remove', path: '/nothing'}]"}}, *append]
  requests: [{object: {data: {trail: ""}}, expect: {fields: {/data: {trail: xx}}}}]
- name: reinvoked
  policy: {reinvocationPolicy: IfNeeded, variables: *trail, mutations: [*append]}
  requests: [{object: {data: {trail: ""}}, expect: {fields: {/data/trail: xx}}}]
- name: sees-later-policy
  policy:
    - reinvocationPolicy: IfNeeded
      mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'saw': object.data.trail}}"}}]
    - {variables: *trail, mutations: [*append]}
  requests: [{object: {data: {trail: ""}}, expect: {fields: {/data: {trail: x, saw: x}}}}]
- name: conditions
  policy:
    matchConditions: [{name: a, expression: "object.data.on == 'yes'"}]
    variables: *trail
    mutations: [*append]
  requests:
    - {object: {data: {"on": "yes", trail: ""}}, expect: {fields: {/data/trail: x}}}
    - {object: {data: {"on": "no", trail: ""}}, expect: {fields: {/data/trail: ""}}}
    - {object: {data: {trail: ""}}, expect: {denied: "no such key: on"}}
    - {object: {data: {"on": "yes"}}, expect: {denied: composited variable}}

# Inputs
- name: params
  policy:
    paramKind: &config-maps {apiVersion: v1, kind: ConfigMap}
    mutations: &words [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {params.data.word: namespaceObject.metadata.name + ' ' + request.operation}}"}}]
  binding: {paramRef: {namespace: lab, selector: {matchLabels: {ban: "yes"}}, parameterNotFoundAction: Deny}}
  requests: [{expect: {fields: {/data: {a: shop CREATE, b: shop CREATE}}}}]
- name: params-absent
  policy: {paramKind: *config-maps, mutations: *words}
  binding: {paramRef: {name: nothing, parameterNotFoundAction: Deny}}
  requests: [{expect: {denied: no params found}}]
- name: params-unknown-kind
  policy: {paramKind: {apiVersion: example.com/v1, kind: Nothing}, mutations: *words}
  binding: {paramRef: {name: a, parameterNotFoundAction: Allow}}
  requests: [{needsCluster: true, expect: {denied: failed to find resource}}]
- name: authorizer
  policy:
    mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'may': string(authorizer.requestResource.check('delete').allowed())}}"}}]
  requests:
    - {needsCluster: true, expect: {fields: {/data/may: "true"}}}
    - {needsCluster: true, user: writer, expect: {fields: {/data/may: "false"}}}
- name: then-validated
  policy:
    - {variables: *trail, mutations: [*append]}
    - validations: [{expression: "object.data.trail != 'x'", message: saw the mutation}]
  requests: [{object: {data: {trail: ""}}, expect: {denied: saw the mutation}}]
