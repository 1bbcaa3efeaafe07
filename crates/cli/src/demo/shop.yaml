apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImagePolicy
metadata: {name: checkout}
spec:
  imageRepositoryRef: {name: checkout}
  policy: {semver: {range: ">=1.0.0"}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: checkout
  annotations:
    rollout.kuberik.com/substitute.VERSION.from: checkout
spec:
  interval: 10m
  prune: true
  sourceRef: {kind: GitRepository, name: shop}
---
apiVersion: kuberik.com/v1alpha1
kind: HealthCheck
metadata:
  name: checkout
  labels: {app: checkout}
  annotations:
    healthcheck.kuberik.com/kustomization: checkout
    fairlead.dev/grace-period: 3s
spec: {class: kustomization}
---
apiVersion: kuberik.com/v1alpha1
kind: RolloutGate
metadata: {name: approval}
spec:
  rolloutRef: {name: checkout}
  passing: true
---
apiVersion: kuberik.com/v1alpha1
kind: Rollout
metadata: {name: checkout}
spec:
  releasesImagePolicy: {name: checkout}
  healthCheckSelector:
    selector: {matchLabels: {app: checkout}}
  deployTimeout: 1m
  bakeTime: 4s
