policies: [../../trackers/sap-btp.yaml]
with: [objects.yaml]
cases:
  - name: an instance falls back on the operator's own credentials
    given:
      - &default
        apiVersion: v1
        kind: Secret
        metadata: {namespace: sap-btp-operator, name: sap-btp-service-operator}
        stringData: {clientid: x, sm_url: x, tokenurl: x, clientsecret: x}
    object:
      apiVersion: services.cloud.sap.com/v1
      kind: ServiceInstance
      metadata: {namespace: shop, name: sample}
      spec: {parametersFrom: [{secretKeyRef: {name: values, key: values.yaml}}]}
    expect:
      verdict: Allow
      references:
        parameters: [{name: values, keys: [values.yaml]}]
        credentials: [{name: sap-btp-service-operator, namespace: sap-btp-operator}]
  - name: those for its namespace come first, and without a client secret they need a key pair
    given:
      - *default
      - &managed
        apiVersion: v1
        kind: Secret
        metadata: {namespace: sap-btp-operator, name: shop-sap-btp-service-operator}
        stringData: {clientid: x, sm_url: x, tokenurl: x}
      - &pair
        apiVersion: v1
        kind: Secret
        metadata: {namespace: sap-btp-operator, name: sap-btp-service-operator-tls}
        stringData: {tls.crt: x, tls.key: x}
    object:
      apiVersion: services.cloud.sap.com/v1
      kind: ServiceInstance
      metadata: {namespace: shop, name: sample}
      spec: {}
    expect:
      verdict: Allow
      references:
        credentials: [{name: shop-sap-btp-service-operator, namespace: sap-btp-operator}]
        clientCertificate: [{name: sap-btp-service-operator-tls, namespace: sap-btp-operator}]
  - name: those in its namespace come before both
    given:
      - *default
      - *managed
      - apiVersion: v1
        kind: Secret
        metadata: {namespace: shop, name: sap-btp-service-operator}
        stringData: {clientid: x, sm_url: x, tokenurl: x, clientsecret: x}
    object:
      apiVersion: services.cloud.sap.com/v1
      kind: ServiceInstance
      metadata: {namespace: shop, name: sample}
      spec: {}
    expect:
      verdict: Allow
      references:
        credentials: [{name: sap-btp-service-operator}]
  - name: named credentials replace the chain
    given:
      - *default
      - &lab
        apiVersion: v1
        kind: Secret
        metadata: {namespace: sap-btp-operator, name: lab}
        stringData: {clientid: x, sm_url: x, tokenurl: x, clientsecret: x}
    object:
      apiVersion: services.cloud.sap.com/v1
      kind: ServiceInstance
      metadata: {namespace: shop, name: sample}
      spec: {btpAccessCredentialsSecret: lab}
    expect:
      verdict: Allow
      references:
        namedCredentials: [{name: lab, namespace: sap-btp-operator}]
  - name: a binding follows its instance's chain
    given:
      - *managed
      - *pair
      - {apiVersion: services.cloud.sap.com/v1, kind: ServiceInstance, metadata: {namespace: shop, name: hana}, spec: {}}
    object:
      apiVersion: services.cloud.sap.com/v1
      kind: ServiceBinding
      metadata: {namespace: shop, name: sample}
      spec:
        serviceInstanceName: hana
        secretName: login
        parametersFrom: [{secretKeyRef: {name: values, key: values.yaml}}]
    expect:
      verdict: Allow
      references:
        parameters: [{name: values, keys: [values.yaml]}]
        binding: [{name: login}]
        instance: [{name: hana}]
        credentials: [{name: shop-sap-btp-service-operator, namespace: sap-btp-operator}]
        clientCertificate: [{name: sap-btp-service-operator-tls, namespace: sap-btp-operator}]
  - name: or its instance's named credentials
    given:
      - *default
      - *lab
      - {apiVersion: services.cloud.sap.com/v1, kind: ServiceInstance, metadata: {namespace: shop, name: hana}, spec: {btpAccessCredentialsSecret: lab}}
    object:
      apiVersion: services.cloud.sap.com/v1
      kind: ServiceBinding
      metadata: {namespace: shop, name: sample}
      spec: {serviceInstanceName: hana}
    expect:
      verdict: Allow
      references:
        instance: [{name: hana}]
        namedCredentials: [{name: lab, namespace: sap-btp-operator}]
  - name: but not those of an instance in another namespace
    given:
      - *default
      - {apiVersion: services.cloud.sap.com/v1, kind: ServiceInstance, metadata: {namespace: shop, name: hana}, spec: {}}
    object:
      apiVersion: services.cloud.sap.com/v1
      kind: ServiceBinding
      metadata: {namespace: shop, name: sample}
      spec: {serviceInstanceName: hana, serviceInstanceNamespace: lab}
    expect:
      verdict: Allow
      references: {}
