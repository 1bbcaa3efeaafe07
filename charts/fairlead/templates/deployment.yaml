{{- $named := include "fairlead.roles" (dict "roles" .Values.roles "setting" "true") }}
{{- $offered := include "fairlead.roles" (dict "roles" .Values.roles "setting" "auto") }}
{{- if not (or $named $offered) }}{{ fail "every role is off; set one of roles.* to true or auto" }}{{ end }}
{{- $image := include "fairlead.image" . }}
{{- /* `helm upgrade --reuse-values` brings no defaults for these. */}}
{{- $connectors := .Values.connectors | default dict }}
{{- $inventories := .Values.inventories | default dict }}
{{- if and $inventories.clusterProfiles (not .Values.credentialPlugins) }}{{ fail "inventories.clusterProfiles needs credentialPlugins" }}{{ end }}
{{- $pod := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" "volumes" }}
{{- $container := pick .Values "resources" "env" "volumeMounts" }}
{{- if (.Values.size).members }}
{{- $resources := mergeOverwrite (deepCopy (.Values.resources | default dict)) (include "fairlead.memory" . | fromYaml) }}
{{- $_ := set $container "resources" $resources }}
{{- end }}
{{- if .Values.sharding }}
{{- if not .Values.roles.fleet }}{{ fail "sharding needs the role fleet" }}{{ end }}
{{- $address := dict "name" "POD_IP" "valueFrom" (dict "fieldRef" (dict "fieldPath" "status.podIP")) }}
{{- $_ := set $container "env" (prepend (.Values.env | default list) $address) }}
{{- end }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- with .Values.credentialPlugins }}
{{- $secret := dict "secretName" (printf "%s-credential-plugins" (include "fairlead.name" $)) }}
{{- $_ := set $pod "volumes" (append $.Values.volumes (dict "name" "credential-plugins" "secret" $secret)) }}
{{- $_ = set $container "volumeMounts" (append $.Values.volumeMounts (dict "name" "credential-plugins" "mountPath" "/etc/fairlead/plugins")) }}
{{- /* The operator reads them when it starts. */}}
{{- $_ = set $annotations "fairlead.dev/credential-plugins" (toJson . | sha256sum) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fairlead.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fairlead.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "fairlead.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "fairlead.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "fairlead.name" . }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      # Running work gets 30 s, and then the Lease is released.
      terminationGracePeriodSeconds: 40
      containers:
        - name: fairlead
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --leader-elect
            {{- if .Values.sharding }}
            - --shard-addr=$(POD_IP):8083
            {{- end }}
            - --health-addr=:8081
            - --metrics-addr=:8080
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            {{- with $named }}
            - --roles={{ . }}
            {{- end }}
            {{- with $offered }}
            - --roles-if-vacant={{ . }}
            {{- end }}
            {{- range $name, $url := .Values.prometheus }}
            - {{ printf "--prometheus=%s=%s" $name $url | quote }}
            {{- end }}
            {{- range $name, $secret := .Values.prometheusSecrets }}
            - {{ printf "--prometheus-secret=%s=%s" $name $secret | quote }}
            {{- end }}
            {{- with $connectors.url }}
            - {{ printf "--connect-url=%s" . | quote }}
            - {{ printf "--connect-image=%s" ($connectors.image | default $image) | quote }}
            - --connect-addr=:8082
            - --connect-tls-addr=:8443
            {{- end }}
            {{- with (.Values.dashboard).url }}
            - {{ printf "--dashboard-url=%s" . | quote }}
            {{- end }}
            {{- range $inventories.argoCd }}
            - {{ printf "--argocd-namespace=%s" . | quote }}
            {{- end }}
            {{- range $inventories.argoCdProjects }}
            - {{ printf "--argocd-project=%s" . | quote }}
            {{- end }}
            {{- range $inventories.clusterProfiles }}
            - {{ printf "--clusterprofile-namespace=%s" . | quote }}
            {{- end }}
            {{- if .Values.credentialPlugins }}
            - --credential-plugins=/etc/fairlead/plugins/providers.json
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
            {{- if .Values.sharding }}
            - {name: replicas, containerPort: 8083}
            {{- end }}
            {{- if $connectors.url }}
            - {name: connect, containerPort: 8082}
            - {name: connect-tls, containerPort: 8443}
            {{- end }}
          startupProbe: {httpGet: {path: /healthz, port: probes}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: probes}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: probes}, timeoutSeconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- range $field, $value := $container }}
          {{- with $value }}
          {{ $field }}: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
      {{- range $field, $value := set $pod "imagePullSecrets" .Values.image.pullSecrets }}
      {{- with $value }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
