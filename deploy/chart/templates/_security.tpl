{{/* The mode of recorder.privileges that is in force. */}}
{{- define "stepwind.privileges" -}}
{{ .Values.recorder.privileges | default (ternary "restricted" "userNamespace" (ne .Values.recorder.kvm.resource "")) }}
{{- end }}

{{/* Every pod runs as the image's user, who is not root. */}}
{{- define "stepwind.podSecurity" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
{{- end }}

{{/* This meets the "restricted" Pod Security Standard. It is for every container but a recorder that runs gVisor. */}}
{{- define "stepwind.restricted" -}}
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* A gVisor sandbox lives in user, mount, PID and network namespaces of its own. It needs no capability in the pod. */}}
{{- define "stepwind.userNamespace" -}}
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
# The runtime's default filter refuses to make namespaces and mounts. gVisor puts a tighter one on itself.
seccompProfile: {type: Unconfined}
# The runtime's default profile refuses every mount, even in a sandbox's own namespace.
appArmorProfile: {type: Unconfined}
# Linux lets a sandbox mount a /proc of its own only if no part of the pod's is covered.
# Kubernetes allows this only with hostUsers: false.
procMount: Unmasked
{{- end }}

{{/* Without user namespaces for pods, only a privileged container has a /proc that is not covered. */}}
{{- define "stepwind.privileged" -}}
readOnlyRootFilesystem: true
# The user is not root, so it holds no capability. The image has no set-ID program by which to gain one.
privileged: true
{{- end }}
