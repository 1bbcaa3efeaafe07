# The rights of the reload role, for the service account that rbac.yaml creates.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fairlead-reload}
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets, namespaces]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # The rest is for Sveltos's Reloaders.
  - apiGroups: [lib.projectsveltos.io]
    resources: [reloaders]
    verbs: [get, list, watch, patch]
  - apiGroups: [lib.projectsveltos.io]
    resources: [reloaderreports, reloaderreports/status]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fairlead-reload}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairlead-reload}
subjects: [{kind: ServiceAccount, name: fairlead, namespace: fairlead}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: fairlead-reload-ledger, namespace: fairlead}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: fairlead-reload-ledger, namespace: fairlead}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fairlead-reload-ledger}
subjects: [{kind: ServiceAccount, name: fairlead, namespace: fairlead}]
