apiVersion: v1
kind: Service
metadata:
  {{- include "lanyard.metadata" (list . "lanyard") | nindent 2 }}
spec:
  {{- if .Values.service.externalName }}
  type: ExternalName
  externalName: {{ quote .Values.service.externalName }}
  {{- else }}
  selector:
    app.kubernetes.io/name: lanyard
  ports:
    - {name: webhook, port: {{ .Values.service.port }}, targetPort: webhook}
    - {name: admin, port: 8080, targetPort: admin}
  {{- end }}
