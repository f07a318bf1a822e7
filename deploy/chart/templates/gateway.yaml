{{- $gateway := .Values.gateway }}
{{- $service := print .Release.Name "-gateway" }}
{{- $inNamespace := print $service "." .Release.Namespace }}
{{- $names := list $service $inNamespace (print $inNamespace ".svc") (print $inNamespace ".svc." $gateway.clusterDomain) $gateway.ingress.host }}
{{- include "stepwind.deployment" (list . "gateway") }}
      {{- with $gateway.tlsSecret }}
      - {name: tls, secret: {secretName: {{ quote . }}}}
      {{- end }}
      securityContext: {{- include "stepwind.podSecurity" . | nindent 8 }}
      # The pause below, and then the 30 seconds that a gateway gives its requests.
      terminationGracePeriodSeconds: 45
      containers:
      - name: gateway
        args:
        - gateway
        {{- include "stepwind.flags" . | nindent 8 }}
        - --queue-time={{ $gateway.queueSeconds }}s
        - --cache={{ $gateway.cache }}
        {{- range concat $names $gateway.hostNames | compact | uniq }}
        - --host-name={{ . }}
        {{- end }}
        {{- if $gateway.tlsSecret }}
        - --tls-cert=/run/tls/tls.crt
        - --tls-key=/run/tls/tls.key
        {{- end }}
        {{- range $gateway.args }}
        - {{ quote . }}
        {{- end }}
        # The Service takes a moment to stop sending requests to a pod that is ending.
        lifecycle: {preStop: {sleep: {seconds: 5}}}
        securityContext: {{- mergeOverwrite (include "stepwind.restricted" . | fromYaml) $gateway.securityContext | toYaml | nindent 10 }}
        {{- include "stepwind.server" $gateway | nindent 8 }}
        {{- include "stepwind.bucketEnv" . | nindent 8 }}
        {{- include "stepwind.env" . | nindent 8 }}
        {{- include "stepwind.secretEnv" (list . "STEPWIND_TOKEN" "STEPWIND_READ_TOKEN?" "STEPWIND_FLEET_KEY") | trim | nindent 8 }}
        {{- include "stepwind.container" . | nindent 8 }}
        {{- if $gateway.tlsSecret }}
        - {name: tls, mountPath: /run/tls, readOnly: true}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "stepwind.metadata" (list . "gateway") | nindent 2 }}
  annotations: {{- toYaml $gateway.service.annotations | nindent 4 }}
spec:
  type: {{ $gateway.service.type }}
  selector: {{- include "stepwind.selector" (list . "gateway") | nindent 4 }}
  ports:
  - {name: {{ if $gateway.tlsSecret }}https{{ else }}http{{ end }}, port: {{ $gateway.service.port }}, targetPort: api}
{{- with $gateway.ingress }}
{{- if .host }}
{{- $hosts := list .host }}
{{- with $.Values.e2bDomain }}
{{- $hosts = append $hosts (print "*." .) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "stepwind.metadata" (list $ "gateway") | nindent 2 }}
  annotations: {{- toYaml .annotations | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tlsSecret }}
  tls: [{secretName: {{ quote . }}, hosts: {{ toJson $hosts }}}]
  {{- end }}
  rules:
  {{- range $hosts }}
  - host: {{ quote . }}
    http:
      paths: [{path: /, pathType: Prefix, backend: {service: {name: {{ $service }}, port: {number: {{ $gateway.service.port }}}}}}]
  {{- end }}
{{- end }}
{{- end }}
