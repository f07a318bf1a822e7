{{- if .Values.networkPolicy.enabled }}
{{- $gateways := dict "podSelector" (dict "matchLabels" (include "stepwind.selector" (list . "gateway") | fromYaml)) }}
{{- range $role, $callers := dict "recorder" (list $gateways) "gateway" .Values.networkPolicy.clients }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "stepwind.metadata" (list $ $role) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "stepwind.selector" (list $ $role) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  - {ports: [{port: 7337}], from: {{ toJson $callers }}}
  - {ports: [{port: 9090}], from: {{ toJson $.Values.networkPolicy.scrapers }}}
{{- end }}
{{- end }}
