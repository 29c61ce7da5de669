# A Pod as a careful team would write it, so that its warnings fit in one reply.
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: orders
  labels:
    app: orders
    app.kubernetes.io/name: orders
    app.kubernetes.io/instance: orders
spec:
  automountServiceAccountToken: false
  serviceAccountName: orders
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    seccompProfile: {type: RuntimeDefault}
  containers:
    - &container
      name: orders
      image: registry.example.com/shop/orders:1.4.2
      imagePullPolicy: Always
      args: [--listen, ":8080"]
      ports: [{name: http, containerPort: 8080}]
      env:
        - {name: LOG_LEVEL, value: info}
        - {name: REGION, value: north}
      resources:
        requests: {cpu: "1", memory: 128Mi}
        limits: {cpu: "2", memory: 256Mi}
      livenessProbe: {httpGet: {path: /healthz, port: 8080}}
      readinessProbe: {httpGet: {path: /readyz, port: 8080}}
      volumeMounts: [{name: scratch, mountPath: /scratch}]
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
    - <<: *container
      name: proxy
      image: registry.example.com/shop/proxy:2.0.1
      ports: [{name: proxy, containerPort: 9090}]
  volumes: [{name: scratch, emptyDir: {}}]
