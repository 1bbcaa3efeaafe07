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
# To tell such a controller from a Deployment that only has its name.
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
