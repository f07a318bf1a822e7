{{/* A template whose argument is a list takes the root and a role: recorder, gateway or prune. */}}

{{- define "stepwind.selector" -}}
app.kubernetes.io/name: stepwind
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "stepwind.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "stepwind.selector" . | nindent 2 }}
{{- end }}

{{- define "stepwind.remote" -}}
{{ required "set remote to the bucket that holds the recordings, as s3://BUCKET/PREFIX" .Values.remote | quote }}
{{- end }}

{{/* The flags that recorders and gateways share. */}}
{{- define "stepwind.flags" -}}
- --fleet={{ .Values.fleet | default .Release.Name }}
- --remote
- {{ include "stepwind.remote" . }}
- --listen=0.0.0.0:7337
- --metrics-listen=0.0.0.0:9090
{{- with .Values.e2bDomain }}
- --e2b-domain={{ . }}
{{- end }}
{{- end }}

{{/* Variables from the Secret. It takes the root, and then keys. One that ends in ? may be missing. */}}
{{- define "stepwind.secretEnv" -}}
{{- $secret := required "set secret to the name of a Secret with STEPWIND_TOKEN and STEPWIND_FLEET_KEY" (first .).Values.secret }}
{{- range rest . }}
- name: {{ trimSuffix "?" . }}
  valueFrom: {secretKeyRef: {name: {{ quote $secret }}, key: {{ trimSuffix "?" . }}, optional: {{ hasSuffix "?" . }}}}
{{- end }}
{{- end }}

{{/* What every container has. It ends inside volumeMounts, so that the caller can add to those. */}}
{{- define "stepwind.container" -}}
{{- $repository := required "set image.repository to where you pushed the image that `make image` built" .Values.image.repository -}}
image: "{{ $repository }}:{{ required "set image.tag to the tag that you pushed" .Values.image.tag }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
- {name: home, mountPath: /var/lib/stepwind}
- {name: tmp, mountPath: /tmp}
{{- with .Values.volumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* It ends inside env. */}}
{{- define "stepwind.env" -}}
env:
- {name: STEPWIND_HOME, value: /var/lib/stepwind/store}
{{- with .Values.env }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "stepwind.bucketEnv" -}}
{{- with .Values.bucketSecret -}}
envFrom: [{secretRef: {name: {{ quote . }}}}]
{{- end }}
{{- end }}

{{/* What every pod has. It ends inside volumes. */}}
{{- define "stepwind.pod" -}}
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
- name: {{ quote . }}
{{- end }}
{{- end }}
volumes:
- {name: home, emptyDir: {}}
- {name: tmp, emptyDir: {}}
{{- with .Values.volumes }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The ports, probes and resources of a recorder or a gateway. It takes that role's values. */}}
{{- define "stepwind.server" -}}
ports:
- {name: api, containerPort: 7337}
- {name: metrics, containerPort: 9090}
startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5}
# A restart ends every machine and stream, so a busy pod gets a minute to answer.
livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6}
resources: {{- toYaml .resources | nindent 2 }}
{{- end }}

{{/* A role's Deployment. It ends inside the pod's volumes. */}}
{{- define "stepwind.deployment" -}}
{{- $root := first . }}
{{- $role := get $root.Values (last .) -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "stepwind.metadata" . | nindent 2 }}
spec:
  {{- if not $role.autoscaling.enabled }}
  replicas: {{ $role.replicas }}
  {{- end }}
  # A new pod is ready before an old one hands its work over.
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}}
  selector:
    matchLabels: {{- include "stepwind.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "stepwind.selector" . | fromYaml) $role.podLabels | toYaml | nindent 8 }}
      annotations: {{- mergeOverwrite (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9090") $role.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $root.Release.Name }}-{{ last . }}
      nodeSelector: {{- toYaml $role.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml $role.tolerations | nindent 8 }}
      affinity: {{- toYaml $role.affinity | nindent 8 }}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "stepwind.selector" . | nindent 12 }}
      {{- with $root.Values.images }}
      initContainers:
      {{- range $i, $image := . }}
      - name: image-{{ $i }}
        args: [image, add, {{ quote $image }}]
        securityContext: {{- include "stepwind.restricted" $root | nindent 10 }}
        resources: {{- toYaml $role.resources | nindent 10 }}
        {{- include "stepwind.env" $root | nindent 8 }}
        {{- if $root.Values.imagesSecret }}
        - {name: DOCKER_CONFIG, value: /run/registries}
        {{- end }}
        {{- include "stepwind.container" $root | nindent 8 }}
        {{- if $root.Values.imagesSecret }}
        - {name: registries, mountPath: /run/registries, readOnly: true}
        {{- end }}
      {{- end }}
      {{- end }}
      {{- include "stepwind.pod" $root | nindent 6 }}
      {{- with $root.Values.imagesSecret }}
      - {name: registries, secret: {secretName: {{ quote . }}, items: [{key: .dockerconfigjson, path: config.json}]}}
      {{- end }}
{{- end }}
