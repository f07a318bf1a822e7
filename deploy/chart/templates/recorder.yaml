{{- $recorder := .Values.recorder }}
{{- $privileges := include "stepwind.privileges" . }}
{{- if and (eq $privileges "userNamespace") (semverCompare "<1.33.0-0" .Capabilities.KubeVersion.Version) }}
{{- fail "pods have user namespaces by default only from Kubernetes 1.33: set recorder.privileges=privileged" }}
{{- end }}
{{- $resources := deepCopy $recorder.resources }}
{{- with $recorder.kvm.resource }}
{{- $resources = mergeOverwrite $resources (dict "limits" (dict . 1)) }}
{{- end }}
{{- include "stepwind.deployment" (list . "recorder") }}
      {{- if eq $privileges "userNamespace" }}
      hostUsers: false
      {{- end }}
      securityContext:
        {{- include "stepwind.podSecurity" . | nindent 8 }}
        {{- with $recorder.kvm.group }}
        supplementalGroups: [{{ int . }}]
        {{- end }}
      terminationGracePeriodSeconds: {{ add $recorder.drainSeconds $recorder.uploadSeconds }}
      containers:
      - name: recorder
        args:
        - recorder
        {{- include "stepwind.flags" . | nindent 8 }}
        - --name=$(POD_NAME)
        - --advertise=$(POD_IP):7337
        - --drain-time={{ $recorder.drainSeconds }}s
        - --lease-time={{ $recorder.leaseSeconds }}s
        {{- if $recorder.durable }}
        - --durable
        {{- end }}
        {{- range $recorder.args }}
        - {{ quote . }}
        {{- end }}
        securityContext: {{- mergeOverwrite (include (print "stepwind." $privileges) . | fromYaml) $recorder.securityContext | toYaml | nindent 10 }}
        {{- include "stepwind.server" (dict "resources" $resources) | nindent 8 }}
        {{- include "stepwind.bucketEnv" . | nindent 8 }}
        {{- include "stepwind.env" . | nindent 8 }}
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: STEPWIND_MAX_MACHINES, value: {{ quote $recorder.maxMachines }}}
        - {name: STEPWIND_IDLE_TIMEOUT, value: {{ quote $recorder.idleTimeout }}}
        {{- include "stepwind.secretEnv" (list . "STEPWIND_FLEET_KEY" "STEPWIND_SHARED_DATABASE?") | trim | nindent 8 }}
        {{- include "stepwind.container" . | nindent 8 }}
