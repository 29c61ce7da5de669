# The format is in case.rs. The last case must have an effect.

# Messages and reasons
- name: messages
  policy:
    validations:
      - {expression: "!has(object.data.a)"}
      - {expression: "!has(object.data.b)", message: " fixed text "}
      - {expression: "!has(object.data.c)", messageExpression: "' c is ' + object.data.c", message: fallback}
      - {expression: "!has(object.data.d)", messageExpression: "'' + object.data.d", message: fallback}
      - {expression: "!has(object.data.e)", messageExpression: "'' + object.data.nothing"}
      - {expression: "!has(object.data.f)", messageExpression: "'' + object.data.f.replace('x', object.data.f)", message: too long}
  requests:
    - {object: {data: {z: ""}}}
    - {object: {data: {a: "", b: ""}}, expect: {denied: "failed expression: !has(object.data.a)"}}
    - {object: {data: {b: ""}}, expect: {denied: ": fixed text"}}
    - {object: {data: {c: "seven "}}, expect: {denied: ": c is seven"}}
    - {object: {data: {d: " "}}, expect: {denied: fallback}}
    - {object: {data: {d: "two\nlines"}}, expect: {denied: fallback}}
    - {object: {data: {e: ""}}, expect: {denied: "failed expression"}}
    - {object: {data: {f: xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx}}, expect: {denied: too long}}
- name: reasons
  policy:
    validations:
      - {expression: "object.data.r != 'a'", reason: Forbidden}
      - {expression: "object.data.r != 'b'", reason: RequestEntityTooLarge}
      - {expression: "object.data.r != 'c'", reason: Invalid}
  requests:
    - {object: {data: {r: a}}, expect: {denied: "'a'"}}
    - {object: {data: {r: b}}, expect: {denied: "'b'"}}
    - {object: {data: {r: c}}, expect: {denied: "'c'"}}
    - {expect: {denied: "no such key: data"}}

# Actions
- name: warn
  policy: {validations: [{expression: "false", message: one}, {expression: "false", message: one}, {expression: "object.nothing == 1"}]}
  binding: {validationActions: [Warn]}
  requests: [{expect: {warned: "no such key: nothing"}}]
- name: audit
  policy: {validations: [{expression: "true"}, {expression: "false", message: first}, {expression: "false", message: second}]}
  binding: {validationActions: [Audit]}
  requests: [{expect: {audited: first}}]
- name: deny-and-audit
  policy: {validations: [{expression: "false", message: both}]}
  binding: {validationActions: [Deny, Audit]}
  requests: [{expect: {denied: both, audited: both}}]
- name: annotations
  policy:
    auditAnnotations:
      - {key: size, valueExpression: "' has ' + string(size(object.data))"}
      - {key: none, valueExpression: "null"}
      - {key: empty, valueExpression: "''"}
  binding: {validationActions: [Warn]}
  requests:
    - {object: {data: {a: b}}, expect: {audited: has 1}}
    - {expect: {denied: "no such key: data"}}
- name: annotations-ignored
  policy: {failurePolicy: Ignore, auditAnnotations: [{key: broken, valueExpression: "string(object.nothing)"}]}
  requests: [{}]

# Errors
- name: errors
  policy:
    validations:
      - expression: >-
          object.data.e == 'key' ? object.data.nothing == '' :
          object.data.e == 'overload' ? object.data.e > 1 :
          object.data.e == 'index' ? [1][size(object.data)] == 1 :
          object.data.e == 'division' ? 1 / (size(object.data) - 1) == 1 :
          object.data.e == 'conversion' ? int(object.data.e) == 1 :
          object.data.e == 'null' ? oldObject.data == {} :
          object.data.e == 'quantity' ? quantity(object.data.e).isInteger() :
          object.data.e == 'absorbed' ? object.nothing == 1 || true : false
  requests:
    - {object: {data: {e: key}}, expect: {denied: "no such key: nothing"}}
    - {object: {data: {e: overload}}, expect: {denied: no such overload}}
    - {object: {data: {e: index}}, expect: {denied: out of bounds}}
    - {object: {data: {e: division}}, expect: {denied: division by zero}}
    - {object: {data: {e: conversion}}, expect: {denied: type conversion error}}
    - {object: {data: {e: "null"}}, expect: {denied: "no such key: data"}}
    - {object: {data: {e: quantity}}, expect: {denied: quantities must match}}
    - {object: {data: {e: absorbed}}}
