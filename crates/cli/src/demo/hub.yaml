apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: lib.projectsveltos.io/v1beta1
kind: Classifier
metadata: {name: runs-the-shop}
spec:
  classifierLabels: [{key: shop, value: "true"}]
  kubernetesVersionConstraints: [{comparison: GreaterThanOrEqualTo, version: "1.30"}]
  deployedResourceConstraint:
    resourceSelectors: [{group: apps, version: v1, kind: Deployment, namespace: shop, name: checkout}]
---
apiVersion: lib.projectsveltos.io/v1beta1
kind: Classifier
metadata: {name: small-shop}
spec:
  classifierLabels: [{key: ring, value: canary}]
  deployedResourceConstraint:
    resourceSelectors:
      - group: apps
        version: v1
        kind: Deployment
        namespace: shop
        evaluateCEL: [{name: one-replica, rule: resource.spec.replicas == 1}]
