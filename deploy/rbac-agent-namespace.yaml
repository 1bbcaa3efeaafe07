# What the agent role needs in the report namespace, which must exist first. It is for the account fairlead/fairlead.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: fairlead-agent, namespace: projectsveltos}
rules:
  # For sources that read as a tenant.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
  # For the version ConfigMap, and for what has been reported of Reloaders.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: fairlead-agent, namespace: projectsveltos}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fairlead-agent}
subjects: [{kind: ServiceAccount, name: fairlead, namespace: fairlead}]
