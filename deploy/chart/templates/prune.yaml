{{- if .Values.prune.enabled }}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "stepwind.metadata" (list . "prune") | nindent 2 }}
spec:
  schedule: {{ quote .Values.prune.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        metadata:
          labels: {{- merge (include "stepwind.selector" (list . "prune") | fromYaml) .Values.gateway.podLabels | toYaml | nindent 12 }}
        spec:
          restartPolicy: Never
          # The account is only for its role on the bucket. Pruning asks nothing of Kubernetes.
          serviceAccountName: {{ .Release.Name }}-gateway
          automountServiceAccountToken: false
          nodeSelector: {{- toYaml .Values.gateway.nodeSelector | nindent 12 }}
          tolerations: {{- toYaml .Values.gateway.tolerations | nindent 12 }}
          securityContext: {{- include "stepwind.podSecurity" . | nindent 12 }}
          {{- include "stepwind.pod" . | nindent 10 }}
          containers:
          - name: prune
            args: [prune, {{ include "stepwind.remote" . }}, --older-than={{ .Values.prune.olderThan }}]
            securityContext: {{- include "stepwind.restricted" . | nindent 14 }}
            resources: {{- toYaml .Values.prune.resources | nindent 14 }}
            {{- include "stepwind.bucketEnv" . | nindent 12 }}
            {{- include "stepwind.env" . | nindent 12 }}
            {{- include "stepwind.container" . | nindent 12 }}
{{- end }}
