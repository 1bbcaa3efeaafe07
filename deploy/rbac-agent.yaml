# The rights of the agent role, for the service account that rbac.yaml creates.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fairlead-agent}
rules:
  # A source may select any kind. Narrow this to the kinds that yours do, with those of lib.projectsveltos.io,
  # Nodes, CustomResourceDefinitions, APIServices, and the ConfigMaps and Secrets of the report namespace.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [lib.projectsveltos.io]
    resources: [classifiers, healthchecks, eventsources, reloaders]
    verbs: [patch]
  - apiGroups: [lib.projectsveltos.io]
    resources: [classifierreports, healthcheckreports, eventreports, reloaderreports]
    verbs: [create, patch, delete]
  - apiGroups: [lib.projectsveltos.io]
    resources: [classifierreports/status, healthcheckreports/status, eventreports/status, reloaderreports/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # For the report namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fairlead-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairlead-agent}
subjects: [{kind: ServiceAccount, name: fairlead, namespace: fairlead}]
