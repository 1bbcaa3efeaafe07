apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "fairlead.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fairlead.labels" . | nindent 4 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}

{{- range $role, $isOn := merge (dict "common" true) .Values.roles }}
{{- if $isOn }}
{{- $rules := $.Files.Get (printf "files/rules/%s.yaml" $role) | fromYamlArray }}
{{- if has $role (list "rollouts" "agent") }}
{{- /* Without get, which on every resource would include pods/exec and nodes/proxy. */}}
{{- range $.Values.rbac.readable }}
{{- $rules = append $rules (merge (dict "verbs" (list "list" "watch")) .) }}
{{- end }}
{{- end }}
{{- /* An empty list of names would allow every account. */}}
{{- if and (eq $role "fleet") $.Values.rbac.releaseAccounts }}
{{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "serviceaccounts") "resourceNames" $.Values.rbac.releaseAccounts "verbs" (list "impersonate")) }}
{{- end }}
{{- include "fairlead.grant" (dict "top" $ "kind" "ClusterRole" "suffix" $role "rules" $rules) }}
{{- end }}
{{- end }}

{{- $rules := list (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "get" "create" "update")) }}
{{- if .Values.sharding }}
{{- $rules = append $rules (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "list" "patch" "delete")) }}
{{- end }}
{{- if .Values.roles.reload }}
{{- /* The ledger of what each workload was last restarted for. */}}
{{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "configmaps") "verbs" (list "get" "list" "watch" "create" "update" "delete")) }}
{{- /* The key for the hashes of Secrets. */}}
{{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "secrets") "verbs" (list "create")) }}
{{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list "fairlead-reload-key") "verbs" (list "get")) }}
{{- end }}
{{- if (.Values.connectors).url }}
{{- /* The hub's key, and what `cluster add --dial-out` must know. A right to create cannot be limited to a name. */}}
{{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "secrets" "configmaps") "verbs" (list "create")) }}
{{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" (list "fairlead-connectors") "verbs" (list "list" "watch" "patch")) }}
{{- end }}
{{- if or (.Values.inventories).argoCd (.Values.inventories).clusterProfiles }}
{{- $rules = append $rules (dict "apiGroups" (list "lib.projectsveltos.io") "resources" (list "sveltosclusters") "verbs" (list "create" "delete")) }}
{{- end }}
{{- include "fairlead.grant" (dict "top" $ "kind" "Role" "suffix" "home" "rules" $rules) }}