- name: multi-line-error
  policy: {validations: [{expression: "  object.nothing ==\n  1\n"}]}
  requests: [{expect: {denied: no such key}}]
- name: ignore
  policy: {failurePolicy: Ignore, validations: [{expression: "object.nothing == 1"}, {expression: "!has(object.data)", message: still denies}]}
  requests: [{}, {object: {data: {a: b}}, expect: {denied: still denies}}]

# Variables and match conditions
- name: variables
  policy:
    variables:
      - {name: broken, expression: "object.nothing"}
      - {name: count, expression: "size(object.data)"}
      - {name: twice, expression: "variables.count * 2"}
    validations:
      - {expression: "variables.twice < 4", messageExpression: "string(variables.twice) + ' is too much'"}
      - {expression: "!has(object.data.read) || variables.broken == 1"}
  requests:
    - {object: {data: {a: ""}}}
    - {object: {data: {a: "", b: ""}}, expect: {denied: 4 is too much}}
    - {object: {data: {read: ""}}, expect: {denied: composited variable}}
    - {expect: {denied: composited variable}}
- name: conditions
  policy:
    matchConditions:
      - {name: a, expression: "object.data.a == 'yes'"}
      - {name: b, expression: "object.data.b == 'yes'"}
      - {name: no-namespace, expression: "namespaceObject == null"}
    validations: [{expression: "false", message: matched}]
  requests:
    - {object: {data: {a: "yes", b: "yes"}}, expect: {denied: matched}}
    - {object: {data: {b: "no"}}}
    - {object: {data: {b: "yes"}}, expect: {denied: "no such key: a"}}
    - {object: {data: {c: ""}}, expect: {denied: "[expression"}}
- name: conditions-warn
  policy: {matchConditions: [{name: a, expression: "object.nothing == 1"}], validations: [{expression: "true"}]}
  binding: {validationActions: [Warn]}
  requests: [{expect: {warned: no such key}}]
- name: conditions-ignore
  policy: {failurePolicy: Ignore, matchConditions: [{name: a, expression: "object.nothing == 1"}], validations: [{expression: "false"}]}
  requests: [{}]

# Cost. One `spend` costs about 770,000.
- name: expression-limit
  policy:
    variables: [&hundred {name: row, expression: "object.metadata.name.split('').map(c, '0123456789'.split('')).map(l, l.join('')).join('').substring(0, 100).split('')"}]
    validations: [{expression: "variables.row.all(a, variables.row.all(b, variables.row.all(c, a != 'x')))"}]
  requests: [{expect: {denied: cost limit exceeded}}]
- name: budget-to-spare
  policy:
    variables: [*hundred]
    validations:
      - &spend {expression: "variables.row.all(a, variables.row.all(b, [1,2,3,4,5,6,7,8,9,10,11,12].all(c, c > 0)))"}
      - {expression: "false", message: within budget}
  requests: [{expect: {denied: within budget}}]
- name: budget-spent
  policy:
    variables: [*hundred]
    validations: [*spend, *spend, *spend, *spend, *spend, *spend, *spend, *spend, *spend, *spend, *spend, *spend, *spend, *spend, *spend, *spend]
  requests: [{expect: {denied: running out of cost budget}}]
- name: budget-spent-on-messages
  policy:
    variables: [*hundred]
    validations:
      - &chatty {expression: "true", messageExpression: "string(variables.row.all(a, variables.row.all(b, [1,2,3,4,5,6,7,8,9,10,11,12].all(c, c > 0))))"}
      - *chatty
      - *chatty
      - *chatty
      - *chatty
      - *chatty
      - *chatty
      - *chatty
      - *chatty
      - *chatty
      - *chatty
      - *chatty
      - *chatty
      - *chatty
      - *chatty
      - *chatty
  requests: [{expect: {denied: failed messageExpression}}]

