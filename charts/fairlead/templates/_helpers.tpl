{{- define "fairlead.name" -}}
{{ contains "fairlead" .Release.Name | ternary .Release.Name (printf "%s-fairlead" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "fairlead.selector" -}}
app.kubernetes.io/name: fairlead
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fairlead.labels" -}}
{{ include "fairlead.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "fairlead.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/*
The memory for .Values.size, as docs/large-fleets.md works it out. The limit is for the whole fleet even with sharding,
since the last replica that is left takes every member.
*/}}
{{- define "fairlead.memory" -}}
{{- $kibForEachMember := add 110 (mul 20 (.Values.size.fleetRollouts | default 1)) }}
{{- $fleet := div (mul .Values.size.members $kibForEachMember) 1024 }}
{{- $replicas := ternary (max .Values.replicas 1) 1 (.Values.sharding | default false) }}
{{- /* Two fifths of that stay with the leader however many replicas there are. */}}
{{- $share := add (div (mul $fleet 2) 5) (div (mul $fleet 3) (mul $replicas 5)) }}
requests: {memory: {{ add 128 $share }}Mi}
limits: {memory: {{ mul 2 (add 256 $fleet) }}Mi}
{{- end }}

{{/* The roles whose value is .setting, with commas between them. */}}
{{- define "fairlead.roles" -}}
{{- $names := list }}
{{- range $name, $value := .roles }}
{{- if eq (toString $value) $.setting }}{{ $names = append $names $name }}{{ end }}
{{- end }}
{{- join "," $names }}
{{- end }}

{{/* A .kind, Role or ClusterRole, with .rules, and its binding to .account or else to the operator's. */}}
{{- define "fairlead.grant" }}
{{- $name := printf "%s-%s" (include "fairlead.name" .top) .suffix }}
{{- range $kind := list .kind (printf "%sBinding" .kind) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- if eq $.kind "Role" }}
  namespace: {{ $.top.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "fairlead.labels" $.top | nindent 4 }}
{{- if eq $kind $.kind }}
rules: {{- toYaml $.rules | nindent 2 }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $.kind }}, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $.account | default (include "fairlead.name" $.top) }}, namespace: {{ $.top.Release.Namespace | quote }}}]
{{- end }}
{{- end }}
{{- end }}

{{/* An Ingress from .url to the port http of the Service .name. */}}
{{- define "fairlead.ingress" }}
{{- $url := urlParse .url }}
{{- $host := regexReplaceAll ":[0-9]+$" $url.host "" }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .name }}
  namespace: {{ .top.Release.Namespace | quote }}
  labels: {{- include "fairlead.labels" .top | nindent 4 }}
  annotations: {{- toYaml .settings.annotations | nindent 4 }}
spec:
  {{- with .settings.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if eq $url.scheme "https" }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with .settings.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: {{ $url.path | default "/" | quote }}
            pathType: Prefix
            backend: {service: {name: {{ .name }}, port: {name: http}}}
{{- end }}
