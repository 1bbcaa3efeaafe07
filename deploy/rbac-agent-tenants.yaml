# Lets the agent role read as tenants, whose service accounts are in the report namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: fairlead-agent-tenants, namespace: projectsveltos}
rules: [{apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: fairlead-agent-tenants, namespace: projectsveltos}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fairlead-agent-tenants}
subjects: [{kind: ServiceAccount, name: fairlead, namespace: fairlead}]
