{{- range $role := list "recorder" "gateway" }}
{{- $values := get $.Values $role }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "stepwind.metadata" (list $ $role) | nindent 2 }}
spec:
  maxUnavailable: {{ $values.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "stepwind.selector" (list $ $role) | nindent 6 }}
{{- if $values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "stepwind.metadata" (list $ $role) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $.Release.Name }}-{{ $role }}}
  {{- omit $values.autoscaling "enabled" | toYaml | nindent 2 }}
{{- end }}
{{- end }}
