{{- if .Values.prometheusRule.enabled }}
{{- $own := printf "job=\"lanyard\", namespace=%q" .Release.Namespace }}
{{- $lifetime := .Values.certificate.lifetime | trimSuffix "h" | atoi | mul 3600 -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "lanyard.metadata" (list . "lanyard" .Values.prometheusRule) | nindent 2 }}
spec:
  groups:
    - name: lanyard
      rules:
        - alert: LanyardDown
          expr: absent(up{ {{- $own }}} == 1)
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "No replica answers, so writes that fail closed are refused."}
        - alert: LanyardHasNoLeader
          expr: max(lanyard_leader{ {{- $own }}}) == 0
          for: 2m
          labels: {severity: warning}
          annotations: {summary: "No replica holds the Lease, so nothing is woken or repaired."}
        - alert: LanyardCertificateExpiring
          # A renewal is overdue once only a sixth of the lifetime is left.
          expr: min(lanyard_certificate_expiry_timestamp_seconds{ {{- $own }}}) - time() < {{ div $lifetime 6 }}
          for: 5m
          labels: {severity: critical}
          annotations: {summary: "The serving certificate was not renewed."}
        - alert: LanyardWatchFailing
          expr: min by (kind) (lanyard_watch_healthy{ {{- $own }}}) == 0
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "A kind cannot be watched. The Tracker's status says why."}
        - alert: LanyardDefinitionsNotInForce
          expr: max by (reason) (lanyard_definitions_not_in_force{ {{- $own }}, reason!~"Expired|Shadowed"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "A Tracker, policy or exception is not in force as written. `kubectl get lanyard` says which."}
        - alert: LanyardReviewsFailing
          expr: sum(rate(lanyard_reviews_total{ {{- $own }}, result="error"}[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "Reviews end in errors, so their failure policies apply."}
        - alert: LanyardReviewsSlow
          expr: histogram_quantile(0.99, sum by (le) (rate(lanyard_review_duration_seconds_bucket{ {{- $own }}}[5m]))) > 0.5
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "One review in a hundred takes over half a second."}
        - alert: LanyardRestartsHalted
          expr: max(lanyard_delayed_wakeups{ {{- $own }}, reason="Halted"}) > 0
          labels: {severity: warning}
          annotations: {summary: "A workload did not finish its rollout after a change, so others keep their old pods."}
        - alert: LanyardParentsFailing
          expr: max by (tracker) (lanyard_failing_parents{ {{- $own }}}) > 0
          for: 30m
          labels: {severity: info}
          annotations: {summary: "A Tracker has failing parents. Its status lists them."}
{{- end }}
