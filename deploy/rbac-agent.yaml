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
    resources: [classifiers, healthchecks, eventsources]
    verbs: [patch]
  - apiGroups: [lib.projectsveltos.io]
    resources: [classifierreports, healthcheckreports, eventreports]
    verbs: [create, patch, delete]
  - apiGroups: [lib.projectsveltos.io]
    resources: [classifierreports/status, healthcheckreports/status, eventreports/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # `fairlead run` creates the report namespace, and `fairlead agent` the version ConfigMap.
  - apiGroups: [""]
    resources: [namespaces, configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [sveltos-agent-version]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fairlead-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairlead-agent}
subjects: [{kind: ServiceAccount, name: fairlead, namespace: fairlead}]