# Inputs
- name: request
  policy:
    validations:
      - expression: "false"
        messageExpression: >-
          [request.operation, request.kind.kind, request.requestKind.version, request.resource.resource,
          request.requestResource.group, request.namespace, request.name, request.userInfo.username,
          string(has(request.subResource)), string(oldObject == null), string(request.options.kind),
          string('system:authenticated' in request.userInfo.groups)].join(' ')
  requests:
    - {user: writer, expect: {denied: CREATE ConfigMap v1 configmaps  shop request-0 writer false true CreateOptions true}}
    - {method: PUT, existing: {}, expect: {denied: UPDATE}}
- name: dry-run
  policy: {validations: [{expression: "!request.dryRun"}]}
  requests: [{needsCluster: true, expect: {denied: dryRun}}]
- name: old-object
  policy: {validations: [{expression: "oldObject == null || oldObject.data['a-b'] == object.data['a-b']"}]}
  requests:
    - {method: PUT, object: {data: {a-b: "1"}}, existing: {}}
    - {method: PATCH, object: {data: {a-b: "1"}}, existing: {data: {a-b: "2"}}, expect: {denied: oldObject}}
- name: namespace-object
  policy:
    matchConstraints: {resourceRules: [&core {apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [configmaps, namespaces]}]}
    validations:
      - expression: "false"
        messageExpression: >-
          namespaceObject == null ? 'none' :
          namespaceObject.metadata.name + ' ' + namespaceObject.metadata.labels['tier'] + ' ' + namespaceObject.metadata.annotations.owner
  requests:
    - {expect: {denied: shop gold orders}}
    - {object: &a-namespace {kind: Namespace, metadata: {namespace: null}}, expect: {denied: none}}
- name: numbers
  policy:
    matchConstraints: {resourceRules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [widgets]}]}
    validations:
      - {expression: "false", messageExpression: "'%s %s %s'.format([type(object.spec.size) == int, type(object.spec.ratio) == double, object.spec.ratio < 2])"}
  requests:
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {ratio: 1.5}}, expect: {denied: true true true}}
    - {object: {apiVersion: example.com/v1, kind: Widget, spec: {ratio: 2}}, expect: {denied: true false false}}

# Matching
- name: operations
  policy:
    matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [DELETE], resources: [configmaps]}]}
    validations: [{expression: "object != null", messageExpression: "'keep ' + oldObject.metadata.name"}]
  requests: [{}, {method: PUT, existing: {}}, {method: DELETE, existing: {}, expect: {denied: keep operations-2}}]
- name: names
  policy:
    matchConstraints:
      resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: ["*"], resourceNames: [names-0, names-1]}]
      excludeResourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [configmaps], resourceNames: [names-1]}]
    validations: &never [{expression: "false", message: matched}]
  requests: [{expect: {denied: matched}}, {}, {}]
- name: scope
  policy:
    matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: ["*"], scope: Cluster}]}
    validations: *never
  requests: [{}, {object: *a-namespace, expect: {denied: matched}}]
- name: binding-narrows
  policy: {matchConstraints: {resourceRules: [*core]}, validations: *never}
  binding:
    matchResources:
      resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps, secrets]}]
      excludeResourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: ["*"], resourceNames: [binding-narrows-3], scope: Namespaced}]
  requests: [{expect: {denied: matched}}, {object: *a-namespace}, {object: {kind: Secret}}, {}, {method: PUT, existing: {}}]
- name: namespace-selector
  policy: {matchConstraints: {resourceRules: [*core]}, validations: *never}
  binding: {validationActions: [Warn], matchResources: {namespaceSelector: {matchExpressions: [{key: tier, operator: In, values: [gold]}]}}}
  requests:
    - {expect: {warned: matched}}
    - {object: {metadata: {namespace: lab}}}
    - {object: *a-namespace}
    - {object: {kind: Namespace, metadata: {namespace: null, labels: {tier: gold}}}, expect: {warned: matched}}
    - {method: DELETE, object: {kind: Namespace, metadata: {namespace: null, labels: {tier: gold}}}, existing: {}, expect: {warned: matched}}
