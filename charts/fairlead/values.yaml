image:
  # Where you pushed the image that the Dockerfile builds.
  repository: fairlead
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 1
# true shares the members among the replicas. With false one replica acts, and the others wait for its Lease.
sharding: false

# true runs a role. auto runs it unless kuberik, Sveltos or stakater's Reloader does its job already.
# false leaves out the role and its rights.
roles:
  rollouts: auto
  agent: auto
  reload: auto
  fleet: auto
  notify: auto

# The definitions of each group. They are upgraded with the chart and stay after an uninstall.
# Helm leaves alone one that something else has installed. `helm template` cannot tell, so set its group to false there.
crds:
  fairlead.dev: true
  kuberik.com: true
  lib.projectsveltos.io: true

rbac:
  # What the agent's sources and the health class `kustomization` may read. Narrow it to the kinds that yours use.
  readable:
    - {apiGroups: ["*"], resources: ["*"]}
  # The accounts that FleetRollouts on this cluster itself may act as.
  releaseAccounts: [fairlead-release]

requestPolicy:
  # Admission policies that make the name in each request the caller's own, and that check the verbs expedite and skip.
  # They need Kubernetes 1.30.
  enabled: true

# For members that dial out.
connectors:
  # The address that leads from them to the Service below, such as https://fairlead.example. Empty accepts none.
  url: ""
  # The image of their connectors. The default is the operator's.
  image: ""
  # Port 80 is for an ingress, and port 443, or that of `url`, for the type LoadBalancer.
  service: {type: ClusterIP, annotations: {}}
  # An Ingress for the host of `url`. Without tlsSecret it has its controller's default certificate, which is enough.
  ingress: {enabled: false, className: "", tlsSecret: "", annotations: {}}

# A dashboard that people log in to. Its account may impersonate any user.
dashboard:
  # Where browsers reach it, such as https://fairlead.example. Empty installs none.
  url: ""
  oidc:
    # Register URL/callback as the client's redirect.
    issuer: ""
    clientId: ""
    # A Secret of this namespace with the key client-secret. Empty makes it a public client.
    clientSecretName: ""
    # A Secret with the key ca.crt, if the provider's certificate has a private authority.
    caSecretName: ""
    scopes: [email, profile]
    # Give these the same values as the API server has, so that people have one name.
    usernameClaim: email
    usernamePrefix: ""
    groupsClaim: groups
    groupsPrefix: ""
    # The only groups that count and that it may impersonate, with their prefix. Empty means all.
    groups: []
  ingress: {enabled: false, className: "", tlsSecret: "", annotations: {}}
  resources:
    requests: {cpu: 20m, memory: 64Mi}
  env: []

# The namespaces whose Argo CD cluster Secrets or ClusterProfiles become members.
inventories:
  argoCd: []
  # The Argo CD projects whose own clusters count too.
  argoCdProjects: []
  clusterProfiles: []
# The programs that members may get credentials from, each with `name` and `execConfig`. Mount them with `volumes`.
credentialPlugins: []

# The servers that FleetRollouts may query, as NAME: URL. A URL may use $(VARIABLES) from `env`.
prometheus: {}
# For each of those that needs a login, a Secret of this namespace with token, username, password, ca.crt or header.NAME.
prometheusSecrets: {}

logLevel: info
logFormat: json
# More flags for `fairlead run`.
args: []
env: []

monitoring:
  # Both need the Prometheus operator's kinds.
  serviceMonitor: false
  alerts: false
  # Labels that your Prometheus selects them by.
  labels: {}

# How large the fleet will get. With members above 0, the memory request and limit follow from it, in place of those below.
size:
  members: 0
  # The FleetRollouts that select each member.
  fleetRollouts: 1

# Memory grows with the number of objects and clusters, so there is no limit by default.
resources:
  requests: {cpu: 50m, memory: 64Mi}

# For a cloud identity, such as eks.amazonaws.com/role-arn.
serviceAccountAnnotations: {}
podLabels: {}
podAnnotations: {}
# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
volumes: []
volumeMounts: []
