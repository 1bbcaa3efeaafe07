# Takes each new version of checkout from an ImagePolicy to Flux, and bakes it for ten minutes.
apiVersion: kuberik.com/v1alpha1
kind: Rollout
metadata:
  name: checkout
spec:
  releasesImagePolicy:
    name: checkout
  healthCheckSelector:
    selector:
      matchLabels: {app: checkout}
  deployTimeout: 5m
  bakeTime: 10m
---
# Healthy while the Kustomization and everything in it are.
apiVersion: kuberik.com/v1alpha1
kind: HealthCheck
metadata:
  name: checkout
  labels: {app: checkout}
  annotations:
    healthcheck.kuberik.com/kustomization: checkout
spec:
  class: kustomization
---
# Set passing to false to hold automatic deployments.
apiVersion: kuberik.com/v1alpha1
kind: RolloutGate
metadata:
  name: checkout-approval
spec:
  rolloutRef:
    name: checkout
  passing: true
---
# Flux finds the releases. It needs an ImageRepository named checkout.
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImagePolicy
metadata:
  name: checkout
spec:
  imageRepositoryRef:
    name: checkout
  policy:
    semver: {range: ">=1.0.0"}
---
# The Rollout sets spec.ref.tag, so leave that out of Git.
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: checkout
  annotations:
    rollout.kuberik.com/rollout: checkout
spec:
  url: oci://registry.example/checkout-manifests
  interval: 10m
---
# The Rollout sets the variable VERSION.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: checkout
  annotations:
    rollout.kuberik.com/substitute.VERSION.from: checkout
spec:
  sourceRef: {kind: OCIRepository, name: checkout}
  interval: 10m
  prune: true
