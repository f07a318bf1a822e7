{{- /* Recorders hold Leases, for themselves and their sessions. Gateways follow them, and delete those that have run out. */}}
{{- range $role, $verbs := dict "recorder" (list "get" "create" "update" "delete") "gateway" (list "list" "watch" "delete") }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "stepwind.metadata" (list $ $role) | nindent 2 }}
  annotations: {{- toYaml (get $.Values $role).serviceAccountAnnotations | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "stepwind.metadata" (list $ $role) | nindent 2 }}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: {{ toJson $verbs }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "stepwind.metadata" (list $ $role) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $.Release.Name }}-{{ $role }}}
subjects:
- {kind: ServiceAccount, name: {{ $.Release.Name }}-{{ $role }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
