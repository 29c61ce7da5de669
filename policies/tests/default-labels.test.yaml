policies: [../optional/default-labels.yaml]
cases:
  - name: a Secret without labels
    object: {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: example}}
    expect:
      verdict: Allow
      patch:
        - {op: add, path: /metadata/labels, value: {app.kubernetes.io/part-of: shop, owner-team: unassigned}}

  - name: a label that is set stays
    object: {apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: example, labels: {owner-team: orders}}}
    expect:
      verdict: Allow
      patch:
        - {op: add, path: /metadata/labels/app.kubernetes.io~1part-of, value: shop}

  - name: nothing is missing
    object:
      apiVersion: v1
      kind: Secret
      metadata: {name: example, labels: {app.kubernetes.io/part-of: store, owner-team: orders}}
    expect: {verdict: Allow}

  - name: a Helm release
    object: {apiVersion: v1, kind: Secret, metadata: {name: example}, type: helm.sh/release.v1}
    expect: {verdict: Allow}
