# Lets the health class `kustomization` read whatever a Kustomization applies.
# Leave it out if you do not use that class, or narrow it to the kinds that you deploy.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fairlead-kustomization-health}
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fairlead-kustomization-health}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairlead-kustomization-health}
subjects: [{kind: ServiceAccount, name: fairlead, namespace: fairlead}]
