# The rights of the rollout role, for the service account fairlead/fairlead.
apiVersion: v1
kind: Namespace
metadata: {name: fairlead}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: fairlead, namespace: fairlead}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fairlead-rollouts}
rules:
  - apiGroups: [kuberik.com]
    resources: [rollouts, rolloutgates, healthchecks, rolloutschedules, clusterrolloutschedules]
    verbs: [list, watch]
  - apiGroups: [kuberik.com]
    resources: [rollouts, rollouts/status, healthchecks/status, rolloutschedules/status, clusterrolloutschedules/status]
    verbs: [patch]
  - apiGroups: [kuberik.com]
    resources: [rolloutgates]
    verbs: [create, patch, delete]
  # A gate's owner reference blocks its schedule's deletion.
  - apiGroups: [kuberik.com]
    resources: [rolloutschedules/finalizers, clusterrolloutschedules/finalizers]
    verbs: [update]
  - apiGroups: [image.toolkit.fluxcd.io]
    resources: [imagepolicies, imagerepositories]
    verbs: [list, watch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [ocirepositories]
    verbs: [get, list, watch, patch]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # Registry credentials, which are read by name.
  - apiGroups: [""]
    resources: [secrets, serviceaccounts]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # To notice a kind being installed.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  # To notice kuberik's controller.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  # For metrics over HTTPS.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fairlead-rollouts}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fairlead-rollouts}
subjects: [{kind: ServiceAccount, name: fairlead, namespace: fairlead}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: fairlead-leader-election, namespace: fairlead}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: fairlead-leader-election, namespace: fairlead}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fairlead-leader-election}
subjects: [{kind: ServiceAccount, name: fairlead, namespace: fairlead}]
