# Generated from deploy/chart by scripts/manifests.sh.
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "lanyard-system"
  name: lanyard
  labels:
    app.kubernetes.io/name: lanyard
    app.kubernetes.io/part-of: lanyard
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: lanyard
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lanyard
        app.kubernetes.io/part-of: lanyard
    spec:
      serviceAccountName: lanyard
      # The shutdown delay, then up to 20 s for the reviews in flight.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: lanyard
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: lanyard
      containers:
        - name: lanyard
          image: "image.invalid/lanyard"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --no-default-policies
            - --register-service=lanyard:443
            - --audit-interval=1h
            - --cert-dir=/etc/lanyard/tls
            - --shutdown-delay=5s
            - --log-level=info
            - --log-format=json
          ports:
            - {name: webhook, containerPort: 8443}
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Whole folders: kubelet never updates a subPath.
          volumeMounts:
            - {name: tls, mountPath: /etc/lanyard/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: lanyard-tls}