- name: object-selector
  policy: {validations: *never}
  binding: {validationActions: [Warn], matchResources: {objectSelector: {matchExpressions: [{key: watched, operator: Exists}]}}}
  requests:
    - {}
    - {object: {metadata: {labels: {watched: ""}}}, expect: {warned: matched}}
    - {method: PUT, existing: {metadata: {labels: {watched: ""}}}, expect: {warned: matched}}
- name: subresources
  policy:
    - matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: ["*"]}]}
      validations: [{expression: "false", message: star}]
    - matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: ["*/status"]}]}
      validations: [{expression: "false", messageExpression: "request.subResource"}]
    - matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: ["resourcequotas/*"]}]}
      validations: [{expression: "false", message: all of it}]
  binding: {validationActions: [Warn]}
  requests:
    - {method: PUT, object: {kind: ResourceQuota}, existing: {}, expect: {warned: star}}
    - {method: PUT, object: {kind: ResourceQuota}, existing: {}, subresource: /status, expect: {warned: status}}
- name: equivalent
  policy:
    - matchConstraints: {resourceRules: [&scalers-v1 {apiGroups: [autoscaling], apiVersions: [v1], operations: [CREATE], resources: [horizontalpodautoscalers]}]}
      validations: &versions [{expression: "false", messageExpression: "object.apiVersion + ' ' + request.kind.version + ' ' + request.requestKind.version"}]
    - matchConstraints: {matchPolicy: Exact, resourceRules: [*scalers-v1]}
      validations: *versions
    - matchConstraints: {resourceRules: [{apiGroups: [autoscaling], apiVersions: ["*"], operations: [CREATE], resources: ["*"]}]}
      validations: *versions
  binding: {validationActions: [Warn]}
  requests:
    - object: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: &scaler {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, maxReplicas: 2}}
      needsCluster: true
      expect: {warned: autoscaling/v1 v1 v2}
    - {object: {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, spec: *scaler}, expect: {warned: "'equivalent-1': autoscaling/v1 v1 v1"}}

# Params
- name: param-by-name
  policy:
    paramKind: &config-maps {apiVersion: v1, kind: ConfigMap}
    matchConstraints: {resourceRules: [*core]}
    validations: &limited [{expression: "size(object.data) <= int(params.data.max)", messageExpression: "'at most ' + params.data.max"}]
  binding: {paramRef: {name: limits, parameterNotFoundAction: Deny}}
  requests:
    - {object: {data: {a: ""}}}
    - {object: {metadata: {namespace: lab}, data: {a: ""}}, expect: {denied: at most 0}}
    - {object: {metadata: {namespace: default}}, expect: {denied: no params found}}
    - {object: *a-namespace, expect: {denied: no params found}}
- name: param-in-namespace
  policy: {paramKind: *config-maps, validations: *limited}
  binding: {paramRef: {namespace: lab, name: limits, parameterNotFoundAction: Deny}}
  requests: [{object: {data: {a: ""}}, expect: {denied: at most 0}}]
- name: param-by-selector
  policy: {paramKind: *config-maps, validations: [{expression: "!(params.data.word in object.data)", messageExpression: "'no ' + params.data.word"}]}
  binding: {validationActions: [Warn], paramRef: {namespace: lab, selector: {matchLabels: {ban: "yes"}}, parameterNotFoundAction: Deny}}
  requests: [{object: {data: {c: ""}}}, {object: {data: {a: "", b: ""}}, expect: {warned: no b}}]
- name: param-absent-allow
  policy: {paramKind: *config-maps, validations: *never}
  binding: {paramRef: {name: nothing, parameterNotFoundAction: Allow}}
  requests: [{}]
- name: param-absent-warn
  policy: {paramKind: *config-maps, validations: *never}
  binding: {validationActions: [Warn], paramRef: {selector: {matchLabels: {a: b}}, parameterNotFoundAction: Deny}}
  requests: [{expect: {denied: no params found}}]
