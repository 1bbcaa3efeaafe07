- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
# To notice a kind being installed.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [list, watch]
# To notice a controller that does a role's job already.
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list, watch]
