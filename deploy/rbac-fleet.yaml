# The rights of the fleet role on the hub, for the service account that rbac.yaml creates.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fairlead-fleet}
rules:
  - apiGroups: [fairlead.dev]
    resources: [fleetrollouts]
    verbs: [list, watch]
  - apiGroups: [fairlead.dev]
    resources: [fleetruns]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [fairlead.dev]
    resources: [fleetrollouts/status, fleetruns/status]
    verbs: [patch]
  - apiGroups: [lib.projectsveltos.io]
    resources: [sveltosclusters, sveltosclusters/status]
    verbs: [list, watch, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [list, watch, patch]
  - apiGroups: [lib.projectsveltos.io]
    resources: [classifiers, healthchecks]
    verbs: [list, watch]
  - apiGroups: [lib.projectsveltos.io]
    resources: [classifierreports, classifierreports/status]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [kuberik.com]
    resources: [rolloutschedules, clusterrolloutschedules]
    verbs: [list, watch]
  - apiGroups: [image.toolkit.fluxcd.io]
    resources: [imagepolicies]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  # Secrets are watched only in namespaces that have members.
  - apiGroups: [""]
    resources: [secrets, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # The rest is for FleetRollouts on the hub itself. Add the names of other accounts that yours use.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [fairlead-release]
    verbs: [impersonate]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fairlead-fleet}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairlead-fleet}
subjects: [{kind: ServiceAccount, name: fairlead, namespace: fairlead}]