- name: param-absent-ignore
  policy: {failurePolicy: Ignore, paramKind: *config-maps, validations: *never}
  binding: {paramRef: {name: nothing, parameterNotFoundAction: Deny}}
  requests: [{}]
- name: param-without-ref
  policy: {paramKind: *config-maps, validations: [{expression: "params != null"}]}
  requests: [{expect: {denied: params != null}}]
- name: param-ref-without-kind
  policy: {validations: *never}
  binding: {paramRef: {name: nothing, parameterNotFoundAction: Allow}}
  requests: [{expect: {denied: matched}}]
- name: param-cluster-scoped
  policy: {paramKind: &classes {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass}, validations: [{expression: "params.value > 5", messageExpression: "string(params.value)"}]}
  binding: {paramRef: {name: ceiling, parameterNotFoundAction: Deny}}
  requests: [{expect: {denied: ": 3"}}]
- name: param-cluster-scoped-in-namespace
  policy: {paramKind: *classes, validations: *never}
  binding: {paramRef: {namespace: shop, name: ceiling, parameterNotFoundAction: Allow}}
  requests: [{expect: {denied: must not be provided}}]
- name: param-namespaced-for-cluster-scoped
  policy:
    paramKind: *config-maps
    matchConstraints: {resourceRules: [{apiGroups: [scheduling.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [priorityclasses]}]}
    validations: *never
  binding: {paramRef: {name: limits, parameterNotFoundAction: Allow}}
  requests: [{object: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {namespace: null}}, expect: {denied: cannot use namespaced paramRef}}]
- name: param-unknown-kind
  policy: {paramKind: {apiVersion: example.com/v1, kind: Nothing}, validations: *never}
  binding: {paramRef: {name: a, parameterNotFoundAction: Allow}}
  requests: [{needsCluster: true, expect: {denied: failed to find resource}}]

# The authorizer
- name: authorizer
  policy:
    variables:
      - name: answers
        expression: >-
          [authorizer.requestResource.check('create').allowed(),
          authorizer.group('').resource('secrets').namespace('shop').name('a').check('get').allowed()]
      - name: more
        expression: >-
          [authorizer.path('/healthz').check('get').allowed(),
          authorizer.serviceAccount('shop', 'robot').group('').resource('configmaps').namespace('shop').labelSelector('a=b').check('list').allowed()]
    validations:
      - {expression: "!variables.answers[0]", message: may create}
      - {expression: "!variables.answers[1]", message: may read Secrets}
      - {expression: "!variables.more[0]", message: may probe}
      - {expression: "!variables.more[1]", message: the robot may list}
      - {expression: "!authorizer.requestResource.subresource('status').check('create').allowed()", message: may write status}
      - {expression: "!authorizer.requestResource.check('create').reason().contains('RoleBinding')", message: by a role}
      - {expression: "!authorizer.requestResource.check('create').errored()", message: errored}
  binding: {validationActions: [Warn]}
  requests:
    - {needsCluster: true, user: writer, expect: {warned: by a role}}
    - {needsCluster: true, expect: {warned: may read Secrets}}
- name: authorizer-in-condition
  policy: {matchConditions: [{name: a, expression: "!authorizer.requestResource.check('escalate').allowed()"}], validations: *never}
  requests: [{needsCluster: true}, {needsCluster: true, user: writer, expect: {denied: matched}}]
- name: authorizer-in-annotation
  policy: {auditAnnotations: [{key: a, valueExpression: "string(authorizer.path('/').check('get').allowed())"}]}
  requests: [{sameText: false, expect: {denied: authorizer}}]
- name: authorizer-cost
  policy: {validations: [{expression: "['a', 'b', 'c'].all(verb, authorizer.requestResource.check(verb).allowed())"}]}
  requests: [{needsCluster: true, expect: {denied: cost limit exceeded}}]
- name: variable-twice
  policy: {variables: [{name: a, expression: "1"}, {name: a, expression: "2"}], validations: [{expression: "variables.a != 2", message: the last}]}
  requests: [{expect: {denied: the last}}]

- name: last
  policy: {validations: *never}
  requests: [{expect: {denied: matched}}]
