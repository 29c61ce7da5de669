{{- $mounted := eq .Values.certificate.source "cert-manager" }}
{{- $clientCa := .Values.clientAuth.caConfigMap }}
{{- $ports := include "lanyard.ports" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lanyard.metadata" (list . "lanyard") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- /* On the host's network, a new pod may find no node with its ports free until an old one goes. */}}
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ if .Values.hostNetwork }}1{{ else }}0{{ end }}}
  selector:
    matchLabels:
      app.kubernetes.io/name: lanyard
  template:
    metadata:
      labels:
        {{- merge (include "lanyard.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: lanyard
      # The shutdown delay, then up to 20 s for the reviews in flight.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.dnsPolicy | default (and .Values.hostNetwork "ClusterFirstWithHostNet") }}
      dnsPolicy: {{ . }}
      {{- end }}
      topologySpreadConstraints:
        {{- $pods := dict "labelSelector" (dict "matchLabels" (dict "app.kubernetes.io/name" "lanyard")) }}
        {{- range .Values.topologySpreadConstraints }}
        - {{ ternary . (merge (dict) . $pods) (hasKey . "labelSelector") | toJson }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          {{- toYaml $pods | nindent 10 }}
        {{- end }}
        {{- end }}
      {{- range $field := list "affinity" "hostNetwork" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: lanyard
          image: {{ required "set `image` to one that you built: see docs/operations.md" .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - serve
            - --no-default-policies
            - --register-service=lanyard:{{ .Values.service.port }}
            {{- if ne (int $ports.webhook) 8443 }}
            - --listen=:{{ $ports.webhook }}
            {{- end }}
            {{- if ne (int $ports.admin) 8080 }}
            - --admin-listen=:{{ $ports.admin }}
            {{- end }}
            {{- if .Values.expandPodTemplates }}
            - --expand-pod-templates
            {{- end }}
            {{- with include "lanyard.auditInterval" . }}
            - --audit-interval={{ . }}
            {{- end }}
            {{- with .Values.exemptNamespaces }}
            - --exempt-namespaces={{ join "," . }}
            {{- end }}
            {{- $failOpen := dig "failOpenNamespaces" (list "kube-system") .Values.AsMap | join "," }}
            {{- if ne $failOpen "kube-system" }}
            - --fail-open-namespaces={{ $failOpen }}
            {{- end }}
            {{- if $mounted }}
            - --cert-dir=/etc/lanyard/tls
            {{- else }}
            - --cert-secret=lanyard-certificates
            - --cert-lifetime={{ .Values.certificate.lifetime }}
            {{- end }}
            {{- if $clientCa }}
            - --client-ca=/etc/lanyard/client-ca/ca.crt
            {{- end }}
            {{- range .Values.clientAuth.names }}
            - {{ printf "--client-name=%s" . | quote }}
            {{- end }}
            - --shutdown-delay=5s
            - --log-level={{ .Values.log.level }}
            - --log-format={{ .Values.log.format }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: webhook, containerPort: {{ $ports.webhook }}}
            - {name: admin, containerPort: {{ $ports.admin }}}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- if or $mounted $clientCa .Values.extraVolumeMounts }}
          # Whole folders: kubelet never updates a subPath.
          volumeMounts:
            {{- if $mounted }}
            - {name: tls, mountPath: /etc/lanyard/tls, readOnly: true}
            {{- end }}
            {{- if $clientCa }}
            - {name: client-ca, mountPath: /etc/lanyard/client-ca, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      {{- end }}
      {{- if or $mounted $clientCa .Values.extraVolumes }}
      volumes:
        {{- if $mounted }}
        - name: tls
          secret: {secretName: lanyard-tls}
        {{- end }}
        {{- if $clientCa }}
        - name: client-ca
          configMap: {name: {{ quote $clientCa }}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
      {{- end }}
